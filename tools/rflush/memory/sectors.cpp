// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sectors.hpp"

#include "../common/system.hpp"
#include "backing.hpp"
#include "disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace rflush::detail {
namespace {

/// Whether this whole disk is libnvdimm's, and has no BTT. Such a disk writes with a plain copy.
bool is_pmem_without_btt(const std::string& disk) {
    const std::string type = first_line("/sys/class/block/" + disk + "/device/devtype");
    return type.starts_with("nd_") && type != "nd_btt";
}

} // namespace

bool may_tear_sectors(const Memory& memory) {
    if (memory.kind() == Memory::Kind::ram || memory.kind() == Memory::Kind::dax) {
        return memory.kind() == Memory::Kind::dax;
    }
    const int fd = Backing::of(memory).descriptor.get();
    struct statx status{};
    if (statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
        (status.stx_attributes & STATX_ATTR_DAX) != 0) {
        return true;
    }
    return std::ranges::any_of(disk_of(fd).devices, is_pmem_without_btt);
}

} // namespace rflush::detail
