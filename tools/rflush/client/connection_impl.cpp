// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "connection_impl.hpp"

#include "../common/fail.hpp"

#include <sys/eventfd.h>

namespace rflush::detail {
namespace {

constexpr std::size_t bounce_size = std::size_t{256} << 10;

} // namespace

ConnectionImpl::ConnectionImpl(const Endpoint& server, const ConnectOptions& options,
                               const std::stop_token& stop)
    : name_(to_string(server)), options_(options), interrupt_(stop), bounce_(bounce_size),
      dialed_(dial(server, options, interrupt_)), queue_pair_(*dialed_.queue_pair),
      bounce_region_(register_memory(dialed_.pd.get(), bounce_.bytes(), IBV_ACCESS_LOCAL_WRITE)) {}

// Disconnecting stops the queue pair, so the device leaves the caller's buffers alone from here on.
void ConnectionImpl::fail_connection(std::error_code cause, std::string_view reason) {
    if (!failure_) {
        failure_ = error(cause, "lost the connection to {}: {}", name_, reason);
        rdma_disconnect(dialed_.id.get());
        note_event();
    }
}

// Any call may consume events from the descriptors that the user's event loop polls. This keeps
// fd() readable in that case, so that the loop does not miss them.
void ConnectionImpl::note_event() noexcept {
    if (!std::exchange(has_pending_event_, true) && pending_event_.get() >= 0) {
        eventfd_write(pending_event_.get(), 1);
    }
}

// Asks the server why the connection ended, and throws. That takes a round trip or two, so only
// blocking calls use this.
void ConnectionImpl::throw_cause_if_broken() {
    if (!failure_) {
        return;
    }
    if ((closed_by_peer_ || refused_by_device_) && !std::exchange(inquired_, true)) {
        if (const auto cause = inquire(dialed_, refused_by_device_, options_, interrupt_)) {
            failure_ = error(refused_by_device_ ? cause->code() : failure_->code(),
                             "lost the connection to {}: {}", name_, cause->what());
        }
    }
    throw_if_broken();
}

std::optional<std::string> ConnectionImpl::holder() const {
    return (dialed_.abilities & held_by_other) != 0 ? std::optional(text_of(dialed_.welcome.other))
                                                    : std::nullopt;
}

void ConnectionImpl::refuse_write() const {
    if (options_.read_only) {
        fail(Errc::read_only, "cannot write to {}: this connection was opened as read-only", name_);
    }
    if (const auto other = holder()) {
        fail(Errc::in_use,
             "cannot write to {}: a client at {} holds the region; stop that client, and connect "
             "again",
             name_, *other);
    }
    fail(Errc::read_only,
         "cannot write to {}: the server offers its region read-only there; connect to an address "
         "at which it takes writes",
         name_);
}

void ConnectionImpl::accept(const Message& message) {
    const Header& header = message.header;
    if (header.type == Type::message && unread_.size() < message_window) {
        unread_.push(message);
    } else if (header.type == Type::stop) {
        closed_by_peer_ = inquired_ = true;
        fail_connection(Errc::peer_lost, "the server has ended it, and is stopping in order");
    } else if (header.type != Type::reply || replies_ == requests_) {
        fail_connection(Errc::protocol, "it sent a message that the protocol does not allow");
    } else if (header.status != Status::ok && header.status != Status::mismatch) {
        fail_connection(Errc::remote_failure, reason_of(header.status));
    } else {
        queue_pair_.release(message.slot);
        ++replies_;
        if (header.status == Status::mismatch) {
            last_mismatch_ = replies_;
        }
    }
}

void ConnectionImpl::collect() {
    if (failure_) {
        return;
    }
    const std::uint64_t completed = queue_pair_.completed();
    queue_pair_.poll();
    if (queue_pair_.completed() != completed || queue_pair_.has_message()) {
        note_event();
    }
    while (!failure_ && queue_pair_.has_message()) {
        accept(queue_pair_.take_message());
    }
    switch (const ibv_wc_status status = queue_pair_.status()) {
    case IBV_WC_SUCCESS:
        break;
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_WR_FLUSH_ERR:
        fail_connection(Errc::peer_lost, "it stopped answering" + queue_pair_.cause() +
                                             "; check that it and the link are up");
        break;
    case IBV_WC_REM_ACCESS_ERR: // the key and the range were right, so the memory has failed
    case IBV_WC_REM_OP_ERR:
        refused_by_device_ = !failure_;
        fail_connection(
            Errc::remote_failure,
            fmt::format("the server's device refused a request ({}): the server is ending, or "
                        "its log has the reason{}",
                        ibv_wc_status_str(status), queue_pair_.cause()));
        break;
    default:
        fail_connection(Errc::remote_failure, ibv_wc_status_str(status) + queue_pair_.cause());
        break;
    }
}

bool ConnectionImpl::arm() {
    if (armed_ || failure_) {
        return false;
    }
    queue_pair_.arm();
    return armed_ = true;
}

std::array<pollfd, 2> ConnectionImpl::descriptors() const noexcept {
    return {pollfd{.fd = dialed_.completions->fd, .events = POLLIN, .revents = 0},
            pollfd{.fd = dialed_.events->fd, .events = POLLIN, .revents = 0}};
}

void ConnectionImpl::take_events(std::span<const pollfd> fds) {
    if (fds[0].revents != 0 && next_notification(dialed_.completions.get()) != nullptr) {
        armed_ = false;
        note_event();
    }
    if (fds[1].revents != 0) {
        const verbs::CmEvent event = next_event(dialed_.events.get());
        if (event && event->event != RDMA_CM_EVENT_ADDR_CHANGE) {
            collect(); // work that completed before the disconnect still succeeds
            closed_by_peer_ = event->event == RDMA_CM_EVENT_DISCONNECTED;
            fail_connection(Errc::peer_lost,
                            closed_by_peer_
                                ? "the server closed it: it has ended, or its log has the reason"
                                : rdma_event_str(event->event));
        }
    }
    if (((fds[0].revents | fds[1].revents) & ~POLLIN) != 0) {
        fail_connection(Errc::peer_lost, "the RDMA device was removed");
    }
}

bool ConnectionImpl::sleep(const Deadline& deadline) {
    const std::array own = descriptors();
    std::array fds{own[0], own[1], interrupt_.entry()};
    if (!wait_for(fds, deadline)) {
        return false;
    }
    take_events(fds);
    if (fds[2].revents != 0) {
        fail_connection(stopped().code(), stopped().what());
    }
    return true;
}

// Without a deadline, each sign of progress starts the time-out afresh.
template <class Ready>
bool ConnectionImpl::await(Ready ready, const std::optional<Deadline>& deadline) {
    while (!ready()) {
        collect();
        if (ready()) {
            break;
        }
        deadline ? throw_if_broken() : throw_cause_if_broken();
        if (!arm() && !sleep(deadline ? *deadline : Deadline(options_.timeout))) {
            return false;
        }
    }
    return true;
}

template <class Ready>
void ConnectionImpl::await(Ready ready) {
    if (!await(ready, std::nullopt)) {
        fail_connection(
            Errc::timed_out,
            fmt::format("no answer for {} ms; check the server, or allow a longer time-out",
                        options_.timeout.count()));
        throw_if_broken();
    }
}

void ConnectionImpl::wait(Ticket ticket) {
    await([&] {
        return_credits();
        return done(ticket);
    });
}

void ConnectionImpl::progress() {
    throw_if_broken();
    // The caller sees what comes now, so note_event() need not make fd() readable for it.
    const bool was_pending = std::exchange(has_pending_event_, true);
    sleep(Deadline({}));
    arm();
    collect();
    has_pending_event_ = was_pending;
    if (failure_) {
        note_event();
        throw_if_broken();
    }
    return_credits();
    if (std::exchange(has_pending_event_, false) && pending_event_.get() >= 0) {
        consume(pending_event_);
    }
}

int ConnectionImpl::fd() {
    if (watcher_.get() < 0) {
        Fd watcher = make_watcher();
        watch(watcher, dialed_.completions->fd);
        watch(watcher, dialed_.events->fd);
        pending_event_ = make_event();
        watch(watcher, pending_event_.get());
        eventfd_write(pending_event_.get(), has_pending_event_ ? 1 : 0);
        watcher_ = std::move(watcher);
    }
    return watcher_.get();
}

ibv_mr* ConnectionImpl::register_buffer(MutableBytes buffer) {
    return buffers_
        .emplace(address_of(buffer.data()),
                 register_memory(dialed_.pd.get(), buffer, IBV_ACCESS_LOCAL_WRITE))
        ->second.get();
}

void ConnectionImpl::unregister_buffer(ibv_mr* region) noexcept {
    try {
        await([&] { return queue_pair_.completed() == queue_pair_.posted(); });
    } catch (const std::exception&) {
        // The next call on the connection reports the error. After the disconnect, the device no
        // longer uses the buffer.
        rdma_disconnect(dialed_.id.get());
    }
    auto entry = buffers_.lower_bound(address_of(region->addr));
    while (entry->second.get() != region) {
        ++entry;
    }
    buffers_.erase(entry);
}

std::optional<ConnectionImpl::Piece> ConnectionImpl::find(Bytes buffer) const noexcept {
    const std::uintptr_t start = address_of(buffer.data());
    const auto entry = buffers_.lower_bound(start);
    if (entry == buffers_.end() ||
        !fits({start - entry->first, buffer.size()}, entry->second->length)) {
        return std::nullopt;
    }
    const auto length = std::min<std::size_t>(buffer.size(), dialed_.max_transfer);
    return Piece{buffer.data(), static_cast<std::uint32_t>(length), entry->second->lkey};
}

std::pair<MutableBytes, ConnectionImpl::Piece> ConnectionImpl::borrow(std::size_t length) {
    length = std::min<std::size_t>({length, bounce_size, dialed_.max_transfer});
    if (length > bounce_size - bounce_used_) {
        ring();
        await([&] { return queue_pair_.completed() == queue_pair_.posted(); });
    }
    if (batched_ == 0 && queue_pair_.completed() == queue_pair_.posted()) {
        bounce_used_ = 0;
    }
    const MutableBytes room = bounce_.bytes().subspan(bounce_used_, length);
    bounce_used_ += length;
    return {room, {room.data(), static_cast<std::uint32_t>(length), bounce_region_->lkey}};
}

void ConnectionImpl::add(const Work& work, std::uint64_t offset) {
    if (batched_ >= batch_limit_) {
        ring();
    }
    Work& added = batch_[batched_++] = work;
    added.remote = dialed_.welcome.address + offset;
    added.rkey = dialed_.welcome.rkey;
    stores_words_ |= work.opcode == IBV_WR_ATOMIC_WRITE;
}

void ConnectionImpl::add_flushing_read(std::uint64_t offset) {
    const Piece room = borrow(1).second;
    add({.opcode = IBV_WR_RDMA_READ, .local = room.data, .lkey = room.lkey, .length = room.length},
        offset);
    read_needs_fence_ = stores_words_;
}

Ticket ConnectionImpl::ring() {
    const std::span batch(batch_.data(), std::exchange(batched_, 0));
    throw_cause_if_broken();
    if (!batch.empty()) {
        await([&] { return queue_pair_.room() >= batch.size(); });
        queue_pair_.post(batch);
    }
    Ticket ticket;
    ticket.work_ = queue_pair_.posted();
    ticket.requests_ = requests_;
    return ticket;
}

Ticket ConnectionImpl::request(const Header& header, Bytes payload) {
    const auto ready = [&] {
        return_credits();
        return requests_ - replies_ < request_window && queue_pair_.free_sends() > 0;
    };
    if (batched_ >= batch_limit_ || !ready()) {
        ring();
        await(ready);
    }
    Work send = queue_pair_.make_send(header, payload);
    send.flags = header.type == Type::store || header.type == Type::commit ? fence() : 0;
    batch_[batched_++] = send;
    Ticket ticket = ring();
    ticket.requests_ = ++requests_;
    if (header.type != Type::message && header.type != Type::credit) {
        last_flush_request_ = requests_;
    }
    if (header.type == Type::store || header.type == Type::commit) {
        const bool first = done(stores_done_);
        const std::uint64_t end = header.word + sizeof(std::uint64_t);
        stores_begin_ = first ? header.word.get() : std::min(stores_begin_, header.word.get());
        stores_end_ = first ? end : std::max(stores_end_, end);
        stores_done_ = ticket;
        stores_words_ = true;
    }
    if (stores_words_ && last_flush_request_ == requests_) {
        commits_done_ = ticket;
    }
    return ticket;
}

unsigned int ConnectionImpl::fence() const noexcept {
    const bool reads_flush =
        (dialed_.abilities & durable_read) != 0 &&
        options_.method.value_or(Method::read_after_write) == Method::read_after_write;
    return reads_flush ? unsigned{IBV_SEND_FENCE} : 0U;
}

unsigned int ConnectionImpl::order_after_commits() {
    if (!writes_pass_commits_ && !done(commits_done_)) {
        wait(commits_done_);
    }
    return std::exchange(read_needs_fence_, false) ? unsigned{IBV_SEND_FENCE} : 0U;
}

void ConnectionImpl::order_after_stores(Range range) {
    if (range.offset < stores_end_ && stores_begin_ < range.offset + range.length) {
        wait(stores_done_);
    }
}

Ticket ConnectionImpl::post_claim(Word word, std::uint64_t expected) {
    require_writable();
    return request(
        {.type = Type::claim, .word = word.offset, .value = word.value, .expected = expected});
}

// Tells the server how many messages have been read. If the send queue is full, a later call does
// it instead. This must not run between make_send() and the doorbell that posts that message.
void ConnectionImpl::return_credits() {
    if (credits_owed_ >= message_window / 2 && !failure_ && queue_pair_.room() > 0 &&
        requests_ - replies_ < request_window && queue_pair_.free_sends() > 0) {
        const Work send =
            queue_pair_.make_send({.type = Type::credit, .value = std::exchange(credits_owed_, 0)});
        queue_pair_.post({&send, 1});
        ++requests_;
    }
}

std::optional<std::size_t> ConnectionImpl::receive(MutableBytes buffer,
                                                   std::chrono::milliseconds timeout) {
    const auto has_message = [&] {
        return_credits();
        return !unread_.empty();
    };
    if (!await(has_message, Deadline(timeout))) {
        return std::nullopt;
    }
    if (const std::size_t length = unread_.front().payload.size(); length > buffer.size()) {
        fail(Errc::out_of_range,
             "cannot receive {} bytes from {} into a buffer of {}; call again with a larger one",
             length, name_, buffer.size());
    }
    const Message message = unread_.pop();
    std::ranges::copy(message.payload, buffer.begin());
    if (!failure_) {
        queue_pair_.release(message.slot);
        ++credits_owed_;
        return_credits();
    }
    return message.payload.size();
}

} // namespace rflush::detail
