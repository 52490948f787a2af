// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a server answers requests, and sends messages.
#include "../common/fail.hpp"
#include "server_impl.hpp"

namespace rflush::detail {

// Each call handles at most one window of requests, so a busy client cannot starve the others.
// Requests behind a failed one never run, since the client sent them assuming its success.
void ServerImpl::serve(Client& client) {
    QueuePair& queue_pair = *client.queue_pair;
    queue_pair.arm();
    queue_pair.poll();
    while (queue_pair.status() == IBV_WC_SUCCESS && client.is_served() &&
           queue_pair.has_message() && queue_pair.free_sends() > 0) {
        announce(client);
        const std::optional<Status> status = answer(client);
        if (!status) {
            break;
        }
        client.failed = status != Status::ok && status != Status::mismatch;
        queue_pair.release(queue_pair.take_message().slot);
        const Work reply = queue_pair.make_send({.type = Type::reply, .status = *status});
        queue_pair.post({&reply, 1});
    }
    if (queue_pair.status() != IBV_WC_SUCCESS || client.claimant->fenced ||
        (client.failed && queue_pair.completed() == queue_pair.posted())) {
        remove(client.id);
    }
}

/// The answer to the client's oldest request, or nothing while the disk worker has that request.
std::optional<Status> ServerImpl::answer(Client& client) {
    if (client.handed_over != 0) {
        const std::optional<Status> verdict = client.verdict;
        if (verdict && --client.handed_over == 0) {
            client.verdict.reset();
        }
        return verdict;
    }
    const Message& request = client.queue_pair->inbox().front();
    if (client.access == Access::read_only && changes_memory(request.header)) {
        client.failed = true;
        report(error(Errc::read_only, "cut {} off: it tried to write, and may only read",
                     to_string(client.peer)));
        return Status::read_only;
    }
    try {
        return dispatch(client, request);
    } catch (const Error& problem) {
        client.failed = true;
        return status_for(problem);
    }
}

std::optional<Status> ServerImpl::dispatch(Client& client, const Message& request) {
    const Header& header = request.header;
    switch (header.type) {
    case Type::message:
        if (options_.on_message) {
            options_.on_message(client.id, request.payload);
        }
        return Status::ok;
    case Type::credit:
        client.credits += static_cast<std::uint32_t>(header.value);
        return Status::ok;
    case Type::flush:
    case Type::store:
    case Type::commit:
    case Type::claim:
        if (worker_ && changes_memory(header)) {
            hand_over(client);
            return std::nullopt;
        }
        return execute(memory_, *client.claimant, header);
    default:
        return Status::invalid;
    }
}

/// Gives the client's oldest request to the disk worker. Consecutive flushes form one job, which is
/// safe because a flush changes no data.
void ServerImpl::hand_over(Client& client) {
    const Fifo<Message>& inbox = client.queue_pair->inbox();
    const Header& first = inbox.front().header;
    check_request(memory_, first);
    DiskWorker::Job job{.mailbox = mailbox_, .client = client.id, .claimant = client.claimant};
    if (persists(first)) {
        job.unsynced.push_back({first.offset, first.length});
    }
    if (first.type != Type::flush) {
        job.store = first;
    }
    std::size_t count = 1;
    for (; !job.store && count < inbox.size(); ++count) {
        const Header& next = inbox[count].header;
        const Range range{next.offset, next.length};
        if (next.type != Type::flush || !persists(next) || !fits(range, memory_.bytes().size())) {
            break;
        }
        job.unsynced.push_back(range);
    }
    worker_->submit(std::move(job));
    client.handed_over = count;
}

// Takes the outcomes one at a time, so that the rest stay in the mailbox if a callback throws.
void ServerImpl::take_outcomes() {
    for (std::size_t left = mailbox_->size(); left > 0; --left) {
        const Outcome outcome = mailbox_->take();
        if (outcome.client == ClientId{}) {
            answer_inquiries(outcome.problem);
            continue;
        }
        Client* client = find(outcome.client);
        if (client != nullptr) {
            client->verdict = Status::failed; // in case on_error throws
        }
        const Status status = outcome.problem ? status_for(*outcome.problem) : outcome.status;
        if (client != nullptr) {
            client->verdict = status;
            serve(*client);
        }
    }
}

/// Reports the problem, and returns the status for the client. Data loss is reported by
/// handle_loss() instead, only once.
Status ServerImpl::status_for(const Error& problem) const {
    if (const Loss* loss = backing_.loss()) {
        return loss->status;
    }
    report(problem);
    return problem.code() == std::errc::no_space_on_device ? Status::no_space : Status::failed;
}

bool ServerImpl::send(ClientId id, Bytes message) {
    Client* found = find(id);
    if (found == nullptr || !found->is_served()) {
        return false;
    }
    Client& client = *found;
    QueuePair& queue_pair = *client.queue_pair;
    if (message.size() > queue_pair.max_message()) {
        fail(Errc::out_of_range,
             "cannot send {} bytes: the client takes {}; raise its ConnectOptions::max_message",
             message.size(), queue_pair.max_message());
    }
    // The last slot is kept for the reply to the request that may be under way. A long message
    // reuses the buffer of one that has completed.
    if (queue_pair.free_sends() <= 1 || message.size() > short_message) {
        queue_pair.poll();
    }
    if (client.credits == 0 || queue_pair.free_sends() <= 1) {
        return false;
    }
    const Work work = queue_pair.make_send({.type = Type::message}, message);
    --client.credits;
    queue_pair.post({&work, 1});
    return true;
}

} // namespace rflush::detail
