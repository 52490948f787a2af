// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "journal.hpp"

#include <algorithm>

namespace rflush::lab {
namespace {

/// Beyond this many, only findings are kept.
constexpr std::size_t most_incidents = 100'000;

} // namespace

std::vector<Incident> Journal::update(std::uint32_t session) {
    std::vector<Incident> news = records_.news();
    std::ranges::sort(news, {}, &Incident::first_serial);
    std::vector<Incident> fresh;
    for (const Incident& incident : news) {
        // A packet for no QP is nobody's, but may be just what the command is waiting for.
        const bool is_ours = incident.session == session || incident.process[0] == 0;
        auto known = by_serial_.find(incident.first_serial);
        if (known == by_serial_.end()) {
            if (!is_ours || (by_serial_.size() >= most_incidents && !incident.is_finding())) {
                continue;
            }
            std::size_t index = incidents_.size();
            if (incident.is_finding()) {
                const std::tuple mistake(incident.facts.cause, incident.pid, incident.facts.op);
                index = by_mistake_.emplace(mistake, index).first->second;
            }
            if (index == incidents_.size()) {
                incidents_.emplace_back(incident).count = 0;
                fresh.push_back(incident);
            }
            known = by_serial_.emplace(incident.first_serial, Counted{index, 0}).first;
        }
        incidents_[known->second.index].count += incident.count - known->second.count;
        known->second.count = incident.count;
    }
    return fresh;
}

std::uint64_t Journal::findings() const noexcept {
    return by_mistake_.size();
}

} // namespace rflush::lab
