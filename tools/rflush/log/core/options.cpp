// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "options.hpp"

#include "../../common/fail.hpp"
#include "lineage.hpp"

namespace rflush::detail {

bool is_transient(const Error& problem) noexcept {
    constexpr std::array causes{Errc::bad_address,    Errc::refused,     Errc::timed_out,
                                Errc::peer_lost,      Errc::no_device,   Errc::remote_failure,
                                Errc::no_coordinator, Errc::stale_writer};
    return std::ranges::any_of(causes, [&](Errc cause) { return problem.code() == cause; });
}

// During a move, the set can have the old replicas as well as the new.
void check_list(const std::vector<Endpoint>& replicas) {
    if (replicas.empty() || replicas.size() > most_replicas / 2) {
        fail(invalid_argument(), "cannot keep a log on {} replicas: it takes 1 to {}",
             replicas.size(), most_replicas / 2);
    }
    for (const Endpoint& endpoint : replicas) {
        if (std::ranges::count(replicas, endpoint) > 1) {
            fail(invalid_argument(), "cannot open the log: {} is listed twice",
                 to_string(endpoint));
        }
    }
}

Error same_replica(const Endpoint& one, const Endpoint& other) {
    return error(invalid_argument(),
                 "cannot use {} as a replica: it is {} under another name, or a copy of it; list "
                 "only one of them, or erase the copy",
                 to_string(one), to_string(other));
}

bool contains(const std::vector<Endpoint>& list, const Endpoint& replica) {
    return std::ranges::find(list, replica) != list.end();
}

std::vector<Endpoint> united(std::vector<Endpoint> one, const std::vector<Endpoint>& other) {
    for (const Endpoint& replica : other) {
        if (!contains(one, replica)) {
            one.push_back(replica);
        }
    }
    return one;
}

std::string names_of(const std::vector<Endpoint>& replicas) {
    std::string names;
    for (const Endpoint& replica : replicas) {
        names += (names.empty() ? "" : ", ") + to_string(replica);
    }
    return names;
}

} // namespace rflush::detail
