// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "watch.hpp"

#include <map>

namespace rflush::powercut {

/// The processes that have registered persistent memory on a device.
class Owners {
public:
    Owners() = default;
    Owners(const Owners&) = delete;
    Owners& operator=(const Owners&) = delete;
    /// Those that were frozen and not killed go on.
    ~Owners();

    /// Takes in the listing's owners, and returns whether any is new.
    bool add(const Listing& listing);
    /// Both wait until it has happened.
    void freeze();
    void kill();

    /// At an address of a region's owner. False if it has ended, or no longer maps that.
    [[nodiscard]] bool read(const rxe_watched_region& region, std::uint64_t address,
                            MutableBytes bytes) const;
    [[nodiscard]] bool write(const rxe_watched_region& region, std::uint64_t address,
                             Bytes bytes) const;

    [[nodiscard]] std::size_t size() const noexcept { return processes_.size(); }

private:
    struct Process {
        detail::Fd handle;
        detail::Fd memory;
    };

    [[nodiscard]] int memory_of(const rxe_watched_region& region) const noexcept;
    void signal(int number) const noexcept;

    std::map<int, Process> processes_;
    bool frozen_ = false;
};

} // namespace rflush::powercut
