// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Completion queues and their events.
#include <fixtures/pair.hpp>

#include <thread>

namespace selftest {
namespace {

class Cq : public testing::Test, public Pair {
protected:
    /// Adds receive completions to `cq`.
    void produce(uint64_t first, uint64_t end, unsigned flags = 0) const {
        for (auto id = first; id < end; id++) {
            connection.responder.receive({}, id);
            ASSERT_EQ(connection.requester.run(Work::send({}).with_flags(flags)), IBV_WC_SUCCESS);
        }
    }

    void consume(uint64_t first, uint64_t end) const {
        for (auto id = first; id < end; id++) {
            ASSERT_EQ(next_completion(cq.get()).wr_id, id);
        }
    }

    void arm(bool solicited_only) const {
        check(ibv_req_notify_cq(cq.get(), solicited_only ? 1 : 0), "arm a CQ");
    }

    void take_event() const {
        wait_until([&] { return is_readable(channel->fd); }, "a completion event");
        ibv_cq* source = nullptr;
        void* context = nullptr;
        check(ibv_get_cq_event(channel.get(), &source, &context), "read a completion event");
        ibv_ack_cq_events(source, 1);
        EXPECT_EQ(source, cq.get());
    }

    verbs::CompChannel channel =
        own<verbs::CompChannel>(ibv_create_comp_channel(far.context()), "create a channel");
    verbs::Cq cq = far.create_cq(15, channel.get());
    Connection connection = connect({}, {.depth = 256, .receive_cq = cq.get()});
};

TEST_F(Cq, WrapsWhenFilledToTheBrim) {
    const auto size = static_cast<uint64_t>(cq->cqe);
    for (uint64_t first = 0; first < 5 * size; first += size) {
        produce(first, first + size);
        consume(first, first + size);
    }
    EXPECT_TRUE(is_empty(cq.get()));
    EXPECT_EQ(far.count_events(IBV_EVENT_CQ_ERR), 0);
}

TEST_F(Cq, OverflowRaisesItsEventAndKeepsOldEntries) {
    produce(0, cq->cqe);
    connection.responder.receive({}, cq->cqe);
    connection.requester.post(Work::send({}));
    EXPECT_EQ(far.await_event(IBV_EVENT_CQ_ERR).element.cq, cq.get());
    consume(0, cq->cqe);
}

TEST_F(Cq, MessageThatFindsItFullIsNotAcknowledged) {
    produce(0, cq->cqe);
    for (const auto& work : {Work::send(local.first(8)), Work::send(local.first(5 * KiB)),
                             Work::write(local.first(8), remote).with_immediate(1)}) {
        const auto [requester, responder] = connect({}, {.receive_cq = cq.get()});
        responder.receive(remote);
        ASSERT_EQ(requester.run(work), IBV_WC_REM_OP_ERR);
        EXPECT_EQ(far.await_event(IBV_EVENT_QP_FATAL).element.qp, responder.qp());
        EXPECT_EQ(responder.state(), IBV_QPS_ERR);
    }
    consume(0, cq->cqe);
}

TEST_F(Cq, UnreliableMessageThatFindsItFullFailsTheQp) {
    produce(0, cq->cqe);
    const auto path = near.ah_to(far.gid());
    for (const auto type : {IBV_QPT_UC, IBV_QPT_UD}) {
        const auto [sender, receiver] =
            connect({.type = type}, {.type = type, .receive_cq = cq.get()});
        const auto work = Work::send(local.first(8));
        receiver.receive(remote);
        sender.post(type == IBV_QPT_UD ? work.to(path, receiver.number()) : work);
        receiver.await_state(IBV_QPS_ERR);
        EXPECT_EQ(far.await_event(IBV_EVENT_QP_FATAL).element.qp, receiver.qp());
    }
}

/// Programs that signal every send and never poll work on the kernel's own rxe.
TEST_F(Cq, SendThatFindsItFullLeavesTheQpWorking) {
    produce(0, cq->cqe);
    const Connection back(far, near, {.send_cq = cq.get()}, {});
    for (int round = 0; round < 2; round++) {
        back.responder.receive(local);
        back.requester.post(Work::send(remote.first(8)));
        ASSERT_EQ(back.responder.received().status, IBV_WC_SUCCESS);
        if (round == 0) {
            far.await_event(IBV_EVENT_CQ_ERR);
        }
    }
    EXPECT_EQ(back.requester.state(), IBV_QPS_RTS);
}

TEST_F(Cq, ResizeKeepsEntries) {
    produce(0, 10);
    consume(0, 8);
    produce(10, 20);
    EXPECT_EQ(ibv_resize_cq(cq.get(), 3), EINVAL);
    ASSERT_EQ(ibv_resize_cq(cq.get(), 100), 0);
    EXPECT_GE(cq->cqe, 100);
    produce(20, 100);
    consume(8, 95);
    ASSERT_EQ(ibv_resize_cq(cq.get(), 5), 0);
    consume(95, 100);
    EXPECT_TRUE(is_empty(cq.get()));
}

TEST_F(Cq, ResizeUnderTrafficLosesNothing) {
    constexpr int count = 500;
    ASSERT_EQ(ibv_resize_cq(cq.get(), count), 0);
    const std::jthread producer([&] { produce(0, count); });
    for (int id = 0; id < count; id += 5) {
        ASSERT_EQ(ibv_resize_cq(cq.get(), count << (id % 2)), 0);
        consume(id, id + 5);
    }
    EXPECT_TRUE(is_empty(cq.get()));
}

TEST_F(Cq, ArmingGivesOneEvent) {
    produce(0, 1);
    consume(0, 1);
    EXPECT_FALSE(is_readable(channel->fd));
    arm(false);
    produce(1, 4);
    take_event();
    consume(1, 4);
    EXPECT_FALSE(is_readable(channel->fd));
}

TEST_F(Cq, SolicitedArmingWaitsForTheFlagOrAnError) {
    arm(true);
    produce(0, 2);
    consume(0, 2);
    EXPECT_FALSE(is_readable(channel->fd));
    produce(2, 3, IBV_SEND_SOLICITED);
    take_event();

    arm(true);
    connection.responder.receive({});
    connection.responder.move_to(IBV_QPS_ERR);
    take_event();
}

TEST_F(Cq, NoWakeUpIsLost) {
    constexpr uint64_t count = 500;
    ASSERT_EQ(ibv_resize_cq(cq.get(), count), 0);
    arm(false);
    const std::jthread producer([&] { produce(0, count); });
    for (uint64_t seen = 0; seen < count;) {
        take_event();
        arm(false);
        for (ibv_wc done{}; ibv_poll_cq(cq.get(), 1, &done) == 1; seen++) {
            ASSERT_EQ(done.wr_id, seen);
        }
    }
}

} // namespace
} // namespace selftest
