// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Datagrams to one QP.
#include <fixtures/pair.hpp>

#include <arpa/inet.h>

#include <bit>

namespace selftest {
namespace {

constexpr QpOptions ud{.type = IBV_QPT_UD};

DATA_PATH_SUITE(Ud, two_devices, one_device, ipv6, classic);

TEST_P(Ud, PayloadFollowsTheNetworkHeader) {
    const auto [sender, receiver] = connect(ud);
    const auto path = near.ah_to(far.gid());
    for (const size_t size : {0, 1, 2, 3, 4, 1023, 1024}) {
        SCOPED_TRACE(size);
        receiver.receive(remote);
        const auto work = Work::send(local.first(size)).with_immediate(size);
        ASSERT_EQ(sender.run(work.to(path, receiver.number())), IBV_WC_SUCCESS);
        const auto got = receiver.received();
        EXPECT_EQ(got.status, IBV_WC_SUCCESS);
        EXPECT_EQ(got.byte_len, grh_size + size);
        EXPECT_EQ(got.src_qp, sender.number());
        EXPECT_EQ(got.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
        EXPECT_EQ(ntohl(got.imm_data), size);
        EXPECT_TRUE(same_bytes(local.first(size), remote.at(grh_size, size)));
        EXPECT_TRUE(all_zero(remote.from(grh_size + size)));
    }
}

TEST_P(Ud, HeaderIsEnoughToReply) {
    const auto [sender, receiver] = connect(ud);
    const auto path = near.ah_to(far.gid());
    receiver.receive({remote.first(grh_size), remote.from(KiB)});
    ASSERT_EQ(sender.run(Work::send(local.first(64)).inlined().to(path, receiver.number())),
              IBV_WC_SUCCESS);
    auto got = receiver.received();
    const auto back = own<verbs::Ah>(
        ibv_create_ah_from_wc(far.pd(), &got, std::bit_cast<ibv_grh*>(remote.data), port_number),
        "make an address handle from a completion");

    sender.receive(local.from(KiB));
    ASSERT_EQ(receiver.run(Work::send(remote.at(KiB, 64)).to(back, got.src_qp)), IBV_WC_SUCCESS);
    EXPECT_EQ(sender.received().src_qp, receiver.number());
    EXPECT_TRUE(same_bytes(local.first(64), local.at(KiB + grh_size, 64)));
}

TEST_P(Ud, ServiceLevelTellsTheIpVersion) {
    const auto [sender, receiver] = connect(ud);
    const auto path = near.ah_to(far.gid());
    receiver.receive(remote);
    ASSERT_EQ(sender.run(Work::send(local.first(1)).to(path, receiver.number())), IBV_WC_SUCCESS);
    EXPECT_EQ(receiver.received().sl, GetParam().version == Ip::v4 ? 2 : 1);
}

DATA_PATH_SUITE(UdRules, two_devices, one_device);

TEST_P(UdRules, QkeyMustMatch) {
    constexpr uint32_t the_senders_own = 0x80000000;
    const auto [sender, receiver] = connect(ud);
    const auto path = near.ah_to(far.gid());
    receiver.receive(remote);
    ASSERT_TRUE(
        sender.run_all({Work::send(local.first(1)).to(path, receiver.number(), default_qkey + 1),
                        Work::send(local.first(2)).to(path, receiver.number(), the_senders_own)}));
    EXPECT_EQ(receiver.received().byte_len, grh_size + 2);
}

TEST_P(UdRules, EachRequestHasItsOwnDestination) {
    const auto [sender, there] = connect(ud);
    const Endpoint here(near, ud);
    const auto out = near.ah_to(far.gid());
    const auto home = near.ah_to(near.gid());
    std::vector<Work> batch;
    for (size_t size = 0; size < 10; size++) {
        there.receive(remote);
        here.receive(local.from(KiB));
        batch.push_back(Work::send(local.first(size)).to(out, there.number()));
        batch.push_back(Work::send(local.first(100 + size)).to(home, here.number()));
    }
    ASSERT_TRUE(sender.run_all(batch));
    for (size_t size = 0; size < 10; size++) {
        EXPECT_EQ(there.received().byte_len, grh_size + size);
        EXPECT_EQ(here.received().byte_len, grh_size + 100 + size);
    }
}

TEST_P(UdRules, DatagramAboveTheMtuNeverArrives) {
    const auto [sender, receiver] = connect(ud);
    const Endpoint second(near, ud);
    const auto path = near.ah_to(far.gid());
    receiver.receive(remote);
    std::ignore = sender.run(Work::send(local.first(4097)).to(path, receiver.number()));
    ASSERT_EQ(second.run(Work::send(local.first(1)).to(path, receiver.number())), IBV_WC_SUCCESS);
    EXPECT_EQ(receiver.received().src_qp, second.number());
}

TEST_P(UdRules, DatagramTooLongForTheReceiveIsDropped) {
    const auto [sender, receiver] = connect(ud);
    const auto path = near.ah_to(far.gid());
    const auto dropped = far.counter("bad_packet");
    receiver.receive(remote.first(64), 7);
    for (const size_t size : {500, 25, 10}) {
        ASSERT_EQ(sender.run(Work::send(local.first(size)).to(path, receiver.number())),
                  IBV_WC_SUCCESS);
    }
    const auto got = receiver.received();
    EXPECT_EQ(got.status, IBV_WC_SUCCESS);
    EXPECT_EQ(got.wr_id, 7U);
    EXPECT_EQ(got.byte_len, grh_size + 10);
    EXPECT_TRUE(same_bytes(local.first(10), remote.at(grh_size, 10)));
    EXPECT_TRUE(all_zero(remote.from(grh_size + 10)));
    EXPECT_EQ(far.counter("bad_packet"), dropped + 2);
}

TEST_P(UdRules, DroppedDatagramLeavesASharedReceiveToOtherQps) {
    const auto shared = far.create_srq(1);
    const Endpoint sender(near, ud);
    const Endpoint first(far, {.type = IBV_QPT_UD, .srq = shared.get()});
    const Endpoint second(far, {.type = IBV_QPT_UD, .srq = shared.get()});
    const auto path = near.ah_to(far.gid());
    const auto dropped = far.counter("bad_packet");
    post_receive(shared.get(), remote.first(64));
    ASSERT_EQ(sender.run(Work::send(local.first(500)).to(path, first.number())), IBV_WC_SUCCESS);
    wait_until([&] { return far.counter("bad_packet") > dropped; }, "the datagram to be dropped");
    ASSERT_EQ(sender.run(Work::send(local.first(24)).to(path, second.number())), IBV_WC_SUCCESS);
    EXPECT_EQ(second.received().byte_len, 64U);
}

} // namespace
} // namespace selftest
