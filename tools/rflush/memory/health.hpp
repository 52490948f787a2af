// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/system.hpp"

#include <sys/types.h>

#include <atomic>
#include <map>
#include <mutex>
#include <string>

/// What the kernel knows of the health of NVDIMMs.
namespace rflush::detail {

/// The known bad blocks in the first bytes of a device-DAX node. A store to such a block succeeds,
/// but does not clear its poison, so the data cannot be read back.
class BadBlocks {
public:
    /// A `size` of 0 stands for the whole node.
    explicit BadBlocks(dev_t device, std::uint64_t size = 0);

    /// Whether a bad block is known. The answer may be one clock tick old. Only root may see where
    /// a node lies in its region, so for other users every bad block of the region counts. Any
    /// thread may call it.
    [[nodiscard]] bool found();

private:
    void read_list();

    Fd list_;
    /// In bytes from the region's start.
    std::uint64_t start_ = 0;
    std::uint64_t end_ = UINT64_MAX;
    std::mutex reading_;
    std::atomic<std::int64_t> polled_at_ = 0;
    std::atomic<bool> found_ = false;
};

/// How often each NVDIMM has lost power before it could save its contents, by the module's unique
/// identifier.
using ShutdownCounts = std::map<std::string, std::uint64_t>;

/// For the modules that keep such a count, beneath a device-DAX node, a block device or a file.
ShutdownCounts unsafe_shutdowns(const std::string& path);

} // namespace rflush::detail
