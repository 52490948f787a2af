// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "writers.hpp"

#include <rflush/verbs.hpp>

namespace rflush::detail {
namespace {

// The caller of each function in this namespace holds Backing::fencing.

int stop_queue_pair(const Claimant& client) noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    ibv_qp* qp = client.connection->qp;
    return qp != nullptr ? ibv_modify_qp(qp, &attributes, IBV_QP_STATE) : 0;
}

void disconnect_writer(Backing& backing, Claimant& client) noexcept {
    rdma_disconnect(client.connection);
    client.fenced = true;
    if (backing.claimant == &client) {
        backing.claimant = nullptr;
    }
    if (backing.writers.connected.erase(&client) != 0) {
        backing.writers.hold = 0; // a holder is the only writer
    }
}

// Once the client's queue pair is in error, none of its writes can land. The server that owns the
// client may run on another thread: it sees the flushed receives, and removes the client.
void fence(Backing& backing, Claimant& client) {
    client.fenced = true;
    verbs::check(stop_queue_pair(client), "cut off an earlier writer");
    disconnect_writer(backing, client);
}

bool has_later_writer(const Writers& writers, std::uint64_t hold) noexcept {
    return writers.last_hold.value_or(hold) != hold;
}

/// The address of the client that holds the region, or for which it is reserved.
std::optional<Gid> holder_of(const Writers& writers) {
    if (writers.hold != 0) {
        return (*writers.connected.begin())->gid;
    }
    return std::chrono::steady_clock::now() < writers.reserved_until
               ? std::optional(writers.reserved_for)
               : std::nullopt;
}

/// The conflict, if any, that keeps the client from writing unless it forces.
std::optional<Grant> find_conflict(const Writers& writers, const Hello& hello) {
    const bool exclusive = hello.hold != 0;
    if (exclusive && hello.asks(resumes) && has_later_writer(writers, hello.hold)) {
        return Grant{.status = Status::superseded};
    }
    if (const auto holder = holder_of(writers); holder && writers.last_hold != hello.hold) {
        return Grant{.status = exclusive ? Status::held : Status::ok, .other = holder};
    }
    if (!exclusive || writers.connected.empty() || writers.hold != 0) {
        return std::nullopt;
    }
    return Grant{.status = Status::other_writers, .other = (*writers.connected.begin())->gid};
}

} // namespace

Grant admit_reader(Backing& backing) {
    const std::scoped_lock lock(backing.fencing);
    return {.other = holder_of(backing.writers)};
}

Grant admit_writer(Backing& backing, Claimant& client, const Hello& hello) {
    const std::scoped_lock lock(backing.fencing);
    Writers& writers = backing.writers;
    if (auto obstacle = find_conflict(writers, hello); obstacle && !hello.asks(forces)) {
        return *std::move(obstacle);
    }
    Grant grant;
    const bool replaces_itself = writers.hold == hello.hold;
    if (hello.hold != 0 || writers.hold != 0) {
        while (!writers.connected.empty()) {
            Claimant& earlier = **writers.connected.begin();
            if (!replaces_itself) {
                grant.forced_out.push_back(earlier.gid);
            }
            fence(backing, earlier);
        }
    }
    writers.last_hold = hello.hold;
    writers.reserved_until = {};
    // A store that began before its client was cut off may be waiting for the disk, and must not
    // land after this client's writes. This thread may not wait, so the client tries again.
    if ((hello.hold != 0 || hello.asks(forces)) &&
        !std::unique_lock(backing.turn, std::try_to_lock)) {
        grant.status = Status::again;
        return grant;
    }
    writers.connected.insert(&client);
    writers.hold = hello.hold;
    writers.have_come = grant.may_write = true;
    return grant;
}

void restore_last_writer(Backing& backing, const LastWriter& last, std::chrono::seconds grace) {
    const std::scoped_lock lock(backing.fencing);
    backing.writers.last_hold = last.hold;
    if (last.holder) {
        backing.writers.reserved_for = *last.holder;
        backing.writers.reserved_until = std::chrono::steady_clock::now() + grace;
    }
}

void record_last_writer(Backing& backing) {
    std::unique_lock lock(backing.fencing);
    if (backing.keep_last_writer && backing.writers.last_hold) {
        const LastWriter last{*backing.writers.last_hold, holder_of(backing.writers)};
        lock.unlock();
        backing.keep_last_writer(last);
    }
}

bool has_had_writers(Backing& backing) {
    const std::scoped_lock lock(backing.fencing);
    return backing.writers.have_come;
}

bool is_superseded(Backing& backing, std::uint64_t hold) {
    const std::scoped_lock lock(backing.fencing);
    return has_later_writer(backing.writers, hold);
}

bool become_claimant(Backing& backing, Claimant& client) {
    const std::scoped_lock lock(backing.fencing);
    if (client.fenced) {
        return false;
    }
    if (backing.claimant != nullptr && backing.claimant != &client) {
        fence(backing, *backing.claimant);
    }
    backing.claimant = &client;
    return true;
}

// Stop the queue pair first: once the client is off the list of writers, nobody could fence it.
void cut_off(Backing& backing, Claimant& client) noexcept {
    const std::scoped_lock lock(backing.fencing);
    stop_queue_pair(client);
    disconnect_writer(backing, client);
}

} // namespace rflush::detail
