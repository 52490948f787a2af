// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "campaign.hpp"

#include "takeover.hpp"

namespace rflush::detail {

Victory campaign(const Context& context, Coordinator& coordinator) {
    const ClusterOptions& options = context.options();
    const std::string candidate = new_candidate();
    // Until the log is known to be there, silence is more likely a wrong address than an outage.
    const Deadline first_contact(options.connection.timeout);
    bool known = false;
    for (unsigned int failures = 0;;) {
        try {
            const std::string holder = coordinator.hold(candidate, options.lease, options.stop);
            if (holder != candidate) {
                known = true;
                context.notice("campaign", fmt::format("standing by: {} has the lease", holder));
                pause_for(milliseconds(250), options.stop);
                continue;
            }
            auto lease = std::make_unique<Lease>(coordinator, candidate, options.lease);
            known = known || coordinator.load(options.stop).log_exists();
            Victory victory = take_over(context, coordinator, failures);
            victory.lease = std::move(lease);
            return victory;
        } catch (const Error& problem) {
            if (!is_passing(problem) || (!known && first_contact.left() == 0)) {
                throw;
            }
            context.notice("campaign", fmt::format("waiting: {}", problem.what()));
        }
        // The lease is free for longer than another standby takes to see it.
        ++failures;
        pause_for(milliseconds(600), options.stop);
    }
}

} // namespace rflush::detail
