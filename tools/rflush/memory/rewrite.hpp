// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <string>

/// Writing parts of a file again, unchanged, so that its later syncs can be believed.
namespace rflush::detail {

/// Has ext4 write the allocated but unwritten blocks among the file's first `size` bytes, without
/// changing its contents. The caller has just allocated those from `fresh` on, and syncs the file
/// afterwards. On other filesystems it does nothing. `name` is for errors.
///
/// To write a page back into such a block, ext4 has to read the file's extent tree. If that read
/// fails, it discards the page and records no error, so a later sync succeeds.
void write_unwritten_extents(int fd, std::uint64_t fresh, std::uint64_t size,
                             const std::string& name);

/// Dirties those of the first `size` bytes that are in the page cache. False if none are.
bool dirty_cached_pages(int fd, std::uint64_t size, const std::string& name);

} // namespace rflush::detail
