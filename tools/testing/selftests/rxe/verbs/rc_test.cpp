// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Reliable connections: what succeeds.
#include <fixtures/pair.hpp>

#include <arpa/inet.h>

#include <set>

namespace selftest {
namespace {

DATA_PATH_SUITE(Rc, two_devices, one_device, ipv6, classic);

TEST_P(Rc, SendCompletesAtBothEnds) {
    const auto [requester, responder] = connect();
    responder.receive(remote, 11);
    const auto sent = requester.complete(Work::send(local.first(5000)).with_id(12));
    EXPECT_EQ(sent.status, IBV_WC_SUCCESS);
    EXPECT_EQ(sent.opcode, IBV_WC_SEND);
    EXPECT_EQ(sent.wr_id, 12U);
    EXPECT_EQ(sent.qp_num, requester.number());
    const auto got = responder.received();
    EXPECT_EQ(got.status, IBV_WC_SUCCESS);
    EXPECT_EQ(got.opcode, IBV_WC_RECV);
    EXPECT_EQ(got.wr_id, 11U);
    EXPECT_EQ(got.byte_len, 5000U);
    EXPECT_EQ(got.qp_num, responder.number());
    EXPECT_EQ(got.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), 0U);
    EXPECT_TRUE(arrived(5000));
}

TEST_P(Rc, SizesAroundTheMtuArriveExactly) {
    const auto [requester, responder] = connect();
    for (const size_t size : sizes_around(KiB)) {
        SCOPED_TRACE(size);
        responder.receive(remote);
        ASSERT_EQ(requester.run(Work::send(local.first(size))), IBV_WC_SUCCESS);
        EXPECT_EQ(responder.received().byte_len, size);
        EXPECT_TRUE(arrived(size));

        remote.clear();
        ASSERT_EQ(requester.run(Work::write(local.first(size), remote)), IBV_WC_SUCCESS);
        EXPECT_TRUE(arrived(size));

        remote.clear();
        const auto done = responder.complete(Work::read(remote.first(size), local));
        ASSERT_EQ(done.status, IBV_WC_SUCCESS);
        EXPECT_EQ(done.opcode, IBV_WC_RDMA_READ);
        EXPECT_EQ(done.byte_len, size);
        EXPECT_TRUE(arrived(size));
        remote.clear();
    }
}

TEST_P(Rc, SmallMtusCarryTheSameBytes) {
    for (const auto mtu : {IBV_MTU_256, IBV_MTU_512}) {
        remote.clear();
        EXPECT_EQ(connect({.mtu = mtu}).requester.run(Work::write(local.first(70001), remote)),
                  IBV_WC_SUCCESS);
        EXPECT_TRUE(arrived(70001));
    }
}

TEST_P(Rc, MessagesMayExceedTheSendWindow) {
    const Memory from(near, (3 * MiB) + 5);
    const Memory there(far, from.length);
    const Memory back(near, from.length);
    from.fill(2);
    EXPECT_TRUE(connect().requester.run_all({Work::write(from, there), Work::read(back, there)}));
    EXPECT_TRUE(same_bytes(from, back));
}

TEST_P(Rc, ImmediatesReachTheReceiver) {
    const auto [requester, responder] = connect();
    for (const uint32_t size : {0, 100, 3000}) {
        SCOPED_TRACE(size);
        responder.receive(remote);
        responder.receive({});
        ASSERT_TRUE(requester.run_all({Work::send(local.first(size)).with_immediate(size + 1),
                                       Work::write(local.first(size), remote).with_immediate(9)}));
        for (const auto& [opcode, value] :
             {std::pair{IBV_WC_RECV, size + 1}, {IBV_WC_RECV_RDMA_WITH_IMM, 9}}) {
            const auto got = responder.received();
            EXPECT_EQ(got.opcode, opcode);
            EXPECT_EQ(got.wc_flags & IBV_WC_WITH_IMM, IBV_WC_WITH_IMM);
            EXPECT_EQ(ntohl(got.imm_data), value);
            EXPECT_EQ(got.byte_len, size);
        }
        EXPECT_TRUE(arrived(size));
    }
}

/// The same bytes as whole.first(5000), in entries of unequal length.
Scatter ragged(const Slice& whole) {
    return {whole.at(0, 3),    whole.at(3, 0),       whole.at(3, 1021), whole.at(1024, 1),
            whole.at(1025, 0), whole.at(1025, 3975), whole.at(5000, 0)};
}

TEST_P(Rc, ScatterEntriesMayBeUnequalOrEmpty) {
    const auto [requester, responder] = connect();
    responder.receive(ragged(remote));
    ASSERT_EQ(requester.run(Work::send(ragged(local))), IBV_WC_SUCCESS);
    EXPECT_EQ(responder.received().byte_len, 5000U);
    EXPECT_TRUE(arrived(5000));

    remote.clear();
    ASSERT_EQ(requester.run(Work::write(ragged(local), remote)), IBV_WC_SUCCESS);
    EXPECT_TRUE(arrived(5000));

    const Memory back(near, 6000);
    ASSERT_EQ(requester.run(Work::read(ragged(back), remote)), IBV_WC_SUCCESS);
    EXPECT_TRUE(same_bytes(remote.first(back.length), back));
}

TEST_P(Rc, ScatterEntriesMayLieInDifferentRegions) {
    const Memory other(near, 2000);
    other.fill(3);
    const Scatter parts{local.at(7, 2000), other, local.at(1, 2000)};
    ASSERT_EQ(connect().requester.run(Work::write(parts, remote)), IBV_WC_SUCCESS);
    for (size_t i = 0; i < parts.size(); i++) {
        EXPECT_TRUE(same_bytes(parts[i], remote.at(i * 2000, 2000)));
    }
}

TEST_P(Rc, InlineDataNeedsNoKey) {
    const auto [requester, responder] = connect({.inline_bytes = 400, .mtu = IBV_MTU_256});
    for (const size_t size : {2, 256, 400}) {
        const auto keyless = local.first(size).with_key(0);
        const Scatter parts{keyless.first(1), keyless.from(1)};
        responder.receive(remote);
        ASSERT_EQ(requester.run(Work::send(parts).inlined()), IBV_WC_SUCCESS);
        EXPECT_EQ(responder.received().byte_len, size);
        EXPECT_TRUE(arrived(size));
        remote.clear();
        ASSERT_EQ(requester.run(Work::write(parts, remote).inlined()), IBV_WC_SUCCESS);
        EXPECT_TRUE(arrived(size));
    }
}

TEST_P(Rc, EmptyTransfersNeedNoKey) {
    EXPECT_TRUE(connect().requester.run_all({Work::write({}, {}), Work::read({}, {})}));
}

TEST_P(Rc, AtomicsReturnTheOldValue) {
    const auto [requester, responder] = connect();
    remote.set_word(UINT64_MAX);
    auto done = requester.complete(Work::fetch_add(local, remote, 0x100000006));
    EXPECT_EQ(done.status, IBV_WC_SUCCESS);
    EXPECT_EQ(done.opcode, IBV_WC_FETCH_ADD);
    EXPECT_EQ(local.word(), UINT64_MAX);

    done = requester.complete(Work::compare_swap(local, remote, 5, 1));
    EXPECT_EQ(done.opcode, IBV_WC_COMP_SWAP);
    EXPECT_EQ(local.word(), 0x100000005U);
    EXPECT_EQ(remote.word(), 0x100000005U);

    EXPECT_EQ(requester.run(Work::compare_swap(local, remote, 0x100000005, 42)), IBV_WC_SUCCESS);
    EXPECT_EQ(remote.word(), 42U);
}

DATA_PATH_SUITE(RcOrder, two_devices, one_device);

TEST_P(RcOrder, AtomicsOfTwoConnectionsDoNotInterleave) {
    constexpr size_t each = 60;
    const std::array connections{connect(), connect()};
    for (size_t i = 0; i < 2 * each; i++) {
        connections.at(i % 2).requester.post(Work::fetch_add(local.from(8 * i), remote, 1));
    }
    for (size_t i = 0; i < 2 * each; i++) {
        ASSERT_EQ(connections.at(i % 2).requester.sent().status, IBV_WC_SUCCESS);
    }
    std::set<uint64_t> tickets;
    for (size_t i = 0; i < 2 * each; i++) {
        tickets.insert(local.from(8 * i).word());
    }
    EXPECT_EQ(tickets.size(), 2 * each);
    EXPECT_EQ(remote.word(), 2 * each);
}

TEST_P(RcOrder, FenceWaitsForEarlierReads) {
    const auto source = remote.first(memory_size / 2);
    const auto copy = remote.from(source.length);
    const auto relay = local.first(source.length);
    source.fill(5);
    EXPECT_TRUE(connect().requester.run_all(
        {Work::read(relay, source), Work::write(relay, copy).with_flags(IBV_SEND_FENCE)}));
    EXPECT_TRUE(same_bytes(source, copy));
}

TEST_P(RcOrder, ReadsWaitForCredits) {
    const Memory back(near, memory_size);
    remote.fill(6);
    std::vector<Work> batch;
    for (size_t offset = 0; offset < memory_size; offset += 4 * KiB) {
        batch.push_back(Work::read(back.at(offset, 4 * KiB), remote.from(offset)));
    }
    EXPECT_TRUE(connect({.initiator_depth = 2, .responder_depth = 2}).requester.run_all(batch));
    EXPECT_TRUE(same_bytes(remote, back));
}

TEST_P(RcOrder, PsnWraps) {
    const Memory back(near, 8 * KiB);
    for (const uint32_t before_wrap : {1, 4, 9, 12, 18, 19}) {
        back.clear();
        EXPECT_TRUE(connect({.psn = 0x1000000 - before_wrap})
                        .requester.run_all({Work::write(local.first(back.length), remote),
                                            Work::flush(remote), Work::read(back, remote),
                                            Work::fetch_add(local.from(back.length), remote, 0),
                                            Work::atomic_write(remote, 0), Work::flush(remote)}))
            << before_wrap;
        EXPECT_TRUE(same_bytes(local.first(back.length), back));
    }
}

TEST_P(RcOrder, OnlySignaledRequestsComplete) {
    const auto write = Work::write(local.first(64), remote);
    const auto quiet = connect();
    quiet.requester.post({write.unsignaled().with_id(1), write.with_id(2)});
    EXPECT_EQ(quiet.requester.sent().wr_id, 2U);
    EXPECT_TRUE(is_empty(quiet.requester.qp()->send_cq));
    EXPECT_TRUE(connect({.signal_all = true}).requester.run_all({write.unsignaled(), write}));
}

TEST_P(RcOrder, FullQueuesCanBeRefilledAtOnce) {
    const auto [requester, responder] = connect({.depth = 3});
    const auto depth = requester.capacity().max_send_wr;
    for (uint32_t i = 0; i < 200 + depth; i++) {
        if (i >= depth) {
            ASSERT_EQ(requester.sent().wr_id, i - depth);
            ASSERT_EQ(responder.received().wr_id, i - depth);
        }
        responder.receive(remote, i);
        requester.post(Work::send(local.first(8)).with_id(i));
    }
}

TEST_P(RcOrder, BothDirectionsRunAtOnce) {
    const auto [left, right] = connect();
    const auto half = memory_size / 2;
    remote.from(half).fill(7);
    for (int i = 0; i < 8; i++) {
        left.post(Work::write(local.first(half), remote));
        right.post(Work::write(remote.from(half), local.from(half)));
    }
    for (int i = 0; i < 8; i++) {
        ASSERT_EQ(left.sent().status, IBV_WC_SUCCESS);
        ASSERT_EQ(right.sent().status, IBV_WC_SUCCESS);
    }
    EXPECT_TRUE(same_bytes(local, remote));
}

TEST(RcLoop, QpMayBeItsOwnPeer) {
    const Host host;
    const Memory from(host, 9000);
    const Memory to(host, from.length);
    const Endpoint self(host);
    self.connect(self.address());
    from.fill(1);
    self.receive(to);
    EXPECT_TRUE(self.run_all({Work::send(from), Work::flush(to)}));
    EXPECT_TRUE(same_bytes(from, to));
}

} // namespace
} // namespace selftest
