// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "allow_list.hpp"

#include "../common/fail.hpp"
#include "../common/text.hpp"

#include <rflush/verbs.hpp>

#include <arpa/inet.h>
#include <netdb.h>

#include <charconv>
#include <climits>
#include <optional>
#include <sstream>

namespace rflush::detail {
namespace {

constexpr unsigned int gid_bits = 128;
constexpr unsigned int ipv4_bits = 32;

[[noreturn]] void refuse_item(std::string_view item) {
    fail(invalid_argument(),
         "cannot allow '{}': write an address, a prefix such as 192.0.2.0/24 or 2001:db8::/64, a "
         "host name, or 'any'",
         item);
}

std::optional<Gid> parse_address(std::string text) {
    if (text.starts_with('[') && text.ends_with(']')) {
        text = text.substr(1, text.size() - 2);
    }
    Gid gid{};
    sockaddr_in four{};
    four.sin_family = AF_INET;
    if (inet_pton(AF_INET, text.c_str(), &four.sin_addr) == 1) {
        return gid_of(reinterpret_cast<const sockaddr*>(&four));
    }
    return inet_pton(AF_INET6, text.c_str(), gid.data()) == 1 ? std::optional(gid) : std::nullopt;
}

/// The resolver would take "10.1" for 10.0.0.1, and "010.0.0.1" for 8.0.0.1.
bool is_host_name(const std::string& text) {
    in_addr ignored{};
    return text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos &&
           text.find_first_not_of("0123456789.-") != std::string::npos &&
           inet_aton(text.c_str(), &ignored) == 0;
}

} // namespace

AllowList::AllowList(const std::vector<std::string>& entries) {
    for (std::string entry : entries) {
        const std::size_t before = prefixes_.size();
        std::ranges::replace(entry, ',', ' ');
        std::istringstream items(entry);
        for (std::string item; items >> item;) {
            add(lower_case(item));
        }
        if (prefixes_.size() == before) {
            refuse_item(entry);
        }
    }
}

void AllowList::add(const std::string& item) {
    if (item == "any") {
        prefixes_.push_back({{}, 0});
        prefixes_.push_back({parse_address("0.0.0.0").value_or(Gid{}), gid_bits - ipv4_bits});
        return;
    }
    if (is_host_name(item)) {
        add_host(item);
        return;
    }
    const std::size_t slash = item.find('/');
    const std::optional<Gid> address = parse_address(item.substr(0, slash));
    const unsigned int width = item.find(':') == std::string::npos ? ipv4_bits : gid_bits;
    unsigned int length = width;
    if (slash != std::string::npos) {
        const std::string_view digits = std::string_view(item).substr(slash + 1);
        const auto [end, problem] = std::from_chars(digits.begin(), digits.end(), length);
        if (problem != std::errc{} || end != digits.end() || length > width) {
            refuse_item(item);
        }
    }
    if (!address) {
        refuse_item(item);
    }
    prefixes_.push_back({*address, gid_bits - width + length});
}

void AllowList::add_host(const std::string& name) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    if (const int result = getaddrinfo(name.c_str(), nullptr, &hints, &first); result != 0) {
        fail(Errc::bad_address, "cannot allow '{}': {}; check the name, or give an IP address",
             name, gai_strerror(result));
    }
    const verbs::Owner<addrinfo, freeaddrinfo> list(first);
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
        prefixes_.push_back({gid_of(entry->ai_addr), gid_bits});
    }
}

// An IPv6 prefix such as ::/0 admits no IPv4 address, although those are mapped into it.
bool AllowList::contains(const Gid& address) const noexcept {
    return std::ranges::any_of(prefixes_, [&](const Prefix& prefix) {
        const std::size_t whole = prefix.bits / CHAR_BIT;
        const unsigned int rest = prefix.bits % CHAR_BIT;
        return is_ipv4(address) == is_ipv4(prefix.address) &&
               std::equal(address.begin(), address.begin() + whole, prefix.address.begin()) &&
               (rest == 0 || (address[whole] ^ prefix.address[whole]) >> (CHAR_BIT - rest) == 0);
    });
}

} // namespace rflush::detail
