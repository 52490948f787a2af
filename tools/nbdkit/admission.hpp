// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "options.hpp"

namespace rflush::nbd {

/// What NBD clients are told and promised, which a new connection must not change.
struct Terms {
    std::uint64_t size = 0;
    std::optional<Placement> placement; ///< of a flush; none if the export is read-only

    bool operator==(const Terms&) const = default;
};

/// Throws if the options do not allow exporting this region.
Terms admit(Connection& connection, const Options& options);

/// Takes the region from its other writers if the options force that, and makes durable what they
/// have left unflushed. Returns the hold, which later connections resume; 0 for a read-only export.
std::uint64_t take_region(const Options& options);

/// For a connection that resumes the hold, or with 0 only reads.
ConnectOptions resuming(const Options& options, std::uint64_t hold);

} // namespace rflush::nbd
