// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "updates.hpp"

#include "model.hpp"

#include <programs/common/program.hpp>

#include <fmt/core.h>

#include <array>
#include <map>
#include <numeric>

namespace rflush::powercut {
namespace {

template <class Words>
std::vector<Update> gather(const Listing& listing, Words words_of) {
    std::vector<Update> updates;
    // Several QPs' pieces may alternate.
    std::map<std::uint32_t, std::size_t> latest;
    for (const Piece& piece : listing.pieces) {
        for_each_word(words_of(piece), [&](unsigned int word) {
            Range range = piece.bytes_in(word);
            range.offset += piece.is.address - piece.region.address;
            const auto [entry, is_new] = latest.try_emplace(piece.is.qpn, 0);
            Update* last = is_new ? nullptr : &updates[entry->second];
            if (last != nullptr && last->region.serial == piece.region.serial &&
                last->first.message == piece.is.message &&
                last->first.operation == piece.is.operation &&
                last->range.offset + last->range.length == range.offset) {
                last->range.length += range.length;
                last->flush = piece.is.flush.miss > last->flush.miss ? piece.is.flush : last->flush;
            } else {
                entry->second = updates.size();
                updates.push_back({piece.region, piece.is, piece.is.flush, range});
            }
        });
    }
    return updates;
}

std::uint64_t number_of(std::uint32_t connection) {
    return connection & 0xffffff;
}

std::string near_miss(const Update& update) {
    const rxe_watched_flush& flush = update.flush;
    switch (flush.miss) {
    case RXE_MISS_GLOBAL:
        return fmt::format("the FLUSH on QP {} was global only", number_of(flush.qpn));
    case RXE_MISS_QP:
        return fmt::format("the FLUSH was on another QP, {}", number_of(flush.qpn));
    case RXE_MISS_RANGE:
        return fmt::format("the next FLUSH was of another range, {} bytes at offset {}",
                           flush.length, flush.address - update.region.address);
    default:
        return update.first.qpn == 0 ? "nothing persisted it" : "no FLUSH followed";
    }
}

void print_one(const Update& update, const std::string& event) {
    constexpr std::array misses{"none", "another range", "another QP", "global only"};
    const rxe_watched_region& region = update.region;
    const std::string operation(name_of(update.first.operation));
    std::vector<program::Field> fields{{"event", event},
                                       {"file", std::string(region.file)},
                                       {"rkey", std::uint64_t{region.key}},
                                       {"pid", static_cast<std::uint64_t>(region.owner)},
                                       {"gone", region.gone != 0},
                                       {"offset", update.range.offset},
                                       {"length", update.range.length},
                                       {"operation", operation},
                                       {"qp", number_of(update.first.qpn)},
                                       {"near_miss", std::string(misses.at(update.flush.miss))}};
    if (update.flush.miss != RXE_MISS_NONE) {
        fields.insert(fields.end(),
                      {{"flush_qp", number_of(update.flush.qpn)},
                       {"flush_offset", std::uint64_t{update.flush.address - region.address}},
                       {"flush_length", std::uint64_t{update.flush.length}}});
    }
    program::report(
        fmt::format("{}: {} bytes at offset {} of {} (rkey {:#x}, {}), by {}{}; {}", event,
                    update.range.length, update.range.offset, region.file, region.key,
                    region.gone != 0 ? "since deregistered" : fmt::format("pid {}", region.owner),
                    operation,
                    update.first.qpn != 0 ? fmt::format(" on QP {}", number_of(update.first.qpn))
                                          : "",
                    near_miss(update)),
        fields);
}

} // namespace

std::vector<Update> updates_at_risk(const Listing& listing) {
    return gather(listing, [](const Piece& piece) { return piece.is.at_risk; });
}

std::vector<Update> updates_lost(const Listing& listing) {
    return gather(listing, [](const Piece& piece) { return piece.lost; });
}

std::vector<Update> updates_unreachable(const Listing& listing) {
    return gather(listing,
                  [](const Piece& piece) { return piece.region.gone != 0 ? piece.is.at_risk : 0; });
}

std::uint64_t bytes_in(const std::vector<Update>& updates) {
    return std::transform_reduce(updates.begin(), updates.end(), std::uint64_t{0}, std::plus(),
                                 [](const Update& update) { return update.range.length; });
}

void print(const std::vector<Update>& updates, const std::string& event, std::size_t most) {
    const std::size_t shown =
        program::wants_json() ? updates.size() : std::min(most, updates.size());
    for (const Update& update : std::span(updates).first(shown)) {
        print_one(update, event);
    }
    if (shown < updates.size()) {
        program::report(
            fmt::format("{}: and {} more, which --json lists", event, updates.size() - shown), {});
    }
}

void print_evictions(const rxe_watch_command& status) {
    if (status.evicted != 0) {
        program::report(
            fmt::format("{} older bytes count as written back: the log was full ('watch --limit' "
                        "raises its {} bytes), or one spot had too many updates",
                        status.evicted, status.limit),
            {{"event", "evicted"},
             {"bytes", std::uint64_t{status.evicted}},
             {"limit", std::uint64_t{status.limit}}});
    }
}

std::string_view name_of(std::uint32_t operation) {
    constexpr std::array<std::string_view, RXE_WATCHED_OWNER_PERSIST + 1> names{
        "nothing", "WRITE", "SEND",          "atomic",         "ATOMIC WRITE",
        "READ",    "FLUSH", "owner's store", "owner's persist"};
    return names.at(operation);
}

} // namespace rflush::powercut
