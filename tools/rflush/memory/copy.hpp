// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/types.hpp>

#include <string>

namespace rflush::detail {

/// Makes a range of the file equal to that range of its `copy` in RAM. Of a long range, only the
/// blocks that differ are written. It moves the file's position. `name` is for errors.
void write_from_copy(int fd, Bytes copy, Range range, const std::string& name);

} // namespace rflush::detail
