// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace rflush::detail {

/// An address as RoCE has it: IPv6, or IPv4 mapped into IPv6.
using Gid = std::array<std::uint8_t, 16>;

/// The two ends of a connection, as its packets name them. Both ends see the same values.
struct Path {
    Gid client{};
    Gid server{};
    std::uint16_t port = 0; ///< the server's port
};

/// All zeros for a family other than IPv4 and IPv6.
Gid gid_of(const sockaddr* address) noexcept;
bool is_ipv4(const Gid& gid) noexcept;
/// The address in the usual IPv4 or IPv6 notation.
std::string text_of(const Gid& gid);
/// The reverse. Nothing if the text is no such address.
std::optional<Gid> parse_gid(const std::string& text);

/// Whether the path's client has an address of this network namespace.
bool is_local(const Path& path);

} // namespace rflush::detail
