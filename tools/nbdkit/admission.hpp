// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "options.hpp"

namespace rflush::nbd {

/// The size and guarantee that NBD clients are given. A reconnection must not change them.
struct ExportInfo {
    std::uint64_t size = 0;
    std::optional<Placement> placement; ///< of a flush; none if the export is read-only

    bool operator==(const ExportInfo&) const = default;
};

/// Throws if the options do not allow exporting this region.
ExportInfo admit(Connection& connection, const Options& options);

/// Takes an exclusive hold on the region, cutting off other writers only with force=true. Then
/// flushes whatever earlier writers left unflushed. Returns the hold's number, for later
/// connections to resume, or 0 for a read-only export.
std::uint64_t take_region(const Options& options);

/// The options for a connection that resumes the hold. With a hold of 0, it is read-only.
ConnectOptions resuming(const Options& options, std::uint64_t hold);

} // namespace rflush::nbd
