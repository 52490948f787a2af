// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "model.hpp"
#include "owners.hpp"

namespace rflush::powercut {

/// A power cut. The device is dark from its construction until finish().
class Cut {
public:
    /// With `kill`, the regions' owners are frozen now, and die once memory is rolled back.
    Cut(const Watch& watch, bool kill);

    /// Rolls memory back. Afterwards the listing's pieces say what was really lost.
    void lose(Loss loss);
    void finish();

    [[nodiscard]] const Listing& listing() const noexcept { return listing_; }
    /// As it was when the device went dark.
    [[nodiscard]] const rxe_watch_command& status() const noexcept { return status_; }
    [[nodiscard]] std::size_t killed() const noexcept { return kill_ ? owners_.size() : 0; }

private:
    const Watch& watch_;
    bool kill_;
    Owners owners_;
    Listing listing_;
    rxe_watch_command status_{};
};

/// Says so, if some updates are beyond a cut's reach.
void print_unreachable(const Listing& listing);

} // namespace rflush::powercut
