// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/system.hpp"

#include <string>
#include <vector>

namespace rflush::detail {

/// Detects failures of the disks beneath a file that a sync of the file does not report. Only one
/// thread at a time may call it.
///
/// A disk that fails to flush its write cache may have lost any write, of any file, but the kernel
/// tells only the one caller. So this process keeps its own count of such failures, and reads the
/// count that the rxe-flush driver keeps for the whole machine.
class DiskWatch {
public:
    /// `fd` must outlive the watch. `disks` names the disks whose caches the file's writes pass
    /// through.
    DiskWatch(int fd, std::vector<std::string> disks);

    /// Tells the other files on these disks that a sync failed, though no write of this file did.
    void report_failure() const;
    /// The name of a disk whose cache has failed since the watch was created, or null.
    [[nodiscard]] const std::string* failed_disk() const;
    /// Whether the filesystem has been remounted so that a sync leaves data in the disk's cache.
    [[nodiscard]] bool lacks_barriers();

private:
    /// For each disk, a number that changes with each failure.
    [[nodiscard]] std::vector<std::uint64_t> count_own_failures() const;
    /// The same numbers, as the driver counts them. Empty without the driver.
    [[nodiscard]] std::vector<std::uint64_t> ask_driver() const;

    int fd_;
    std::vector<std::string> disks_;
    Fd driver_list_;
    std::vector<std::uint64_t> own_failures_;
    std::vector<std::uint64_t> driver_failures_;

    Fd mount_table_;
    std::chrono::steady_clock::time_point judged_at_ = std::chrono::steady_clock::now();
    bool lacks_barriers_ = false;
};

} // namespace rflush::detail
