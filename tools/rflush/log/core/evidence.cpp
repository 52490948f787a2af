// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The coordinator and the caller can both be wrong. These checks let the replicas overrule them.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {

// A set is stored in replicas only after its coordinator has recorded it. So a replica with a set
// that this coordinator does not know shows that it was restored, wiped, or is another one.
void Engine::check_authority() const {
    const Link& newest = *std::ranges::max_element(links_, {}, [](const Link& link) {
        return std::pair(link.session.has_header, link.snapshot.last_set().rank());
    });
    if (!newest.session.has_header || options_.purpose == EngineOptions::Purpose::compare) {
        return;
    }
    const InSyncSet set = newest.snapshot.last_set();
    const LogFacts& facts = coordination_.facts;
    const auto is_absent = [&](ReplicaId id) {
        return std::ranges::none_of(links_, [&](const Link& link) {
            return link.session.has_header && link.snapshot.header.replica_id == id;
        });
    };
    if (options_.adopts()) {
        const auto absent = std::ranges::count_if(set.members, is_absent);
        if (absent != 0 && options_.purpose == EngineOptions::Purpose::adopt && has_enough()) {
            detail::fail(
                Errc::foreign_region,
                "cannot adopt the log: {} says that it was last on {} replicas, of which {} "
                "are not listed, and those may have later records; list them too, or if "
                "they are lost for good, add --force",
                newest.name(), set.members.size(), absent);
        }
    } else if (!options_.log_name) {
        if (set.has_coordinator) {
            detail::fail(
                Errc::foreign_region,
                "cannot write the log on {} without etcd: an etcd coordinates it; give "
                "--etcd and --name, or to go on without etcd, run 'adopt' on all its replicas",
                newest.name());
        }
    } else if (!facts.log_exists()) {
        if (set.has_coordinator) {
            detail::fail(Errc::foreign_region,
                         "cannot use {} for the log '{}': it belongs to a log of another name, to "
                         "another etcd, or to an etcd that was wiped; check --etcd and --name, or "
                         "run 'adopt' on all the replicas that the log was last on",
                         newest.name(), *options_.log_name);
        }
    } else if (set.rank() > std::pair(facts.set_epoch, facts.set_version) ||
               (set.writer.epoch == facts.set_epoch && set.writer.nonce != facts.set_writer)) {
        detail::fail(
            Errc::diverged,
            "cannot take the log '{}' over: {} has set {} of a writer with epoch {}, which "
            "etcd does not know, so etcd was restored from a backup or is no longer this "
            "log's; start all the log's replicas, and run 'adopt' on them",
            *options_.log_name, newest.name(), set.version, set.writer.epoch);
    }
}

// A member that was put back from an old copy looks like any other. Only a replica of the same
// history that knows of later acknowledgements can show it up.
void Engine::check_source() const {
    const Link& source = *takeover_.source;
    for (const Link& link : links_) {
        const std::optional<CommitIndex>& known = link.snapshot.commit_index;
        if (link.session.has_header && known && known->end.position > source.state().tail &&
            link.snapshot.lineage.find(source.snapshot.lineage.set.writer) != nullptr) {
            detail::fail(Errc::diverged,
                         "cannot go on from {}: it ends at record {}, and {} knows that record {} "
                         "was acknowledged, so the first is an old copy; start the other replicas, "
                         "or run 'adopt' on all that are left",
                         source.name(), index_.end().sequence - 1, link.name(),
                         known->end.sequence - 1);
        }
    }
}

} // namespace rflush::detail
