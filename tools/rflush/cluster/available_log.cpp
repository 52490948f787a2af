// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "leader.hpp"

namespace rflush {

struct AvailableLog::Impl : detail::Leader {
    using Leader::Leader;
};

AvailableLog::AvailableLog(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options)
    : impl_(std::make_unique<Impl>(std::move(coordinator), options)) {}

AvailableLog::AvailableLog(AvailableLog&&) noexcept = default;
AvailableLog& AvailableLog::operator=(AvailableLog&&) noexcept = default;
AvailableLog::~AvailableLog() = default;

Sequence AvailableLog::append(Bytes record) {
    return impl_->append({&record, 1});
}

Sequence AvailableLog::append(std::span<const Bytes> records) {
    return impl_->append(records);
}

AppendTicket AvailableLog::post_append(Bytes record) {
    return impl_->post_append({&record, 1});
}

AppendTicket AvailableLog::post_append(std::span<const Bytes> records) {
    return impl_->post_append(records);
}

bool AvailableLog::done(AppendTicket ticket) const {
    return impl_->done(ticket);
}

void AvailableLog::wait(AppendTicket ticket) {
    impl_->wait(ticket, std::chrono::milliseconds::max());
}

bool AvailableLog::wait(AppendTicket ticket, std::chrono::milliseconds timeout) {
    return impl_->wait(ticket, timeout);
}

int AvailableLog::fd() {
    return impl_->fd();
}

Sequence AvailableLog::progress() {
    return impl_->progress();
}

std::string AvailableLog::why_waiting() const {
    return impl_->why_waiting();
}

void AvailableLog::read(Sequence from, const RecordVisitor& visit) {
    impl_->read(from, visit);
}

void AvailableLog::trim(Sequence first) {
    impl_->trim(first);
}

std::uint64_t AvailableLog::epoch() const noexcept {
    return impl_->epoch();
}

Sequence AvailableLog::first() const {
    return impl_->first();
}

Sequence AvailableLog::last() const {
    return impl_->last();
}

std::uint64_t AvailableLog::free_space() const {
    return impl_->free_space();
}

std::vector<Endpoint> AvailableLog::in_sync() const {
    return impl_->in_sync();
}

} // namespace rflush
