// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "requests.hpp"

#include "../common/fail.hpp"
#include "writers.hpp"

namespace rflush::detail {

void check_request(const Memory& memory, const Header& request) {
    const std::uint64_t word = request.word;
    if (request.type != Type::flush &&
        (word % sizeof(word) != 0 || !fits({word, sizeof(word)}, memory.bytes().size()))) {
        fail(Errc::protocol, "a client asked for a word at offset {}, where there is none", word);
    }
    if (persists(request)) {
        Backing::of(memory).check_persistable({request.offset, request.length});
    } else if ((request.type == Type::flush || request.type == Type::commit) &&
               request.placement != Placement::global) {
        fail(Errc::protocol, "a client asked for placement {}",
             static_cast<int>(request.placement));
    }
}

Status store_word(const Memory& memory, Claimant& client, const Header& request) {
    Backing& backing = Backing::of(memory);
    auto& word = *reinterpret_cast<std::uint64_t*>(&memory.bytes()[request.word]);
    const std::scoped_lock lock(backing.turn);
    if (client.fenced) {
        return Status::failed;
    }
    backing.prepare_store(&word);
    if (request.type == Type::claim) {
        if (le64toh(std::atomic_ref(word).load()) != request.expected) {
            return Status::mismatch;
        }
        if (!become_claimant(backing, client)) {
            return Status::failed;
        }
        backing.prepare_store(&word); // again, since fencing takes a while
    }
    backing.reports.will_store(word, htole64(request.value));
    std::atomic_ref(word).store(htole64(request.value));
    return Status::ok;
}

// A global flush has nothing to do: the request's own completion has made the writes before it
// visible.
Status execute(const Memory& memory, Claimant& client, const Header& request) {
    check_request(memory, request);
    if (persists(request)) {
        memory.persist({request.offset, request.length});
    }
    if (request.type == Type::flush) {
        return Status::ok;
    }
    const Status status = store_word(memory, client, request);
    if (status == Status::ok && persists(request)) {
        memory.persist({request.word, sizeof(std::uint64_t)});
    }
    return status;
}

void explain_failure(Backing& backing) {
    backing.look_for_failed_write_back();
    if (backing.look_for_loss() == nullptr && backing.file && backing.file->lacks_space()) {
        throw backing.file->no_space();
    }
}

} // namespace rflush::detail
