// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>
#include <string_view>

namespace rflush::doctor {

/// Whether `ethtool -K` could turn this feature on. False if it is on, fixed or unknown.
bool has_unused_feature(const std::string& netdev, std::string_view feature);

} // namespace rflush::doctor
