// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "netdev.hpp"

#include <rflush/common/system.hpp>

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace rflush::doctor {
namespace {

constexpr std::uint32_t features_per_block = 32;
/// The kernel has 64 features, and sends all their names whatever room it is offered.
constexpr std::uint32_t max_blocks = 32;

/// The kernel's ethtool_gstrings and ethtool_gfeatures, with room behind them.
struct FeatureNames {
    std::uint32_t command = ETHTOOL_GSTRINGS;
    std::uint32_t set = ETH_SS_FEATURES;
    std::uint32_t count = 0;
    std::array<std::array<char, ETH_GSTRING_LEN>, std::size_t{max_blocks} * features_per_block>
        names{};
};

struct FeatureStates {
    std::uint32_t command = ETHTOOL_GFEATURES;
    std::uint32_t count = max_blocks;
    std::array<ethtool_get_features_block, max_blocks> blocks{};
};

bool ask_ethtool(const std::string& netdev, void* command) {
    const detail::Fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket for",
                             netdev);
    ifreq request{};
    netdev.copy(request.ifr_name, sizeof(request.ifr_name) - 1);
    request.ifr_data = static_cast<char*>(command);
    return ioctl(control.get(), SIOCETHTOOL, &request) == 0;
}

} // namespace

bool has_unused_feature(const std::string& netdev, std::string_view feature) {
    FeatureNames known;
    FeatureStates states;
    if (!ask_ethtool(netdev, &known) || !ask_ethtool(netdev, &states)) {
        return false;
    }
    for (std::uint32_t index = 0; index < known.count; ++index) {
        const auto& name = known.names.at(index);
        if (std::string_view(name.data(), strnlen(name.data(), name.size())) == feature) {
            const auto& block = states.blocks.at(index / features_per_block);
            return ((block.available & ~block.requested) >> index % features_per_block & 1) != 0;
        }
    }
    return false;
}

} // namespace rflush::doctor
