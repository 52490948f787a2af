// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "format.hpp"

#include "../common/fail.hpp"

#include <isa-l/crc.h>

namespace rflush::detail {
namespace {

constexpr unsigned int slot_bit = 47;
constexpr unsigned int check_shift = 48;
constexpr std::uint64_t used_mask = (std::uint64_t{1} << slot_bit) - 1;

bool is_zero(Source& source) {
    std::vector<std::byte> start(std::min(source.size(), blank_size));
    source.read(0, start);
    return start[0] == std::byte{} && std::memcmp(start.data(), &start[1], start.size() - 1) == 0;
}

/// The name of the part that is wrong, or nothing.
std::optional<std::string_view> decode(const Source& source, Bytes bytes, LogHeader& header) {
    const auto identity = load<Identity>(bytes.subspan(identity_offset));
    if (identity.version > log_version) {
        fail(Errc::newer_version,
             "cannot use the log on {}: its format is version {}, and this library knows {}; "
             "upgrade rflush",
             source.name(), identity.version.get(), log_version);
    }
    header.id = identity.id;
    header.capacity = identity.capacity;
    if (!std::ranges::equal(bytes_of(identity), bytes_of(encode_identity(header)))) {
        return "its identity";
    }
    if (header.capacity > source.size() - ring_offset) {
        fail(Errc::out_of_range,
             "cannot use the log on {}: it was made in {} bytes, and the region has {}; offer all "
             "of them",
             source.name(), header.capacity + ring_offset, source.size());
    }
    const std::uint64_t word = load<Le64>(bytes.subspan(commit_offset));
    const std::uint64_t used = word & used_mask;
    header.slot = (word >> slot_bit) & 1;
    const auto slot = load<Slot>(bytes.subspan(slot_offsets.at(header.slot)));
    header.state = {
        slot.epoch, {slot.head_position, slot.head_sequence}, slot.head_position + used};
    if (slot.checksum != encode_slot(header.state).checksum) {
        return "its state";
    }
    if (word != encode_commit(header).value || used > header.capacity || header.capacity == 0) {
        return "its commit word";
    }
    if (header.claim < header.state.epoch) {
        return "its epoch";
    }
    return std::nullopt;
}

} // namespace

std::uint32_t crc32c(Bytes bytes, std::uint32_t earlier) noexcept {
    // NOLINTNEXTLINE(*-const-cast): ISA-L only reads it
    void* data = const_cast<std::byte*>(bytes.data());
    return ~crc32_iscsi(static_cast<unsigned char*>(data), static_cast<int>(bytes.size()),
                        ~earlier);
}

void throw_damaged(const Source& source, std::string_view what) {
    fail(Errc::damaged,
         "cannot use the log on {}: {} is damaged; go on with the other replicas, then erase this "
         "one and add it again",
         source.name(), what);
}

LogHeader read_header(Source& source) {
    if (source.size() < 2 * ring_offset) {
        fail(Errc::out_of_range, "cannot keep a log on {}: it has {} bytes; offer at least {}",
             source.name(), source.size(), 2 * ring_offset);
    }
    // A read can overlap a writer's update, so only what reads the same twice counts as wrong.
    std::optional<std::array<std::byte, header_size>> before;
    for (std::array<std::byte, header_size> bytes{};; before = bytes) {
        source.read(0, bytes);
        LogHeader header;
        header.magic = load<Le64>(bytes);
        header.claim = load<Le64>(std::span(bytes).subspan(claim_offset));
        if (header.magic == log_magic) {
            const auto wrong = decode(source, bytes, header);
            if (!wrong) {
                return header;
            }
            if (bytes == before) {
                throw_damaged(source, *wrong);
            }
        } else if (header.magic == creating_magic || (header.magic == 0 && is_zero(source))) {
            header.capacity = std::min(source.size() - ring_offset, used_mask) & ~std::uint64_t{7};
            return header;
        } else if (bytes == before) {
            fail(Errc::foreign_region,
                 "cannot use {} for a log: it holds something else; if that can go, run "
                 "'rdma_flush_client erase --force' on it",
                 source.name());
        }
    }
}

LogHeader read_log_header(Source& source) {
    const LogHeader header = read_header(source);
    if (header.is_blank()) {
        fail(Errc::foreign_region,
             "cannot read a log on {}: the region is blank; append to it first, together with any "
             "other replicas",
             source.name());
    }
    return header;
}

// A writer that is catching a replica up has not yet put its epoch in the state. It shows by its
// claim, and by a tail that goes back or a head that jumps.
bool same_history(const LogHeader& before, const LogHeader& after) noexcept {
    return after.id == before.id && after.state.epoch == before.state.epoch &&
           after.state.tail >= before.state.tail &&
           (after.state.head == before.state.head || after.claim == after.state.epoch);
}

bool only_grew(const LogHeader& before, const LogHeader& after) noexcept {
    return same_history(before, after) && after.state.head == before.state.head;
}

Identity encode_identity(const LogHeader& header) noexcept {
    Identity identity{
        .version = log_version, .checksum = 0, .id = header.id, .capacity = header.capacity};
    identity.checksum = crc32c(bytes_of(identity).subspan(offsetof(Identity, id)));
    return identity;
}

Slot encode_slot(const State& state) noexcept {
    Slot slot{state.epoch, state.head.position, state.head.sequence, 0};
    slot.checksum = crc32c(bytes_of(slot).first(offsetof(Slot, checksum)));
    return slot;
}

// The check covers the slot too, so a word never passes with another generation of its slot.
Word encode_commit(const LogHeader& header) noexcept {
    const State& state = header.state;
    const Le64 fields = (state.tail - state.head.position) | std::uint64_t{header.slot} << slot_bit;
    const std::uint64_t check = crc32c(bytes_of(fields), encode_slot(state).checksum);
    return {commit_offset, fields | check << check_shift};
}

void encode_record(const Record& record, std::vector<std::byte>& out) {
    const std::size_t start = out.size();
    out.resize(start + record_size(record.data.size()));
    const MutableBytes bytes = std::span(out).subspan(start);
    const RecordHeader header{0, static_cast<std::uint32_t>(record.data.size()), record.sequence,
                              record.epoch};
    std::ranges::copy(record.data, std::ranges::copy(bytes_of(header), bytes.begin()).out);
    const Le32 checksum = crc32c(bytes.subspan(sizeof(checksum)));
    std::ranges::copy(bytes_of(checksum), bytes.begin());
}

std::uint64_t space_for(std::span<const Bytes> records) {
    std::uint64_t size = 0;
    for (const Bytes record : records) {
        if (record.size() > record_limit) {
            fail(Errc::out_of_range,
                 "cannot append a record of {} bytes: the limit is {}; split it", record.size(),
                 record_limit);
        }
        size += record_size(record.size());
    }
    return size;
}

bool is_intact(Bytes record) noexcept {
    return load<Le32>(record) == crc32c(record.subspan(sizeof(Le32)));
}

std::array<Range, 2> ring_ranges(std::uint64_t capacity, std::uint64_t position,
                                 std::uint64_t length) noexcept {
    const std::uint64_t start = position % capacity;
    const std::uint64_t first = std::min(length, capacity - start);
    return {Range{ring_offset + start, first}, Range{ring_offset, length - first}};
}

void read_ring(Source& source, std::uint64_t capacity, std::uint64_t position, MutableBytes data) {
    for (const Range range : ring_ranges(capacity, position, data.size())) {
        if (range.length != 0) {
            source.read(range.offset, data.first(range.length));
            data = data.subspan(range.length);
        }
    }
}

} // namespace rflush::detail
