// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "replica.hpp"

#include "../common/fail.hpp"

namespace rflush::detail {

Error stale_writer(const Source& source, std::uint64_t epoch, std::uint64_t claim) {
    return error(Errc::stale_writer,
                 "cannot write the log on {} with epoch {}: a writer with epoch {} has taken it "
                 "over; stop, or take over with a higher epoch{}",
                 source.name(), epoch, claim,
                 claim == epoch ? ", and list no region under two names" : "");
}

bool Replica::try_claim(std::uint64_t epoch) {
    // With a claim in it the region is no longer all zeros, yet must not pass for foreign.
    if (header_.magic == 0 && !store_->claim({magic_offset, creating_magic}, 0)) {
        refresh();
        return false;
    }
    if (header_.is_blank()) {
        store_->flush({magic_offset, sizeof(Le64)});
    }
    if (!store_->claim({claim_offset, epoch}, header_.claim)) {
        refresh();
        return false;
    }
    store_->flush({claim_offset, sizeof(Le64)});
    refresh();
    // The last writer may have stored the magic or the commit word without a flush that succeeded.
    // A power cut would then bring back a blank region, or a word whose slot or records have since
    // been reused. A flush vouches only for its own connection's writes, so both are stored again.
    if (!header_.is_blank()) {
        post_identity();
        post_slot();
        store_->wait();
    }
    return true;
}

void Replica::create(std::uint64_t id) {
    header_.id = id;
    header_.magic = log_magic;
    post_state({});
    post_identity();
    store_->wait();
}

void Replica::post_identity() {
    store_->post_commit(identity_offset, bytes_of(encode_identity(header_)),
                        {magic_offset, log_magic});
}

void Replica::post_slot() {
    store_->post_commit(slot_offsets.at(header_.slot), bytes_of(encode_slot(header_.state)),
                        encode_commit(header_));
}

void Replica::post_records(std::uint64_t position, Bytes records) {
    for (const Range range : ring_ranges(header_.capacity, position, records.size())) {
        if (range.length != 0) {
            store_->post_durable_write(range.offset, records.first(range.length));
            records = records.subspan(range.length);
        }
    }
}

void Replica::post_append(std::uint64_t position, Bytes records) {
    const auto [first, second] = ring_ranges(header_.capacity, position, records.size());
    const Range last = second.length != 0 ? second : first;
    post_records(position, records.first(records.size() - last.length));
    header_.state.tail = position + records.size();
    store_->post_commit(last.offset, records.last(last.length), encode_commit(header_));
}

void Replica::post_state(const State& state) {
    header_.slot ^= 1;
    header_.state = state;
    post_slot();
}

} // namespace rflush::detail
