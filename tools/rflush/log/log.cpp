// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "../client/connection_impl.hpp"
#include "../client/options.hpp"
#include "writer.hpp"

#include <rflush/log_admin.hpp>

namespace rflush {
namespace {

using Purpose = detail::EngineOptions::Purpose;

std::uint64_t read_magic(Connection& connection) {
    std::array<std::byte, sizeof(detail::Le64)> bytes{};
    if (connection.size() >= detail::header_size) {
        connection.read(detail::magic_offset, bytes);
    }
    return detail::load<detail::Le64>(bytes);
}

/// Cuts off the region's writer, whoever that is, and clears the magic.
void seize(Connection& connection) {
    detail::ConnectionImpl& impl = detail::ConnectionImpl::of(connection);
    Ticket claim;
    do {
        claim = impl.post_claim({detail::magic_offset, 0}, read_magic(connection));
        impl.wait(claim);
    } while (impl.was_mismatch(claim));
}

} // namespace

struct Log::Impl : detail::Writer {
    using Writer::Writer;
    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;
    ~Impl() {
        try {
            close();
        } catch (const std::exception&) {
            return; // the commit index is only a hint
        }
    }
};

Log::Log(const std::vector<Endpoint>& replicas, const LogOptions& options, const LogIntent& intent)
    : impl_(std::make_unique<Impl>(detail::open_channel,
                                   detail::options_for(replicas, options.epoch, intent),
                                   options.connection)) {}

Log::Log(Log&&) noexcept = default;
Log& Log::operator=(Log&&) noexcept = default;
Log::~Log() = default;

Sequence Log::append(Bytes record) {
    return append({&record, 1});
}

Sequence Log::append(std::span<const Bytes> records) {
    impl_->stage(records);
    return sync();
}

Sequence Log::stage(Bytes record) {
    return impl_->stage({&record, 1});
}

Sequence Log::sync() {
    return impl_->sync();
}

void Log::read(Sequence from, const RecordVisitor& visit) {
    impl_->read(from, visit);
}

void Log::trim(Sequence first) {
    impl_->trim(first);
}

void Log::add(const Endpoint& replica) {
    impl_->add(replica);
}

void Log::drop(const Endpoint& replica) {
    impl_->drop(replica);
}

std::vector<Endpoint> Log::replicas() const {
    return impl_->replicas();
}

std::uint64_t Log::epoch() const noexcept {
    return impl_->epoch();
}

Sequence Log::first() const noexcept {
    return impl_->first();
}

Sequence Log::last() const noexcept {
    return impl_->last();
}

std::vector<ReplicaReport> compare_replicas(const std::vector<Endpoint>& replicas,
                                            const ConnectOptions& options) {
    return detail::Writer(detail::open_channel, {.purpose = Purpose::compare, .replicas = replicas},
                          detail::for_reading(options))
        .engine()
        .reports();
}

void adopt_log(const std::vector<Endpoint>& replicas, const ConnectOptions& options, bool force) {
    detail::Writer(
        detail::open_channel,
        {.purpose = force ? Purpose::adopt_partially : Purpose::adopt, .replicas = replicas},
        options)
        .sync();
}

bool holds_log(Connection& connection) {
    return read_magic(connection) == detail::log_magic;
}

void erase_log(Connection& connection) {
    if (const std::uint64_t magic = read_magic(connection);
        magic == detail::log_magic || magic == detail::creating_magic) {
        seize(connection);
    }
    const std::vector<std::byte> zeros(std::min(connection.size(), detail::blank_size));
    connection.durable_write(0, zeros,
                             connection.method(Placement::persistent) ? Placement::persistent
                                                                      : Placement::global);
}

} // namespace rflush
