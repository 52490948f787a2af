// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "peer.hpp"

#include "nbdkit.hpp"

#include <rflush/error.hpp>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>

#include <array>
#include <cerrno>
#include <memory>
#include <optional>

namespace rflush::nbd {
namespace {

/// Returns nothing for a family other than IP. A link-local address ends with its interface.
std::optional<std::string> ip_address_of(const sockaddr* address) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (address != nullptr && address->sa_family == AF_INET) {
        return inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
                         text.data(), text.size());
    }
    if (address == nullptr || address->sa_family != AF_INET6) {
        return std::nullopt;
    }
    const auto& six = *reinterpret_cast<const sockaddr_in6*>(address);
    if (IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
        return inet_ntop(AF_INET, &six.sin6_addr.s6_addr[12], text.data(), text.size());
    }
    const std::string plain = inet_ntop(AF_INET6, &six.sin6_addr, text.data(), text.size());
    return six.sin6_scope_id == 0 ? plain : fmt::format("{}%{}", plain, six.sin6_scope_id);
}

bool is_own_address(const std::string& address) {
    ifaddrs* list = nullptr;
    if (getifaddrs(&list) != 0) {
        throw std::system_error(errno, std::generic_category(),
                                "cannot list this machine's addresses");
    }
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
    while (list != nullptr && ip_address_of(list->ifa_addr) != address) {
        list = list->ifa_next;
    }
    return list != nullptr;
}

} // namespace

void require_local_peer() {
    sockaddr_storage storage{};
    auto* peer = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof(storage);
    if (nbdkit_peer_name(peer, &length) != 0) {
        if (errno == ENOTSOCK) {
            return; // nbdkit -s, on a pipe
        }
        throw Error(Errc::denied, "cannot admit an NBD client whose address is unknown");
    }
    const std::optional<std::string> address = ip_address_of(peer);
    if (address && !address->starts_with("127.") && !is_own_address(*address)) {
        throw Error(Errc::denied,
                    fmt::format("cannot admit the NBD client {}: it is on another machine; give "
                                "remote-clients=true, and guard the port with nbdkit's TLS or its "
                                "ip filter",
                                *address));
    }
}

} // namespace rflush::nbd
