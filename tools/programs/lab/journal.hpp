// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "incident.hpp"

#include <map>
#include <tuple>

namespace rflush::lab {

/// The incidents of one session, each once, with the number of its repeats.
class Journal {
public:
    /// What has happened before is left out.
    Journal() { records_.news(); }

    /// Reads the driver's records, and returns the incidents that are new.
    std::vector<Incident> update(std::uint32_t session);
    /// In the order in which they first happened.
    [[nodiscard]] const std::vector<Incident>& incidents() const noexcept { return incidents_; }
    [[nodiscard]] std::uint64_t findings() const noexcept;

private:
    struct Counted {
        std::size_t index;
        std::uint64_t count;
    };

    Records records_;
    std::vector<Incident> incidents_;
    std::map<std::uint64_t, Counted> by_serial_;
    /// A process makes the same mistake on all its QPs, and that is one finding.
    std::map<std::tuple<unsigned int, int, unsigned int>, std::size_t> by_mistake_;
};

} // namespace rflush::lab
