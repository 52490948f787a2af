// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "writer.hpp"

namespace rflush {

struct Log::Impl : detail::Writer {
    using Writer::Writer;
};

Log::Log(const std::vector<Endpoint>& replicas, const LogOptions& options, const LogIntent& intent)
    : impl_(std::make_unique<Impl>(
          [connection = options.connection](const Endpoint& endpoint) {
              auto store = std::make_unique<detail::RemoteStore>(endpoint, connection);
              store->require_persistence();
              return store;
          },
          replicas, options.epoch, intent)) {}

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
    detail::check_list(replicas);
    std::deque<detail::RemoteStore> stores;
    std::vector<detail::Copy> copies;
    for (const Endpoint& replica : replicas) {
        detail::at_replica(replica,
                           [&] { stores.emplace_back(replica, detail::for_reading(options)); });
        copies.push_back({replica, &stores.back(), {}});
    }
    return detail::compare_copies(copies);
}

bool holds_log(Connection& connection) {
    return connection.size() >= detail::header_size &&
           detail::read_word(connection, detail::magic_offset) == detail::log_magic;
}

void erase_log(Connection& connection) {
    const std::uint64_t magic = connection.size() >= detail::header_size
                                    ? detail::read_word(connection, detail::magic_offset)
                                    : 0;
    if (magic == detail::log_magic || magic == detail::creating_magic) {
        detail::RemoteStore::seize(connection, detail::magic_offset);
    }
    const std::vector<std::byte> zeros(std::min(connection.size(), detail::blank_size));
    connection.durable_write(0, zeros,
                             connection.method(Placement::persistent) ? Placement::persistent
                                                                      : Placement::global);
}

} // namespace rflush
