// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "cursor.hpp"

#include "../common/fail.hpp"

#include <utility>

namespace rflush {

using detail::LogHeader;
using detail::Place;
using detail::RecordHeader;

struct LogReader::Impl {
    /// The newest record that a visitor got. While that record is in the log, so are all before it.
    struct Shown {
        std::uint64_t log_id;
        std::uint64_t position;
        RecordHeader header;
    };

    std::unique_ptr<detail::Source> source;
    /// Where the last read stopped, so that following a log costs only what is new.
    std::optional<Place> resume{};
    LogHeader resume_header{};
    std::optional<Shown> shown{};
    bool shown_is_lost = false;

    [[nodiscard]] LogHeader header() const { return detail::read_log_header(*source); }

    [[nodiscard]] bool has_lost(const Shown& record, const LogHeader& now) const {
        const detail::State& state = now.state;
        const Place after{record.position + detail::record_size(record.header.length),
                          record.header.sequence + 1};
        if (now.id != record.log_id) {
            return true;
        }
        const bool trimmed = state.head.sequence >= after.sequence;
        if (!trimmed && state.tail < after.position) {
            // Its own writer may take a record back after a failure, but only to store it again.
            return now.claim != record.header.epoch;
        }
        std::array<std::byte, sizeof(RecordHeader)> bytes{};
        detail::read_ring(*source, now.capacity, record.position, bytes);
        const bool same = std::ranges::equal(bytes, detail::bytes_of(record.header));
        if (!trimmed) {
            return !same || state.head.position > record.position;
        }
        // A trimmed record leaves two traces: the place after it, and its bytes until reuse.
        const auto found = detail::load<RecordHeader>(bytes);
        return (state.head.sequence == after.sequence && state.head != after) ||
               (found.sequence == record.header.sequence && found.epoch > record.header.epoch &&
                found.epoch <= state.epoch && state.tail <= record.position + now.capacity);
    }

    /// Throws if what was shown is gone. False if the log moved meanwhile.
    bool check_shown(const LogHeader& seen, Sequence from) {
        if (!shown) {
            return true;
        }
        const Sequence sequence = shown->header.sequence;
        if (shown_is_lost && from == seen.state.head.sequence && from <= sequence) {
            shown.reset(); // the caller has been told, and starts over
            shown_is_lost = false;
            return true;
        }
        if (!shown_is_lost && !has_lost(*shown, seen)) {
            return true;
        }
        if (!shown_is_lost && !only_grew(seen, header())) {
            return false;
        }
        shown_is_lost = true;
        detail::fail(Errc::diverged,
                     "cannot read on from {}: record {} was read earlier, and another writer has "
                     "since replaced or discarded it; forget what was read, and start over with "
                     "a new reader",
                     source->name(), sequence);
    }

    /// Nothing if a writer has reused the space since `seen`, or may have.
    std::optional<Record> next(detail::Cursor& cursor, const LogHeader& seen, bool resumed) const {
        const std::uint64_t reads = cursor.reads();
        std::optional<Record> record;
        try {
            record = cursor.next();
        } catch (const Error& problem) {
            if (problem.code() != Errc::damaged || (!resumed && only_grew(seen, header()))) {
                throw;
            }
            return std::nullopt;
        }
        // Another writer's records can lie in the same places, and pass every check of their own.
        return cursor.reads() == reads || same_history(seen, header()) ? record : std::nullopt;
    }

    /// False if it must be tried again, from `from` as it then stands.
    bool try_read(Sequence& from, const RecordVisitor& visit) {
        const LogHeader seen = header();
        const detail::State& state = seen.state;
        if (!check_shown(seen, from)) {
            return false;
        }
        detail::check_sequence("read from", from, state.head.sequence, from);
        const Place last = std::exchange(resume, std::nullopt).value_or(state.head);
        const bool resumed = last.sequence <= from && last.position > state.head.position &&
                             same_history(resume_header, seen);
        detail::Cursor cursor(*source, seen.capacity, resumed ? last : state.head, state.tail);
        for (bool more = true; more && !cursor.at_end();) {
            const std::uint64_t position = cursor.place().position;
            const auto record = next(cursor, seen, resumed);
            if (!record) {
                return false;
            }
            if (record->sequence == from) {
                if (!shown || shown->header.sequence < from) {
                    shown = {seen.id, position, cursor.last_header()};
                }
                ++from;
                more = visit(*record);
            }
        }
        detail::check_sequence("read from", from, state.head.sequence, cursor.place().sequence - 1);
        resume = cursor.place();
        resume_header = seen;
        return true;
    }
};

LogReader::LogReader(const Endpoint& replica, const ConnectOptions& options)
    : impl_(std::make_unique<Impl>(detail::open_source(replica, options, {}))) {}

LogReader::LogReader(Bytes region)
    : impl_(std::make_unique<Impl>(std::make_unique<detail::LocalSource>(region))) {}

LogReader::LogReader(LogReader&&) noexcept = default;
LogReader& LogReader::operator=(LogReader&&) noexcept = default;
LogReader::~LogReader() = default;

Sequence LogReader::first() {
    return impl_->header().state.head.sequence;
}

void LogReader::read(Sequence from, const RecordVisitor& visit) {
    while (!impl_->try_read(from, visit)) {
    }
}

} // namespace rflush
