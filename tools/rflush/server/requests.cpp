// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "requests.hpp"

#include "../common/fail.hpp"

#include <rflush/verbs.hpp>

namespace rflush::detail {
namespace {

std::uint64_t& word_of(const Memory& memory, const Header& request) {
    const std::uint64_t offset = request.word;
    if (offset % sizeof(offset) != 0 || !fits({offset, sizeof(offset)}, memory.bytes().size())) {
        fail(Errc::protocol, "a client asked for a word at offset {}, where there is none", offset);
    }
    return *reinterpret_cast<std::uint64_t*>(&memory.bytes()[offset]);
}

// The request's own completion has already made the writes before it visible.
void flush(const Memory& memory, Range range, Placement placement) {
    if (placement == Placement::persistent) {
        memory.persist(range);
    } else if (placement != Placement::global) {
        fail(Errc::protocol, "a client asked for placement {}", static_cast<int>(placement));
    }
}

// Once its queue pair is in error, nothing that the client sent can land. Its own server, which
// may be on another thread, learns of that from the flushed receives and lets it go.
void fence(Claimant& client) {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    client.fenced = true;
    verbs::check(ibv_modify_qp(client.connection->qp, &attributes, IBV_QP_STATE),
                 "cut off the last claimant");
    rdma_disconnect(client.connection);
}

} // namespace

Status execute(const Memory& memory, Claimant& client, const Header& request) {
    const Range range{request.offset, request.length};
    if (request.type == Type::flush) {
        flush(memory, range, request.placement);
        return Status::ok;
    }
    Backing& backing = Backing::of(memory);
    std::uint64_t& word = word_of(memory, request);
    const std::scoped_lock lock(backing.turn);
    if (client.fenced) {
        return Status::failed;
    }
    if (request.type == Type::commit) {
        flush(memory, range, request.placement);
    }
    backing.prepare_store(&word);
    if (request.type == Type::claim) {
        if (le64toh(std::atomic_ref(word).load()) != request.expected) {
            return Status::mismatch;
        }
        if (backing.claimant != nullptr && backing.claimant != &client) {
            fence(*backing.claimant);
        }
        backing.claimant = &client;
        backing.prepare_store(&word); // again, since fencing takes a while
    }
    std::atomic_ref(word).store(htole64(request.value));
    if (request.type == Type::commit) {
        flush(memory, {request.word, sizeof(word)}, request.placement);
    }
    return Status::ok;
}

} // namespace rflush::detail
