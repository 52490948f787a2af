// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sectors.hpp"

#include "backing.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace rflush::detail {

bool may_tear_sectors(const Memory& memory) {
    if (memory.kind() == Memory::Kind::ram || memory.kind() == Memory::Kind::dax) {
        return memory.kind() == Memory::Kind::dax;
    }
    struct statx status{};
    return statx(Backing::of(memory).descriptor.get(), "", AT_EMPTY_PATH, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_DAX) != 0;
}

} // namespace rflush::detail
