// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The host's firewall and IPsec rules.
#include "lab.hpp"

namespace selftest {
namespace {

struct Rule {
    const char* name;
    Ip version;
    const char* direction; ///< as seen from lab0 if "out", and from lab1 if "in"
};

std::ostream& operator<<(std::ostream& out, const Rule& rule) {
    return out << rule.name;
}

struct Policy : testing::TestWithParam<Rule>, Lab {
    /// Commands can use $near, $far, $direction, and $space: where that direction leads there.
    void configure(const std::string& commands) const {
        const std::string direction = GetParam().direction;
        sh("near=" + pair.near.address() + " far=" + pair.far.address() + " direction=" +
           direction + " space=" + (direction == "out" ? "lab0" : "lab1") + '\n' + commands);
    }

    /// Also on a connection that has its route from before the rule.
    void expect_blocked() const {
        pair.remote.clear();
        EXPECT_EQ(old.requester.run(Work::write(pair.local, pair.remote)), IBV_WC_RETRY_EXC_ERR);
        EXPECT_EQ(pair.connect(hasty).requester.run(Work::write(pair.local.first(8), pair.remote)),
                  IBV_WC_RETRY_EXC_ERR);
        EXPECT_TRUE(all_zero(pair.remote));
    }

    static constexpr QpOptions hasty{.timeout = 16, .retries = 1};
    Pair pair = add_pair(GetParam().version);
    Connection old = pair.connect(hasty);
};

INSTANTIATE_TEST_SUITE_P(, Policy,
                         testing::Values(Rule{"Ipv4Out", Ip::v4, "out"},
                                         Rule{"Ipv4In", Ip::v4, "in"},
                                         Rule{"Ipv6Out", Ip::v6, "out"},
                                         Rule{"Ipv6In", Ip::v6, "in"}),
                         testing::PrintToStringParamName());

TEST_P(Policy, FirewallAndIpsecAreObeyed) {
    ASSERT_TRUE(carries_data(pair, old.requester));
    configure(R"(ip -n $space xfrm policy add src $near dst $far proto udp dir $direction \
                     tmpl proto esp mode transport)");
    expect_blocked();
    configure("ip -n $space xfrm policy flush");

    old = pair.connect(hasty);
    ASSERT_TRUE(carries_data(pair, old.requester));
    configure(R"(ip netns exec $space nft "table inet lab { chain roce {
                     type filter hook ${direction}put priority 0; udp dport 4791 drop; }; }")");
    expect_blocked();
}

/// Transport mode is tried for "out", and tunnel mode for "in".
TEST_P(Policy, TrafficFlowsEncrypted) {
    const auto connection = pair.connect();
    ASSERT_TRUE(carries_data(pair, connection.requester));
    configure(R"(
        mode=$([ $direction = out ] && echo transport || echo tunnel)
        key=0x0123456789abcdef0123456789abcdef01234567
        associate() {
            echo "xfrm state add src $1 dst $2 proto esp spi 7 mode $mode" \
                 "aead rfc4106(gcm(aes)) $key 128"
            echo "xfrm policy add src $1 dst $2 proto udp dir $3" \
                 "tmpl src $1 dst $2 proto esp mode $mode"
        }
        { associate $near $far out; associate $far $near in; } | ip -n lab0 -batch -
        { associate $far $near out; associate $near $far in; } | ip -n lab1 -batch -)");
    // The inbound policies drop whatever arrives in clear.
    const auto retransmits = pair.near.counter("retransmits");
    EXPECT_TRUE(carries_data(pair, connection.requester));
    EXPECT_TRUE(carries_data(pair));
    EXPECT_EQ(pair.near.counter("retransmits"), retransmits);
}

} // namespace
} // namespace selftest
