// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "cursor.hpp"

#include "../fail.hpp"

#include <utility>

namespace rflush {

using detail::LogHeader;

struct LogReader::Impl {
    std::unique_ptr<detail::Source> source;
    /// Where the last read stopped, so that following a log costs only what is new.
    std::optional<detail::Place> resume{};
    std::uint64_t resume_epoch = 0; ///< another writer may have replaced what was read

    [[nodiscard]] LogHeader header() const {
        const LogHeader header = detail::read_header(*source);
        if (header.is_blank()) {
            detail::fail(Errc::foreign_region,
                         "cannot read a log on {}: the region is blank; append to it first",
                         source->name());
        }
        return header;
    }

    /// Nothing if the damage may be only a writer's reuse of the space since `seen`.
    std::optional<Record> next(detail::Cursor& cursor, const LogHeader& seen, bool resumed) const {
        try {
            return cursor.next();
        } catch (const Error& problem) {
            if (problem.code() != Errc::damaged) {
                throw;
            }
            const LogHeader now = header();
            if (!resumed && now.claim == seen.claim && now.state.epoch == seen.state.epoch &&
                now.state.head == seen.state.head && now.state.tail >= seen.state.tail) {
                throw;
            }
            return std::nullopt;
        }
    }

    /// False if it must be tried again, from `from` as it then stands.
    bool try_read(Sequence& from, const RecordVisitor& visit) {
        const LogHeader seen = header();
        const detail::State& state = seen.state;
        detail::check_sequence("read from", from, state.head.sequence, from);
        const detail::Place last = std::exchange(resume, std::nullopt).value_or(state.head);
        const bool resumed = last.sequence <= from && last.position > state.head.position &&
                             last.position <= state.tail && seen.claim == resume_epoch;
        detail::Cursor cursor(*source, seen.capacity, resumed ? last : state.head, state.tail);
        for (bool more = true; more && !cursor.at_end();) {
            const auto record = next(cursor, seen, resumed);
            if (!record) {
                return false;
            }
            if (record->sequence == from) {
                ++from;
                more = visit(*record);
            }
        }
        detail::check_sequence("read from", from, state.head.sequence, cursor.place().sequence - 1);
        resume = cursor.place();
        resume_epoch = state.epoch;
        return true;
    }
};

LogReader::LogReader(const Endpoint& replica, const ConnectOptions& options)
    : impl_(std::make_unique<Impl>(std::make_unique<detail::RemoteStore>(replica, options))) {}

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
