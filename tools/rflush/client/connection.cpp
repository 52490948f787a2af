// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "../common/fail.hpp"
#include "connection_impl.hpp"

namespace rflush {
namespace {

using detail::ConnectionImpl;
using detail::fail;
using detail::Type;

[[noreturn]] void refuse_range(const ConnectionImpl& impl, std::string_view action, Range range) {
    fail(Errc::out_of_range,
         "cannot {} {} bytes at offset {}: the region of {} has {}; offer a larger one", action,
         range.length, range.offset, impl.name(), impl.dialed().welcome.size.get());
}

void check_range(const ConnectionImpl& impl, std::string_view action, Range range) {
    if (!detail::fits(range, impl.dialed().welcome.size)) {
        refuse_range(impl, action, range);
    }
}

void check_word(const ConnectionImpl& impl, Word word) {
    impl.require_writable();
    check_range(impl, "store", {word.offset, sizeof(word.value)});
    if (word.offset % sizeof(word.value) != 0) {
        fail(detail::invalid_argument(),
             "cannot store a word at offset {}: it must be a multiple of 8", word.offset);
    }
}

void add_transfer(ConnectionImpl& impl, ibv_wr_opcode opcode, std::uint64_t offset,
                  ConnectionImpl::Piece piece, unsigned int flags = 0) {
    impl.add({.opcode = opcode,
              .flags = flags,
              .local = piece.data,
              .lkey = piece.lkey,
              .length = piece.length},
             offset);
}

void add_write(ConnectionImpl& impl, std::uint64_t offset, Bytes data) {
    impl.require_writable();
    check_range(impl, "write", {offset, data.size()});
    while (!data.empty()) {
        const unsigned int flags = impl.order_after_commits();
        auto piece = impl.find(data);
        if (!piece) {
            const auto [room, borrowed] = impl.borrow(data.size());
            std::memcpy(room.data(), data.data(), room.size());
            piece = borrowed;
        }
        add_transfer(impl, IBV_WR_RDMA_WRITE, offset, *piece, flags);
        offset += piece->length;
        data = data.subspan(piece->length);
        if (!data.empty()) {
            impl.ring(); // each piece's completion is a sign of progress
        }
    }
}

// The first packet of a WRITE has a longer header than the rest, so our driver needs two batches
// for each WRITE of several packets. WRITEs of one packet are all alike, and share a batch.
void add_write_among_others(ConnectionImpl& impl, const Write& write) {
    constexpr std::size_t most_packets = 8;
    const std::size_t payload = impl.dialed().batched_payload;
    const std::size_t size = write.data.size();
    const bool splits = payload != 0 && size <= most_packets * payload && size % payload == 0;
    const std::size_t step = splits ? payload : size;
    for (std::size_t at = 0; at < size; at += step) {
        add_write(impl, write.offset + at, write.data.subspan(at, step));
    }
}

/// Adds a one-sided flush: a native FLUSH, or a READ after the WRITE.
void add_flush(ConnectionImpl& impl, Range range, Placement placement, Method method) {
    if (method == Method::read_after_write && range.length != 0) {
        impl.add_flushing_read(range.offset + range.length - 1);
        return;
    }
    while (range.length != 0) {
        const auto length = static_cast<std::uint32_t>(
            std::min<std::uint64_t>(range.length, impl.dialed().max_transfer));
        impl.add({.opcode = IBV_WR_FLUSH,
                  .length = length,
                  .placement = static_cast<std::uint8_t>(placement)},
                 range.offset);
        range = {range.offset + length, range.length - length};
    }
}

Ticket finish_with_flush(ConnectionImpl& impl, Range range, Placement placement, Method method) {
    if (method == Method::request) {
        return impl.request({.type = Type::flush,
                             .placement = placement,
                             .offset = range.offset,
                             .length = range.length});
    }
    add_flush(impl, range, placement, method);
    return impl.ring();
}

bool can_store_natively(const ConnectionImpl& impl) {
    const std::optional<Method> demanded = impl.options().method;
    if ((impl.dialed().abilities & detail::native_atomic_write) == 0) {
        if (demanded == Method::native) {
            fail(Errc::unsupported,
                 "cannot store a word natively on {}: one end lacks ATOMIC WRITE; do not demand "
                 "a method",
                 impl.name());
        }
        return false;
    }
    return demanded != Method::request && !impl.has_flush_requests();
}

/// `value` must stay valid until the doorbell rings. A native FLUSH orders a later ATOMIC WRITE by
/// itself. A READ that is used as a flush does not, so the store then needs a fence.
void add_store(ConnectionImpl& impl, std::uint64_t offset, const detail::Le64& value) {
    impl.add({.opcode = IBV_WR_ATOMIC_WRITE,
              .flags = impl.fence(),
              .local = &value,
              .length = sizeof(value)},
             offset);
}

std::string why_unavailable(const ConnectionImpl& impl, Method method) {
    if (method == Method::native &&
        detail::query_limits(impl.dialed().pd->context).has_old_rdma_core()) {
        return fmt::format("{}; use another method, or run '{}' in the rxe-flush checkout",
                           detail::old_rdma_core, detail::upgrade_rdma_core_command);
    }
    return method == Method::read_after_write
               ? "its owner has not declared the platform safe for it; use another method"
               : "one end's device or the memory lacks it; run rflush-doctor on both, or use "
                 "another method";
}

} // namespace

void Registration::Release::operator()(void* region) const noexcept {
    if (const auto owner = impl.lock()) {
        owner->unregister_buffer(static_cast<ibv_mr*>(region));
    }
}

Connection::Connection(const Endpoint& server, const ConnectOptions& options,
                       const std::stop_token& stop)
    : impl_(std::make_shared<ConnectionImpl>(server, options, stop)) {
    if (options.method && !read_only() && !method(Placement::persistent) &&
        !method(Placement::global)) {
        fail(Errc::unsupported, "cannot flush to {} by the {} method: {}", impl_->name(),
             to_string(*options.method), why_unavailable(*impl_, *options.method));
    }
}

std::uint64_t Connection::size() const noexcept {
    return impl_->dialed().welcome.size;
}

bool Connection::read_only() const noexcept {
    return impl_->read_only();
}

std::optional<std::string> Connection::holder() const {
    return impl_->holder();
}

std::uint64_t Connection::hold() const noexcept {
    return (impl_->dialed().abilities & detail::holding) != 0 ? impl_->dialed().hold : 0;
}

bool Connection::may_tear_sectors() const noexcept {
    return (impl_->dialed().abilities & detail::torn_sectors) != 0;
}

bool Connection::prefers_region_flush() const noexcept {
    return (impl_->dialed().abilities & detail::flush_syncs) != 0;
}

std::optional<std::size_t> Connection::other_clients() const noexcept {
    const std::uint32_t clients = impl_->dialed().welcome.clients;
    return clients != 0 ? std::optional<std::size_t>(clients - 1) : std::nullopt;
}

std::optional<Method> Connection::method(Placement placement) const noexcept {
    const auto suits = [&](Method method) {
        return detail::allows(impl_->dialed().abilities, placement, method) &&
               impl_->options().method.value_or(method) == method;
    };
    if (suits(Method::native)) {
        return Method::native;
    }
    if (suits(Method::read_after_write)) {
        return Method::read_after_write;
    }
    return suits(Method::request) ? std::optional(Method::request) : std::nullopt;
}

Method Connection::require(Placement placement) const {
    if (const auto found = method(placement)) {
        return *found;
    }
    if (read_only()) {
        impl_->require_writable();
    }
    if (placement == Placement::persistent &&
        !detail::allows_persistence(impl_->dialed().welcome.abilities)) {
        fail(Errc::not_persistent,
             "cannot make writes to {} persistent: it offers volatile memory, such as ordinary "
             "RAM; have it offer a device-DAX node or a file on a disk",
             impl_->name());
    }
    const Method wanted = impl_->options().method.value_or(Method::native);
    fail(Errc::unsupported, "cannot flush to {} as {} by the {} method: {}", impl_->name(),
         to_string(placement), to_string(wanted), why_unavailable(*impl_, wanted));
}

Registration Connection::register_buffer(MutableBytes buffer) {
    Registration registration;
    if (!buffer.empty()) {
        registration.region_ = {impl_->register_buffer(buffer), Registration::Release{impl_}};
    }
    return registration;
}

Ticket Connection::post_write(std::uint64_t offset, Bytes data) {
    add_write(*impl_, offset, data);
    return impl_->ring();
}

Ticket Connection::post_read(std::uint64_t offset, MutableBytes data) {
    ConnectionImpl& impl = *impl_;
    check_range(impl, "read", {offset, data.size()});
    impl.order_after_stores({offset, data.size()});
    Ticket ticket = data.empty() ? impl.ring() : Ticket{};
    while (!data.empty()) {
        const auto direct = impl.find(data);
        const auto [room, piece] =
            direct ? std::pair(MutableBytes{}, *direct) : impl.borrow(data.size());
        add_transfer(impl, IBV_WR_RDMA_READ, offset, piece);
        ticket = impl.ring();
        if (!direct) {
            impl.wait(ticket);
            std::memcpy(data.data(), room.data(), room.size());
        }
        offset += piece.length;
        data = data.subspan(piece.length);
    }
    return ticket;
}

Ticket Connection::post_flush(Range range, Placement placement) {
    impl_->require_writable();
    const Method method = require(placement);
    check_range(*impl_, "flush", range);
    impl_->order_after_stores(range);
    return finish_with_flush(*impl_, range, placement, method);
}

Ticket Connection::post_flush_region(Placement placement) {
    impl_->require_writable();
    const Range all{0, size()};
    if (require(placement) != Method::native) {
        return post_flush(all, placement);
    }
    impl_->order_after_stores(all);
    impl_->add({.opcode = IBV_WR_FLUSH,
                .placement = static_cast<std::uint8_t>(placement),
                .selectivity = IBV_FLUSH_MR},
               0);
    return impl_->ring();
}

Ticket Connection::post_durable_write(std::uint64_t offset, Bytes data, Placement placement) {
    const Method method = require(placement);
    add_write(*impl_, offset, data);
    return finish_with_flush(*impl_, {offset, data.size()}, placement, method);
}

// Everything is checked first, so that a refusal leaves nothing behind for the next doorbell.
Ticket Connection::post_writes(std::span<const Write> writes, std::span<const Range> flushes,
                               Placement placement) {
    ConnectionImpl& impl = *impl_;
    impl.require_writable();
    const Method method = flushes.empty() ? Method::native : require(placement);
    for (const Write& write : writes) {
        check_range(impl, "write", {write.offset, write.data.size()});
    }
    for (const Range range : flushes) {
        check_range(impl, "flush", range);
        impl.order_after_stores(range);
    }
    impl.use_long_batches(true);
    for (const Write& write : writes) {
        if (writes.size() > 1) {
            add_write_among_others(impl, write);
        } else {
            add_write(impl, write.offset, write.data);
        }
    }
    for (const Range range : flushes) {
        if (method == Method::request) {
            finish_with_flush(impl, range, placement, method);
        } else {
            add_flush(impl, range, placement, method);
        }
    }
    impl.use_long_batches(false);
    return impl.ring();
}

Ticket Connection::post_atomic_write(Word word) {
    ConnectionImpl& impl = *impl_;
    check_word(impl, word);
    if (!can_store_natively(impl)) {
        return impl.request({.type = Type::store, .word = word.offset, .value = word.value});
    }
    const detail::Le64 value = word.value;
    add_store(impl, word.offset, value);
    return impl.ring();
}

Ticket Connection::post_commit(std::uint64_t offset, Bytes data, Word word, Placement placement) {
    ConnectionImpl& impl = *impl_;
    const Method method = require(placement);
    check_word(impl, word);
    const bool native = method != Method::request && can_store_natively(impl);
    add_write(impl, offset, data);
    if (!native) {
        return impl.request({.type = Type::commit,
                             .placement = placement,
                             .offset = offset,
                             .length = data.size(),
                             .word = word.offset,
                             .value = word.value});
    }
    const detail::Le64 value = word.value;
    add_flush(impl, {offset, data.size()}, placement, method);
    add_store(impl, word.offset, value);
    return finish_with_flush(impl, {word.offset, sizeof(value)}, placement, method);
}

Ticket Connection::post_send(Bytes message) {
    if (const std::uint32_t most = impl_->options().max_message; message.size() > most) {
        fail(Errc::out_of_range,
             "cannot send {} bytes to {}: the limit is {}; raise ConnectOptions::max_message",
             message.size(), impl_->name(), most);
    }
    return impl_->request({.type = Type::message}, message);
}

std::optional<std::size_t> Connection::receive(MutableBytes buffer,
                                               std::chrono::milliseconds timeout) {
    return impl_->receive(buffer, timeout);
}

void Connection::wait(Ticket ticket) {
    impl_->wait(ticket);
}

bool Connection::done(Ticket ticket) const noexcept {
    return impl_->done(ticket);
}

void Connection::progress() {
    impl_->progress();
}

int Connection::fd() {
    return impl_->fd();
}

} // namespace rflush
