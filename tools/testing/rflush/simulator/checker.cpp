// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "checker.hpp"

#include <fmt/core.h>

namespace simulator {

RecordId Checker::offer(detail::Place place, Bytes encoded) {
    by_position_.emplace(place.position, offered_.size());
    offered_.push_back({place, {encoded.begin(), encoded.end()}});
    return offered_.size() - 1;
}

Contents Checker::read(const model::Image& image) const {
    constexpr std::size_t most_flips = 4;
    Contents contents{detail::decode_snapshot(image, image.size(), "a region"), {}};
    const detail::LogHeader& header = contents.snapshot.header;
    for (detail::Place place = header.state.head; place.position < header.state.tail;
         ++place.sequence) {
        const auto differences = [&](const Offered& record) {
            std::size_t count = 0;
            std::size_t at = place.position % header.capacity;
            for (const std::byte expected : record.bytes) {
                count += image[detail::ring_offset + at] != expected ? 1 : 0;
                at = at + 1 == header.capacity ? 0 : at + 1;
            }
            return count;
        };
        auto [entry, end] = by_position_.equal_range(place.position);
        std::size_t flips = 0;
        while (entry != end && (offered_[entry->second].place != place ||
                                (flips = differences(offered_[entry->second])) > most_flips)) {
            ++entry;
        }
        if (entry == end) {
            throw Violation(
                fmt::format("a region has a record {} that nobody wrote", place.sequence));
        }
        if (flips != 0) {
            contents.damaged.push_back(place.sequence);
        }
        contents.records[place.sequence] = entry->second;
        place.position += offered_[entry->second].bytes.size();
    }
    return contents;
}

void Checker::excuse_fork(const std::string& what) {
    if (!allows_old_etcd && !allows_old_copies) {
        throw Violation(what);
    }
    has_forked_ = true;
}

void Checker::check_takeover(const History& history, Sequence first,
                             const std::set<std::string>& seen, std::size_t known) {
    const bool had_forked = has_forked_;
    for (const auto& [sequence, record] : acknowledged_) {
        const auto found = history.find(sequence);
        if (had_forked || (sequence < first ? trimmed_.contains(record)
                                            : found != history.end() && found->second == record)) {
            continue;
        }
        const std::string what =
            fmt::format("a takeover lost the acknowledged record {}", sequence);
        for (const std::string& name : seen) {
            const auto promise = promises_[name].find(record);
            if (promise != promises_[name].end() && promise->second.is_defensible &&
                promise->second.since < known) {
                throw Violation(fmt::format("{}, although {} could tell", what, name));
            }
        }
        excuse_fork(what);
    }
}

void Checker::acknowledge(Sequence sequence, RecordId record,
                          const std::set<std::string>& regions) {
    if (acknowledged_.emplace(sequence, record).first->second != record) {
        excuse_fork(fmt::format("two records were acknowledged as number {}", sequence));
    }
    for (const std::string& name : regions) {
        promises_[name].emplace(record, Promise{!allows_old_copies, order_.size()});
    }
    order_.push_back(record);
}

void Checker::check_region(const std::string& name, const model::Image& durable) {
    const Contents contents = read(durable);
    const Sequence covered =
        contents.snapshot.commit_index.value_or(detail::CommitIndex{}).end.sequence;
    auto& promises = promises_[name];
    for (auto entry = promises.begin(); entry != promises.end();) {
        auto& [record, promise] = *entry;
        const Sequence sequence = offered_[record].place.sequence;
        const auto found = contents.records.find(sequence);
        if (found != contents.records.end() && found->second == record) {
            promise = !promise.is_defensible && sequence < covered ? Promise{true, order_.size()}
                                                                   : promise;
            ++entry;
            continue;
        }
        const bool is_trimmed =
            trimmed_.contains(record) && sequence < contents.snapshot.header.state.head.sequence;
        if (promise.is_defensible && !is_trimmed) {
            throw Violation(
                fmt::format("the acknowledged record {} was discarded from {}", sequence, name));
        }
        entry = promises.erase(entry);
    }
}

} // namespace simulator
