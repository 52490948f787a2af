// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Reliable connections: what fails, or has to wait.
#include <fixtures/pair.hpp>

#include <thread>

#include <bit>

namespace selftest {
namespace {

DATA_PATH_SUITE(RcErrors, two_devices, one_device);

TEST_P(RcErrors, RemoteKeyMustGrantTheOperation) {
    const auto without = [&](unsigned right) { return Memory(far, KiB, ram_rights & ~right); };
    const auto small = local.first(KiB);
    EXPECT_EQ(attempt(Work::write(small, without(IBV_ACCESS_REMOTE_WRITE))), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::read(small, without(IBV_ACCESS_REMOTE_READ))), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::fetch_add(small, without(IBV_ACCESS_REMOTE_ATOMIC), 1)),
              IBV_WC_REM_ACCESS_ERR);
}

TEST_P(RcErrors, QpMustGrantTheOperation) {
    for (const auto& [work, right] :
         {std::pair{Work::write(local, remote), IBV_ACCESS_REMOTE_WRITE},
          {Work::read(local, remote), IBV_ACCESS_REMOTE_READ},
          {Work::fetch_add(local, remote, 1), IBV_ACCESS_REMOTE_ATOMIC}}) {
        EXPECT_EQ(attempt(work, {.access = remote_rights & ~right}), IBV_WC_REM_INV_REQ_ERR)
            << right;
    }
    EXPECT_TRUE(all_zero(remote));
}

TEST_P(RcErrors, RemoteRangeMustBeInBounds) {
    EXPECT_EQ(attempt(Work::write(local, remote.from(1))), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::read(local, remote.from(1))), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::fetch_add(local, remote.from(memory_size), 1)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(all_zero(remote));
}

TEST_P(RcErrors, RemoteKeyMustBeOfTheQpsDomain) {
    const Host stranger(far.name());
    const Memory foreign(stranger, memory_size);
    EXPECT_EQ(attempt(Work::write(local, foreign)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(all_zero(foreign));
}

TEST_P(RcErrors, DeregisteredKeyDiesOnALiveConnection) {
    const auto [requester, responder] = connect();
    ASSERT_EQ(requester.run(Work::write(local.first(64), remote)), IBV_WC_SUCCESS);
    remote.deregister();
    remote.clear();
    EXPECT_EQ(requester.run(Work::write(local.first(64), remote)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(all_zero(remote));
    EXPECT_EQ(far.await_event(IBV_EVENT_QP_ACCESS_ERR).element.qp, responder.qp());
}

TEST_P(RcErrors, NothingLandsAfterDeregistration) {
    const auto [requester, responder] = connect();
    requester.post(std::vector(60, Work::write(local, remote)));
    wait_until([&] { return remote.word() != 0; }, "the first bytes");
    remote.deregister();
    remote.clear();
    for (int i = 0; i < 60; i++) {
        std::ignore = requester.sent();
    }
    EXPECT_TRUE(all_zero(remote));
}

TEST_P(RcErrors, LocalKeyIsChecked) {
    const Memory read_only(near, KiB, 0);
    const Host stranger(near.name());
    const Memory foreign(stranger, KiB);
    for (const auto& work :
         {Work::write(local.with_key(local.lkey ^ 1U), remote), Work::write(foreign, remote),
          Work::write(local.at(memory_size - 1, 2), remote), Work::read(read_only, remote),
          Work::fetch_add(read_only, remote, 0)}) {
        EXPECT_EQ(attempt(work), IBV_WC_LOC_PROT_ERR) << work.opcode;
    }
}

TEST_P(RcErrors, AtomicsMustBeAligned) {
    EXPECT_EQ(attempt(Work::fetch_add(local, remote.from(4), 1)), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_TRUE(all_zero(remote));
}

TEST_P(RcErrors, ReadsAndAtomicsNeedResponderResources) {
    for (const auto& work : {Work::read(local, remote), Work::fetch_add(local, remote, 1)}) {
        EXPECT_EQ(attempt(work, {.responder_depth = 0}), IBV_WC_REM_INV_REQ_ERR);
    }
}

TEST_P(RcErrors, SendMustFitTheReceive) {
    const auto [requester, responder] = connect();
    responder.receive(remote.first(2999));
    EXPECT_EQ(requester.run(Work::send(local.first(3000))), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(responder.received().status, IBV_WC_LOC_LEN_ERR);
    EXPECT_TRUE(all_zero(remote.from(2999)));
}

TEST_P(RcErrors, ReceiveKeyIsChecked) {
    const Memory read_only(far, KiB, 0);
    const auto [requester, responder] = connect();
    responder.receive(read_only);
    EXPECT_EQ(requester.run(Work::send(local.first(64))), IBV_WC_REM_OP_ERR);
    EXPECT_EQ(responder.received().status, IBV_WC_LOC_PROT_ERR);
    EXPECT_TRUE(all_zero(read_only));
}

TEST_P(RcErrors, FailureFlushesWhatFollows) {
    const auto [requester, responder] = connect();
    const auto good = Work::write(local.first(64), remote);
    requester.receive(local, 9);
    requester.post({good.with_id(1), Work::write(local, remote.with_key(0)).unsignaled().with_id(2),
                    good.unsignaled().with_id(3)});
    uint64_t id = 1;
    for (const auto status : {IBV_WC_SUCCESS, IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR}) {
        const auto done = requester.sent();
        EXPECT_EQ(done.status, status);
        EXPECT_EQ(done.wr_id, id++);
    }
    EXPECT_EQ(requester.received().status, IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(requester.state(), IBV_QPS_ERR);
}

TEST_P(RcErrors, KernelOnlyOpcodesAreRefused) {
    const auto fast_registration = std::bit_cast<ibv_wr_opcode>(0x20);
    for (const auto opcode : {IBV_WR_TSO, IBV_WR_DRIVER1, fast_registration}) {
        const auto [requester, responder] = Pair::connect({.posting = Posting::classic});
        if (errno_of([&] { requester.post(Work{.opcode = opcode}); }) == 0) {
            EXPECT_EQ(requester.sent().status, IBV_WC_LOC_QP_OP_ERR) << opcode;
        }
    }
}

TEST_P(RcErrors, SilentPeerUsesUpTheRetries) {
    auto [requester, responder] = connect({.timeout = 10, .retries = 2});
    responder.destroy();
    EXPECT_EQ(requester.run(Work::write(local, remote)), IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQ(requester.state(), IBV_QPS_ERR);
}

TEST_P(RcErrors, RetryReachesALatePeer) {
    const Endpoint requester(near, {.timeout = 16});
    const Endpoint responder(far);
    requester.connect(responder.address());
    requester.post({Work::write(local, remote).unsignaled(), Work::flush(remote)});
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    responder.connect(requester.address());
    EXPECT_EQ(requester.sent().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(same_bytes(local, remote));
}

TEST_P(RcErrors, MissingReceiveUsesUpTheRnrRetries) {
    for (const uint8_t retries : {0, 3}) {
        EXPECT_EQ(connect({.rnr_retries = retries}).requester.run(Work::send(local.first(64))),
                  IBV_WC_RNR_RETRY_EXC_ERR);
    }
}

TEST_P(RcErrors, UnlimitedRnrRetriesWaitOutTheTimer) {
    using namespace std::chrono_literals;
    constexpr uint8_t timer_of_41_ms = 24;
    const auto [requester, responder] = connect({.rnr_timer = timer_of_41_ms});
    const auto retries = [&] { return near.counter("rcvd_rnr_err"); };
    const auto before = retries();
    const auto start = std::chrono::steady_clock::now();
    requester.post(Work::send(local.first(3000)));
    wait_until([&] { return retries() >= before + 10; }, "more RNR NAKs than any finite limit");
    // A slow machine only lengthens this; a requester that spins shortens it.
    EXPECT_GE(std::chrono::steady_clock::now() - start, 9 * 40ms);
    EXPECT_TRUE(is_empty(requester.qp()->send_cq));
    responder.receive(remote);
    EXPECT_EQ(requester.sent().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(arrived(3000));
}

TEST_P(RcErrors, WriteWithImmediateWaitsForAReceive) {
    const auto [requester, responder] = connect();
    const auto before = near.counter("rcvd_rnr_err");
    requester.post(Work::write(local.first(5000), remote).with_immediate(1));
    wait_until([&] { return near.counter("rcvd_rnr_err") > before; }, "an RNR NAK");
    responder.receive({});
    EXPECT_EQ(requester.sent().status, IBV_WC_SUCCESS);
    EXPECT_EQ(responder.received().byte_len, 5000U);
    EXPECT_TRUE(arrived(5000));
}

} // namespace
} // namespace selftest
