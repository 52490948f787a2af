// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/gid.hpp"

#include <vector>

namespace rflush::detail {

/// The addresses that ServerOptions::allow names.
class AllowList {
public:
    /// An entry may list several items, with commas or spaces between them. Host names are resolved
    /// now. Throws if an item is not understood.
    explicit AllowList(const std::vector<std::string>& entries);

    [[nodiscard]] bool empty() const noexcept { return prefixes_.empty(); }
    [[nodiscard]] bool contains(const Gid& address) const noexcept;

private:
    struct Prefix {
        Gid address;
        unsigned int bits; ///< the prefix length out of 128 bits, for IPv4 too
    };

    void add(const std::string& item);
    void add_host(const std::string& name);

    std::vector<Prefix> prefixes_;
};

} // namespace rflush::detail
