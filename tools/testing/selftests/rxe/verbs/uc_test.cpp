// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Unreliable connections.
#include <fixtures/pair.hpp>

#include <arpa/inet.h>

namespace selftest {
namespace {

constexpr QpOptions uc{.type = IBV_QPT_UC};

DATA_PATH_SUITE(Uc, two_devices, one_device, ipv6, classic);

TEST_P(Uc, SizesAroundTheMtuArriveExactly) {
    const auto [requester, responder] = connect(uc);
    for (const size_t size : sizes_around(KiB)) {
        const auto from = local.first(size);
        for (const auto& work : {Work::send(from), Work::write(from, remote)}) {
            SCOPED_TRACE(size);
            remote.clear();
            responder.receive(remote);
            ASSERT_EQ(requester.run(work.with_immediate(size)), IBV_WC_SUCCESS);
            const auto got = responder.received();
            EXPECT_EQ(got.status, IBV_WC_SUCCESS);
            EXPECT_EQ(got.byte_len, size);
            EXPECT_EQ(ntohl(got.imm_data), size);
            EXPECT_TRUE(arrived(size));
        }
    }
}

DATA_PATH_SUITE(UcRules, two_devices, one_device);

TEST_P(UcRules, RefusedWriteIsDroppedAndTheQpLives) {
    const auto [requester, responder] = connect(uc);
    responder.receive(remote);
    ASSERT_TRUE(
        requester.run_all({Work::write(local.first(3000), remote.with_key(remote.rkey ^ 1U)),
                           Work::send(local.first(10))}));
    EXPECT_EQ(responder.received().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(arrived(10));
}

TEST_P(UcRules, SendWithoutAReceiveIsDropped) {
    const auto [requester, responder] = connect(uc);
    const auto marker = remote.from(memory_size - 8);
    ASSERT_TRUE(
        requester.run_all({Work::send(local.first(3000)), Work::write(local.first(8), marker)}));
    wait_until([&] { return marker.word() == local.word(); }, "the WRITE after the SEND");
    responder.receive(remote);
    ASSERT_EQ(requester.run(Work::send(local.first(10))), IBV_WC_SUCCESS);
    EXPECT_EQ(responder.received().byte_len, 10U);
}

TEST_P(UcRules, ReceiverFollowsAJumpInPsn) {
    const Endpoint requester(near, uc);
    const Endpoint responder(far, uc);
    auto behind = requester.address();
    behind.psn -= 100;
    responder.connect(behind);
    requester.connect(responder.address());
    responder.receive(remote);
    ASSERT_EQ(requester.run(Work::send(local.first(3000))), IBV_WC_SUCCESS);
    EXPECT_EQ(responder.received().byte_len, 3000U);
}

TEST_P(UcRules, ReadsAndAtomicsAreRefused) {
    for (const auto& work : {Work::read(local, remote), Work::fetch_add(local, remote, 1)}) {
        const auto [requester, responder] =
            Pair::connect({.type = IBV_QPT_UC, .posting = Posting::classic});
        if (errno_of([&] { requester.post(work); }) == 0) {
            EXPECT_EQ(requester.sent().status, IBV_WC_LOC_QP_OP_ERR);
        }
    }
    EXPECT_TRUE(all_zero(remote));
}

} // namespace
} // namespace selftest
