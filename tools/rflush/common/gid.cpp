// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "gid.hpp"

#include <rflush/verbs.hpp>

#include <arpa/inet.h>
#include <ifaddrs.h>

#include <bit>
#include <cstring>

namespace rflush::detail {
namespace {

constexpr std::size_t ipv4_offset = 12;

} // namespace

Gid gid_of(const sockaddr* address) noexcept {
    Gid gid{};
    if (address->sa_family == AF_INET6) {
        gid = std::bit_cast<Gid>(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
    } else if (address->sa_family == AF_INET) {
        gid[ipv4_offset - 2] = gid[ipv4_offset - 1] = UINT8_MAX;
        std::memcpy(&gid[ipv4_offset], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
                    sizeof(in_addr));
    }
    return gid;
}

bool is_ipv4(const Gid& gid) noexcept {
    const auto address = std::bit_cast<in6_addr>(gid);
    return IN6_IS_ADDR_V4MAPPED(&address);
}

std::string text_of(const Gid& gid) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return is_ipv4(gid) ? inet_ntop(AF_INET, &gid[ipv4_offset], text.data(), text.size())
                        : inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

std::optional<Gid> parse_gid(const std::string& text) {
    Gid gid{};
    const std::string six = text.find(':') == std::string::npos ? "::ffff:" + text : text;
    return inet_pton(AF_INET6, six.c_str(), gid.data()) == 1 ? std::optional(gid) : std::nullopt;
}

bool is_local(const Path& path) {
    if (path.client == path.server) {
        return true;
    }
    // A neighbour may have the same link-local address as another interface of this machine.
    if (const auto address = std::bit_cast<in6_addr>(path.client);
        IN6_IS_ADDR_LINKLOCAL(&address) || IN6_IS_ADDR_UNSPECIFIED(&address)) {
        return false;
    }
    ifaddrs* first = nullptr;
    verbs::check(getifaddrs(&first), "list this machine's addresses");
    const verbs::Owner<ifaddrs, freeifaddrs> list(first);
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        if (entry->ifa_addr != nullptr && gid_of(entry->ifa_addr) == path.client) {
            return true;
        }
    }
    return false;
}

} // namespace rflush::detail
