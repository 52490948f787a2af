// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A network that changes, or misbehaves, under a connection.
#include "lab.hpp"

#include <thread>

namespace selftest {
namespace {

struct Network : testing::TestWithParam<Route>, Lab, Pair {
    Network() : Pair(add_pair(GetParam().version)) {}
};

INSTANTIATE_TEST_SUITE_P(, Network, testing::Values(two_devices, ipv6),
                         testing::PrintToStringParamName());

TEST_P(Network, PortMtuFollowsTheNetdev) {
    EXPECT_EQ(near.port().active_mtu, IBV_MTU_1024);
    sh("ip -n lab0 link set wire mtu 9000; ip -n lab1 link set wire mtu 9000");
    EXPECT_EQ(near.port().active_mtu, IBV_MTU_4096);
    const auto [requester, responder] = connect({.mtu = IBV_MTU_4096});
    for (const size_t size : sizes_around(4 * KiB)) {
        ASSERT_EQ(requester.run(Work::write(local.first(size), remote)), IBV_WC_SUCCESS);
        EXPECT_TRUE(arrived(size));
    }

    const auto doomed = connect({.mtu = IBV_MTU_4096, .timeout = 12});
    sh("ip -n lab0 link set wire mtu 1500; ip -n lab1 link set wire mtu 1500");
    EXPECT_EQ(near.port().active_mtu, IBV_MTU_1024);
    EXPECT_NE(doomed.requester.run(Work::write(local, remote)), IBV_WC_SUCCESS);
    EXPECT_TRUE(carries_data(*this));
}

// There is no time-out, so only the packet's size can end these requests.
constexpr QpOptions beyond_the_link{.mtu = IBV_MTU_4096, .timeout = 0};

TEST_P(Network, PacketBeyondTheLinksMtuFailsItsRequestAtOnce) {
    for (const auto type : {IBV_QPT_RC, IBV_QPT_UC}) {
        for (const size_t size : {2 * KiB, memory_size}) {
            auto options = beyond_the_link;
            options.type = type;
            const auto [requester, responder] = connect(options);
            const auto small = Work::write(local.first(KiB), remote);
            requester.post({small, Work::write(local.first(size), remote), small});
            for (const auto status : {IBV_WC_SUCCESS, IBV_WC_LOC_LEN_ERR, IBV_WC_WR_FLUSH_ERR}) {
                ASSERT_EQ(requester.sent().status, status) << size;
            }
            EXPECT_EQ(requester.state(), IBV_QPS_ERR);
        }
    }
    EXPECT_TRUE(arrived(KiB));
}

TEST_P(Network, ResponseBeyondTheLinksMtuFailsItsReadAtOnce) {
    for (const size_t size : {2 * KiB, memory_size}) {
        const auto [requester, responder] = connect(beyond_the_link);
        ASSERT_EQ(requester.run(Work::read(local.first(KiB), remote)), IBV_WC_SUCCESS);
        ASSERT_EQ(requester.run(Work::read(local.first(size), remote)), IBV_WC_REM_OP_ERR);
        EXPECT_EQ(far.await_event(IBV_EVENT_QP_FATAL).element.qp, responder.qp());
    }
}

TEST_P(Network, ConnectionOutlivesALossOfCarrier) {
    const auto [requester, responder] = connect();
    ASSERT_TRUE(carries_data(*this, requester));
    sh("ip netns exec lab1 sysctl net.ipv6.conf.wire.keep_addr_on_down=1\n"
       "ip -n lab1 link set wire down");
    near.await_event(IBV_EVENT_PORT_ERR);
    EXPECT_EQ(near.port().state, IBV_PORT_DOWN);
    sh("ip -n lab1 link set wire up");
    near.await_event(IBV_EVENT_PORT_ACTIVE);
    EXPECT_EQ(near.port().state, IBV_PORT_ACTIVE);
    EXPECT_TRUE(carries_data(*this, requester));
}

TEST_P(Network, ConnectionFollowsTheRoute) {
    const auto [requester, responder] = connect();
    ASSERT_TRUE(carries_data(*this, requester));
    // Nobody has the gateway's address at first.
    const std::string gateway = GetParam().version == Ip::v4 ? "198.51.100.9" : "2001:db8:5::9";
    sh("ip -n lab0 route add " + far.address() + " via " + gateway);
    remote.clear();
    requester.post(Work::write(local, remote));
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    EXPECT_TRUE(all_zero(remote));
    sh("ip -n lab0 route delete " + far.address());
    EXPECT_EQ(requester.sent().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(same_bytes(local, remote));
}

TEST_P(Network, ConnectionFollowsTheNeighbour) {
    const auto [requester, responder] = connect();
    ASSERT_TRUE(carries_data(*this, requester));
    sh("ip -n lab1 link set wire address 02:00:00:00:05:05; ip -n lab0 neighbour flush dev wire");
    EXPECT_TRUE(carries_data(*this, requester));
}

TEST_P(Network, LosingTheAddressEndsInAnError) {
    const auto [requester, responder] = connect({.timeout = 14});
    sh("ip -n lab1 address flush dev wire");
    EXPECT_EQ(requester.run(Work::write(local, remote)), IBV_WC_RETRY_EXC_ERR);
}

TEST_P(Network, LostFlushResponseIsReplayed) {
    const auto pmem = Memory::on_dax(far, memory_size);
    const auto [requester, responder] = connect();
    ASSERT_TRUE(carries_data(*this, requester));
    sh("tc -n lab1 qdisc add dev wire root netem loss 100%");
    requester.post(Work::flush(pmem, IBV_FLUSH_PERSISTENT));
    wait_until([&] { return far.counter("flush_persistent") == 1; }, "the FLUSH to be done");
    sh("tc -n lab1 qdisc delete dev wire root");
    EXPECT_EQ(requester.sent().status, IBV_WC_SUCCESS);
    EXPECT_GE(far.counter("flush_replayed"), 1U);
    EXPECT_EQ(far.counter("flush_persistent"), 1U);
}

TEST_P(Network, DataSurvivesLossDuplicationAndReordering) {
    constexpr uint64_t rounds = 15;
    const auto [requester, responder] = connect({.timeout = 15});
    const Memory tally(far, 8);
    sh(R"(for space in lab0 lab1; do
              tc -n $space qdisc add dev wire root netem loss 3% duplicate 3% delay 1ms reorder 10%
          done)");
    for (uint64_t round = 0; round < rounds; round++) {
        ASSERT_TRUE(carries_data(*this, requester));
        responder.receive(remote, round);
        ASSERT_TRUE(requester.run_all({Work::send(local.first(5000)),
                                       Work::fetch_add(local.from(memory_size - 8), tally, 1)}));
        EXPECT_EQ(responder.received().wr_id, round);
    }
    EXPECT_EQ(tally.word(), rounds);
    EXPECT_GT(far.counter("duplicate_request") + far.counter("out_of_seq_request"), 0U);
}

} // namespace
} // namespace selftest
