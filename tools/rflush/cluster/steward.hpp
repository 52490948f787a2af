// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "feed.hpp"

namespace rflush::detail {

/// Deals with the coordinator for a writer. It records each change of the in-sync set, carries out
/// what operators ask for, and starts the feeds. When the term ends, it frees the lease, and gives
/// the feeds a moment to announce the last records.
class Steward {
public:
    Steward(Term& term, Victory& victory);

private:
    void run(const std::stop_token& stop);
    void consult(const std::stop_token& stop);
    void start_trim(Sequence first);
    void update_feeds();
    void keep_time(const std::stop_token& stop);
    void wind_down();

    Term& term_;
    std::unique_ptr<Lease> lease_;
    milliseconds tick_;
    std::map<std::string, bool> claimed_; ///< by name; it outlasts a move away and back
    std::list<Feed> feeds_;
    std::atomic<bool> is_trimming_ = false;
    std::optional<Task> trim_;
    std::optional<Task> clock_;
    std::optional<Task> task_;
};

} // namespace rflush::detail
