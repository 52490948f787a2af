// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "replica.hpp"

#include "../fail.hpp"

namespace rflush::detail {

Error stale_writer(const Source& source, std::uint64_t epoch, std::uint64_t claim) {
    return error(Errc::stale_writer,
                 "cannot write the log on {} with epoch {}: a writer with epoch {} has taken it "
                 "over; stop, or take over with a higher epoch",
                 source.name(), epoch, claim);
}

// The flush also settles whatever the last writer stored without flushing. Otherwise a power cut
// could bring back a commit word whose slot or records have since been reused.
void Replica::swap_word(Word word, std::uint64_t expected, std::uint64_t epoch) {
    if (!store_->claim(word, expected)) {
        throw stale_writer(*store_, epoch, read_header(*store_).claim);
    }
    store_->flush({0, header_size});
}

void Replica::claim(std::uint64_t epoch, std::uint64_t id) {
    if (header_.magic == 0) {
        // From here on the region is no longer all zeros, yet must not pass for foreign.
        swap_word({magic_offset, creating_magic}, 0, epoch);
    }
    swap_word({claim_offset, epoch}, header_.claim, epoch);
    header_ = read_header(*store_);
    if (header_.is_blank()) {
        create(id);
    }
}

void Replica::create(std::uint64_t id) {
    header_.id = id;
    header_.magic = log_magic;
    post_state({});
    store_->post_commit(identity_offset, bytes_of(encode_identity(header_)),
                        {magic_offset, log_magic});
    store_->wait();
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
    store_->post_commit(slot_offsets.at(header_.slot), bytes_of(encode_slot(state)),
                        encode_commit(header_));
}

} // namespace rflush::detail
