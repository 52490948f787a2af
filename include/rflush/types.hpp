// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace rflush {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline Bytes as_bytes(std::string_view text) noexcept {
    return std::as_bytes(std::span(text));
}

inline std::string_view as_text(Bytes bytes) noexcept {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline constexpr std::uint16_t default_port = 7471;

/// A host name, an IPv4 address or an IPv6 address, and a port.
struct Endpoint {
    std::string host;
    std::uint16_t port = default_port;

    bool operator==(const Endpoint&) const = default;
};

/// Reads "HOST", "HOST:PORT", "IPV6" or "[IPV6]:PORT".
Endpoint parse_endpoint(std::string_view text, std::uint16_t port = default_port);

/// Bytes of the server's region.
struct Range {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
};

/// What a flush guarantees.
enum class Placement : std::uint8_t {
    global = 1,     ///< every reader on the server sees the bytes
    persistent = 2, ///< the bytes survive a power cut
};

/// How a flush is carried out.
enum class Method : std::uint8_t {
    native,           ///< the RDMA FLUSH operation
    read_after_write, ///< an RDMA READ, on a platform declared safe for it
    request,          ///< a message that the server answers after persisting
};

std::string to_string(const Endpoint& endpoint);
std::string_view to_string(Placement placement) noexcept;
std::string_view to_string(Method method) noexcept;

} // namespace rflush
