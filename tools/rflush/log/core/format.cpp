// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "format.hpp"

#include "../../common/fail.hpp"

#include <isa-l/crc.h>

namespace rflush::detail {
namespace {

constexpr unsigned int slot_bit = 47;
constexpr unsigned int check_shift = 48;
constexpr std::uint64_t used_mask = (std::uint64_t{1} << slot_bit) - 1;

void decode_identity(Bytes bytes, std::uint64_t size, std::string_view name, LogHeader& header) {
    const auto identity = load<Identity>(bytes.subspan(identity_offset));
    if (identity.version > log_version) {
        fail(Errc::newer_version,
             "cannot use the log on {}: its format is version {}, and this library knows {}; "
             "upgrade rflush",
             name, identity.version.get(), log_version);
    }
    header.version = identity.version;
    header.id = identity.log_id;
    header.capacity = identity.capacity;
    header.replica_id = header.version > 1 ? identity.replica_id.get() : 0;
    if (header.version == 0 || identity.checksum != encode_identity(header).checksum) {
        throw damage_in(name, "its identity");
    }
    if (header.capacity > size - ring_offset) {
        fail(Errc::out_of_range,
             "cannot use the log on {}: it was made in {} bytes, and the region has {}; offer all "
             "of them",
             name, header.capacity + ring_offset, size);
    }
}

void decode_state(Bytes bytes, std::string_view name, LogHeader& header) {
    const std::uint64_t word = load<Le64>(bytes.subspan(commit_offset));
    const std::uint64_t used = word & used_mask;
    header.slot = (word >> slot_bit) & 1;
    const auto slot = load<Slot>(bytes.subspan(slot_offsets.at(header.slot)));
    header.state = {
        slot.epoch, {slot.head_position, slot.head_sequence}, slot.head_position + used};
    if (slot.checksum != encode_slot(header.state).checksum) {
        throw damage_in(name, "its state");
    }
    if (word != encode_commit(header).value || used > header.capacity || header.capacity == 0) {
        throw damage_in(name, "its commit word");
    }
    if (header.claim < header.state.epoch) {
        throw damage_in(name, "its epoch");
    }
}

} // namespace

std::uint32_t crc32c(Bytes bytes, std::uint32_t earlier) noexcept {
    // NOLINTNEXTLINE(*-const-cast): ISA-L only reads it
    void* data = const_cast<std::byte*>(bytes.data());
    return ~crc32_iscsi(static_cast<unsigned char*>(data), static_cast<int>(bytes.size()),
                        ~earlier);
}

bool is_all_zero(Bytes bytes) noexcept {
    return bytes.empty() || (bytes[0] == std::byte{} &&
                             std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

Error damage_in(std::string_view name, std::string_view part) {
    return error(Errc::damaged,
                 "cannot use the log on {}: {} is damaged; go on with the other replicas, then "
                 "erase this one and add it again",
                 name, part);
}

Error damaged_record(std::string_view name, Sequence sequence) {
    return error(Errc::damaged,
                 "cannot read the log on {}: record {} is damaged; a writer that also has an "
                 "intact copy repairs it, and if there is none, go on without this replica",
                 name, sequence);
}

Error not_a_log(std::string_view name) {
    return error(Errc::foreign_region,
                 "cannot use {} for a log: it holds something else; if that can go, run "
                 "'rdma_flush_client erase --force' on it",
                 name);
}

Error blank_region(std::string_view name) {
    return error(Errc::foreign_region,
                 "cannot read a log on {}: the region is blank; append to it first, together with "
                 "any other replicas",
                 name);
}

void check_log_id(const LogHeader& header, std::uint64_t id, std::string_view name) {
    if (!header.is_blank() && header.id != id) {
        fail(Errc::foreign_region,
             "cannot use {} as a replica: it holds another log; if that can go, run "
             "'rdma_flush_client erase --force' on it",
             name);
    }
}

void check_region_size(std::uint64_t size, std::string_view name) {
    if (size < 2 * ring_offset) {
        fail(Errc::out_of_range, "cannot keep a log on {}: it has {} bytes; offer at least {}",
             name, size, 2 * ring_offset);
    }
}

LogHeader decode_header(Bytes bytes, std::uint64_t size, std::string_view name) {
    LogHeader header;
    header.magic = load<Le64>(bytes);
    header.claim = load<Le64>(bytes.subspan(claim_offset));
    if (header.magic == log_magic) {
        decode_identity(bytes, size, name, header);
        decode_state(bytes, name, header);
    } else if (header.magic == creating_magic || header.magic == 0) {
        header.capacity = std::min(size - ring_offset, used_mask) & ~std::uint64_t{7};
    } else {
        throw not_a_log(name);
    }
    return header;
}

// A writer that is catching a replica up has not yet put its epoch into the state. Its work shows
// as a tail that goes back, or as a head that moves while the claim is above the state's epoch.
bool same_history(const LogHeader& before, const LogHeader& after) noexcept {
    return after.id == before.id && after.state.epoch == before.state.epoch &&
           after.state.tail >= before.state.tail &&
           (after.state.head == before.state.head || after.claim == after.state.epoch);
}

bool only_grew(const LogHeader& before, const LogHeader& after) noexcept {
    return same_history(before, after) && after.state.head == before.state.head;
}

Identity encode_identity(const LogHeader& header) noexcept {
    Identity identity{header.version, 0, header.id, header.capacity, header.replica_id};
    const std::size_t end = header.version > 1 ? sizeof(identity) : offsetof(Identity, replica_id);
    identity.checksum = crc32c(bytes_of(identity).first(end).subspan(offsetof(Identity, log_id)));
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
    const std::array<Le64, 4> covered{state.epoch, state.head.position, state.head.sequence,
                                      fields};
    const std::uint64_t check = crc32c(bytes_of(covered));
    return {commit_offset, fields | check << check_shift};
}

void encode_records(std::span<const Bytes> records, Sequence first, std::uint64_t epoch,
                    MutableBytes room) noexcept {
    for (const Bytes data : records) {
        const MutableBytes record = room.first(record_size(data.size()));
        std::memset(record.last(8).data(), 0, 8); // the padding
        const RecordHeader header{0, static_cast<std::uint32_t>(data.size()), first++, epoch};
        std::memcpy(record.data(), &header, sizeof(header));
        std::ranges::copy(data, record.data() + sizeof(header));
        const Le32 checksum = crc32c(record.subspan(sizeof(checksum)));
        std::memcpy(record.data(), &checksum, sizeof(checksum));
        room = room.subspan(record.size());
    }
}

Record decode_record(Bytes records) noexcept {
    const auto header = load<RecordHeader>(records);
    return {header.sequence, header.epoch, records.subspan(sizeof(header), header.length)};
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

std::optional<std::uint64_t> checked_size(Bytes bytes, Place place, std::uint64_t tail) noexcept {
    const auto header = load<RecordHeader>(bytes);
    const bool has_header = bytes.size() >= sizeof(header);
    const std::uint64_t size = has_header ? record_size(header.length) : sizeof(header);
    const bool is_damaged =
        size > tail - place.position ||
        (has_header && (header.sequence != place.sequence || header.length > record_limit)) ||
        (bytes.size() >= size &&
         header.checksum != crc32c(bytes.first(size).subspan(sizeof(header.checksum))));
    return is_damaged ? std::nullopt : std::optional(size);
}

std::array<Range, 2> ring_ranges(std::uint64_t capacity, std::uint64_t position,
                                 std::uint64_t length) noexcept {
    const std::uint64_t start = position % capacity;
    const std::uint64_t first = std::min(length, capacity - start);
    return {Range{ring_offset + start, first}, Range{ring_offset, length - first}};
}

void check_sequence(std::string_view action, Sequence from, Sequence first, Sequence last) {
    if (from < first) {
        fail(Errc::out_of_range, "cannot {} record {}: the log starts at record {}", action, from,
             first);
    }
    if (from - 1 > last) {
        fail(Errc::out_of_range, "cannot {} record {}: the log ends at record {}", action, from,
             last);
    }
}

Trimmed::Trimmed(Sequence wanted, Place head)
    : Error(error(Errc::out_of_range, "cannot read from record {}: the log starts at record {}",
                  wanted, head.sequence)),
      head(head) {}

} // namespace rflush::detail
