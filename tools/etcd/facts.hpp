// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/coordinator.hpp>

/// A log's facts as the JSON that etcd holds. The revision is etcd's own, and no part of it.
namespace rflush::detail {

std::string facts_to_json(const LogFacts& facts);
/// `key` is for errors: Errc::newer_version or Errc::damaged.
LogFacts facts_from_json(const std::string& text, const std::string& key);

} // namespace rflush::detail
