// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "fail.hpp"

#include <rflush/types.hpp>

#include <charconv>

namespace rflush {

Endpoint parse_endpoint(std::string_view text, std::uint16_t port) {
    std::string_view host = text;
    const std::size_t colon = text.rfind(':');
    const bool has_port = colon != std::string_view::npos && colon > 0 &&
                          (text.find(':') == colon || text[colon - 1] == ']');
    bool valid = true;
    if (has_port) {
        host = text.substr(0, colon);
        const std::string_view digits = text.substr(colon + 1);
        const auto [end, problem] = std::from_chars(digits.begin(), digits.end(), port);
        valid = problem == std::errc{} && end == digits.end();
    }
    if (host.starts_with('[') && host.ends_with(']')) {
        host = host.substr(1, host.size() - 2);
    }
    if (!valid || host.empty()) {
        detail::fail(Errc::bad_address,
                     "cannot read the address '{}': write HOST, HOST:PORT or [IPV6]:PORT, with a "
                     "port up to 65535",
                     text);
    }
    return {std::string(host), port};
}

std::string to_string(const Endpoint& endpoint) {
    if (endpoint.host.find(':') != std::string::npos) {
        return fmt::format("[{}]:{}", endpoint.host, endpoint.port);
    }
    return fmt::format("{}:{}", endpoint.host, endpoint.port);
}

std::string_view to_string(Placement placement) noexcept {
    return placement == Placement::persistent ? "persistent" : "global";
}

std::string_view to_string(Method method) noexcept {
    switch (method) {
    case Method::native:
        return "native";
    case Method::read_after_write:
        return "read-after-write";
    case Method::request:
        return "request";
    }
    return "unknown";
}

} // namespace rflush
