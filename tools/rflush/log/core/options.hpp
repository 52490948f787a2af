// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "messages.hpp"

namespace rflush::detail {

struct EngineOptions {
    enum class Purpose : std::uint8_t {
        write,
        adopt,           ///< take the log from whichever coordinator has had it
        adopt_partially, ///< likewise, although members of its last set are missing
        compare,         ///< check all records as a takeover would, and change nothing
    };

    Purpose purpose = Purpose::write;
    std::vector<Endpoint> replicas{};
    /// With a name, a coordinator hands out the epoch and records the set, and replicas leave and
    /// rejoin by themselves. Without one, all of that is the caller's part.
    std::optional<std::string> log_name{};
    std::uint64_t seed = 0; ///< of the identities that it draws

    /// As in LogOptions and LogIntent.
    std::uint64_t epoch = 0;
    std::optional<Sequence> will_trim{};
    std::uint64_t will_append = 0;

    /// As in ConnectOptions and ClusterOptions.
    milliseconds timeout{30'000};
    milliseconds replica_timeout = timeout;
    milliseconds lease{3000};
    std::size_t min_replicas = 0;
    std::uint64_t scrub_rate = 0;
    unsigned int failed_takeovers = 0; ///< just before this one

    // The simulator makes these small, so that a small log reaches every path.
    std::size_t piece_size = largest_operation;
    /// So many acknowledged bytes stay in memory, from which a replica closes in on a moving end.
    std::uint64_t retained = 0;
    milliseconds scrub_pause = std::chrono::minutes(10); ///< between two passes

    [[nodiscard]] bool is_coordinated() const noexcept { return log_name.has_value(); }
    [[nodiscard]] bool adopts() const noexcept {
        return purpose == Purpose::adopt || purpose == Purpose::adopt_partially;
    }
    /// min_replicas, for a list of that length.
    [[nodiscard]] std::size_t fewest(std::size_t listed) const noexcept {
        return min_replicas != 0 ? min_replicas : listed / 2 + 1;
    }
};

/// How long to wait for a replica where others could be tried instead. After `failures`, it is
/// sometimes longer, in case the server is merely slow.
inline milliseconds attempt_timeout(milliseconds timeout, milliseconds replica_timeout,
                                    unsigned int failures) noexcept {
    const milliseconds usual = std::max(4 * std::min(timeout, replica_timeout), milliseconds(2000));
    return std::min(timeout, usual * (1 << failures % 4));
}

/// Whether trying again may help without anybody's doing.
bool is_transient(const Error& problem) noexcept;

/// Throws unless the list has at least one replica, not too many, and none twice.
void check_list(const std::vector<Endpoint>& replicas);
/// What tells replicas apart: the identity that is stored in one, or while it is blank its server's
/// RegionInfo::instance. 0 stands for unknown.
struct Marks {
    std::uint64_t id;
    std::uint64_t instance;

    [[nodiscard]] bool match(const Marks& other) const noexcept {
        return (id != 0 && id == other.id) || (instance != 0 && instance == other.instance);
    }
};
Error same_replica(const Endpoint& one, const Endpoint& other);

bool contains(const std::vector<Endpoint>& list, const Endpoint& replica);
/// The first list, and then what only the second has.
std::vector<Endpoint> united(std::vector<Endpoint> one, const std::vector<Endpoint>& other);
std::string names_of(const std::vector<Endpoint>& replicas);

} // namespace rflush::detail
