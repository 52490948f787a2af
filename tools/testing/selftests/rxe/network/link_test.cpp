// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Adding and deleting links, on every kind of netdev.
#include "lab.hpp"

namespace selftest {
namespace {

struct Link : testing::Test, Lab {};

TEST_F(Link, PortIsOpenFromANamespacesFirstLinkToItsLast) {
    sh("ip -n lab0 link add extra type dummy");
    EXPECT_FALSE(port_is_open("lab0"));
    add_link("lab0", "lab0", "wire");
    add_link("lab0", "lab2", "extra");
    EXPECT_FALSE(port_is_open("lab1"));
    sh("rdma link delete lab0");
    EXPECT_TRUE(port_is_open("lab0"));
    sh("rdma link delete lab2");
    EXPECT_FALSE(port_is_open("lab0"));
}

TEST_F(Link, NoProgramSharesThePort) {
    const std::string share = R"(nsenter --net=/run/netns/lab0 python3 -c 'import socket
sharer = socket.socket(type=socket.SOCK_DGRAM)
sharer.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
sharer.bind(("198.51.100.1", 4791))')";
    EXPECT_NO_THROW(sh(share));
    add_link("lab0", "lab0", "wire");
    EXPECT_ANY_THROW(sh(share));
}

TEST_F(Link, RefusedLinkLeavesNothing) {
    add_link("lab0", "lab0", "wire");
    EXPECT_ANY_THROW(add_link("lab0", "lab2", "wire"));
    EXPECT_ANY_THROW(add_link("lab1", "lab0", "wire"));
    EXPECT_FALSE(has_device("lab2"));
    EXPECT_FALSE(port_is_open("lab1"));
    EXPECT_TRUE(port_is_open("lab0"));
}

TEST_F(Link, NameIsFreeOnceItsNetdevHasGone) {
    EXPECT_NO_THROW(sh(R"(ip netns exec lab0 sh -ec 'for round in 1 2 3 4 5; do
                              ip link add extra type dummy
                              rdma link add lab0 type rxe netdev extra
                              ip link delete extra
                          done')"));
}

TEST_F(Link, BothEndsMayBeOnLoTunOrDummy) {
    sh(R"(modprobe tun
          printf '%s\n' 'tuntap add mode tun tun' 'link add dummy type dummy' \
              'address add 203.0.113.1/32 dev tun' 'address add 203.0.113.2/32 dev dummy' \
              'link set tun up' 'link set dummy up' | ip -n lab0 -batch -)");
    for (const auto& [netdev, address] :
         {std::pair{"lo", "127.0.0.1"}, {"tun", "203.0.113.1"}, {"dummy", "203.0.113.2"}}) {
        const auto name = std::string("lab-") + netdev;
        add_link("lab0", name, netdev);
        EXPECT_TRUE(carries_data({Host(name, address), Host(name, address)})) << netdev;
    }
}

TEST_F(Link, VlansHaveTheirOwnAddresses) {
    std::ignore = add_pair();
    sh(R"(for end in 1 2; do
              printf '%s\n' 'link add link wire name tagged type vlan id 5' \
                  "address add 203.0.113.$end/24 dev tagged" 'link set tagged up' \
                  "address add 2001:db8:6::$end/64 dev tagged nodad" | ip -n lab$((end - 1)) -batch -
          done)");
    for (const std::string prefix : {"203.0.113.", "2001:db8:6::"}) {
        EXPECT_TRUE(carries_data(pair_at(prefix))) << prefix;
    }
}

TEST_F(Link, ANetdevAndItsMacvlanMayEachHaveOne) {
    sh(R"(printf '%s\n' 'link add link wire name child type macvlan mode bridge' \
              'address add 203.0.113.2/24 dev child' 'link set child up' | ip -n lab1 -batch -
          ip -n lab0 address add 203.0.113.1/24 dev wire
          ip netns exec lab1 sysctl -qw net.ipv4.conf.all.arp_ignore=1)");
    std::ignore = add_pair();
    add_link("lab1", "lab2", "child");
    // The core gives the macvlan's address to its parent's device too.
    const auto at = [](const char* device) { return Host(device, "203.0.113.2"); };
    EXPECT_TRUE(carries_data(pair_at("203.0.113.")));
    EXPECT_TRUE(carries_data({Host("lab0", "203.0.113.1"), at("lab2")}));
    EXPECT_TRUE(carries_data({at("lab1"), at("lab2")}));
    sh(R"(ip netns exec lab1 timeout 60 rping -s -a 203.0.113.2 -C 3 -V &
          until ip netns exec lab1 rdma resource show cm_id | grep -q LISTEN; do kill -0 $!; done
          ip netns exec lab0 timeout 60 rping -c -a 203.0.113.2 -C 3 -V
          wait $!)");
}

TEST_F(Link, PortCountsItsBytes) {
    const auto pair = add_pair();
    ASSERT_TRUE(carries_data(pair));
    const auto words = [](const Host& host, const std::string& name) {
        return std::stoull(read_line(host.sysfs("ports/1/counters/" + name)));
    };
    // These are in units of four bytes.
    for (const auto* host : {&pair.near, &pair.far}) {
        for (const char* name : {"port_xmit_data", "port_rcv_data"}) {
            EXPECT_GE(4 * words(*host, name), Pair::memory_size / 2) << name;
            EXPECT_LT(4 * words(*host, name), Pair::memory_size) << name;
        }
    }
}

struct Removal {
    const char* name;
    const char* command;
    bool takes_both_ends = false; ///< as deleting either netdev of a veth pair does
};

std::ostream& operator<<(std::ostream& out, const Removal& removal) {
    return out << removal.name;
}

struct Teardown : testing::TestWithParam<Removal>, Lab {};

INSTANTIATE_TEST_SUITE_P(, Teardown,
                         testing::Values(Removal{"Link", "rdma link delete lab1"},
                                         Removal{"Netdev", "ip -n lab1 link delete wire", true},
                                         Removal{"Namespace", "ip netns delete lab1", true},
                                         Removal{"Move",
                                                 "ip -n lab1 link set wire netns lab0 name moved"}),
                         testing::PrintToStringParamName());

/// The device goes while this process has it open, with requests in flight both ways.
TEST_P(Teardown, UnderTrafficEndsInErrors) {
    const auto pair = add_pair();
    const auto [requester, responder] = pair.connect({.timeout = 15, .retries = 3});
    ASSERT_TRUE(carries_data(pair, requester));
    // A slow wire keeps the requests, and packets in its queue, alive for many seconds.
    sh("for space in lab0 lab1; do tc -n $space qdisc add dev wire root netem rate 8mbit; done");
    const Memory big_here(pair.near, 4 * MiB);
    const Memory big_there(pair.far, 4 * MiB);
    constexpr int count = 60;
    requester.post(std::vector(count, Work::write(big_here, big_there)));
    responder.post(std::vector(count, Work::write(big_there, big_here)));

    sh(GetParam().command);
    wait_until([] { return !has_device("lab1"); }, "the device to go");
    if (GetParam().takes_both_ends) {
        pair.near.await_event(IBV_EVENT_DEVICE_FATAL);
        wait_until([] { return !has_device("lab0"); }, "the other device to go");
    } else {
        ibv_wc last{};
        for (int i = 0; i < count; i++) {
            last = requester.sent();
        }
        EXPECT_EQ(last.status, IBV_WC_WR_FLUSH_ERR);
    }
    pair.far.await_event(IBV_EVENT_DEVICE_FATAL);
    EXPECT_NE(errno_of([&] { std::ignore = pair.far.create_cq(1); }), 0);
}

TEST_F(Link, TakesItsMaxCqeFromTheModuleParameter) {
    const std::string parameter = "/sys/module/rdma_rxe/parameters/max_cqe";
    const auto before = read_line(parameter);
    EXPECT_THROW(sh("echo 1048576 >" + parameter), std::runtime_error);
    sh("echo 1048575 >" + parameter);
    EXPECT_NO_THROW(add_link("lab0", "lab0", "wire"));
    sh("echo " + before + " >" + parameter);

    const Host host("lab0", "198.51.100.1");
    EXPECT_EQ(host.device().orig_attr.max_cqe, 1048575);
    EXPECT_GE(host.create_cq(100000)->cqe, 100000);
}

} // namespace
} // namespace selftest
