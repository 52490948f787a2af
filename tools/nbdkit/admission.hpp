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

/// Makes durable whatever earlier clients of the server have left unflushed. An NBD client can
/// read that, and takes it for durable after its own next flush, which would not cover it.
void settle(const Options& options);

} // namespace rflush::nbd
