// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Shared receive queues.
#include <fixtures/pair.hpp>

namespace selftest {
namespace {

class Srq : public testing::Test, public Pair {
protected:
    [[nodiscard]] Connection attach(ibv_qp_type type = IBV_QPT_RC) const {
        return connect({.type = type}, {.type = type, .srq = srq.get()});
    }

    void post_receives(uint64_t first, uint64_t end) const {
        for (auto id = first; id < end; id++) {
            post_receive(srq.get(), remote.at(id * KiB, KiB), id);
        }
    }

    /// The receive that one more SEND uses.
    [[nodiscard]] uint64_t consume(const Connection& connection) const {
        EXPECT_EQ(connection.requester.run(Work::send(local.first(8))), IBV_WC_SUCCESS);
        return connection.responder.received().wr_id;
    }

    [[nodiscard]] int modify(ibv_srq_attr attributes, int mask) const {
        return ibv_modify_srq(srq.get(), &attributes, mask);
    }

    [[nodiscard]] ibv_srq_attr query() const {
        ibv_srq_attr attributes{};
        check(ibv_query_srq(srq.get(), &attributes), "query an SRQ");
        return attributes;
    }

    verbs::Srq srq = far.create_srq(15);
};

TEST_F(Srq, QpsTakeReceivesInTurn) {
    const std::array connections{attach(), attach(IBV_QPT_UC), attach()};
    for (uint64_t id = 0; id < 40; id++) {
        post_receives(id, id + 1);
        EXPECT_EQ(consume(connections.at(id % 3)), id);
        EXPECT_TRUE(same_bytes(local.first(8), remote.at(id * KiB, 8)));
    }
}

TEST_F(Srq, ServesDatagrams) {
    const auto [sender, receiver] = attach(IBV_QPT_UD);
    const auto path = near.ah_to(far.gid());
    post_receives(0, 1);
    ASSERT_EQ(sender.run(Work::send(local.first(8)).to(path, receiver.number())), IBV_WC_SUCCESS);
    EXPECT_EQ(receiver.received().qp_num, receiver.number());
    EXPECT_TRUE(same_bytes(local.first(8), remote.at(grh_size, 8)));
}

TEST_F(Srq, LongMessagesOfTwoQpsDoNotMix) {
    const std::array connections{attach(), attach()};
    const auto half = memory_size / 2;
    for (size_t i = 0; i < 2; i++) {
        post_receive(srq.get(), remote.at(i * half, half), i);
        connections.at(i).requester.post(Work::send(local.at(i * half, half)));
    }
    for (size_t i = 0; i < 2; i++) {
        const auto slot = connections.at(i).responder.received().wr_id;
        EXPECT_TRUE(same_bytes(local.at(i * half, half), remote.at(slot * half, half)));
    }
}

TEST_F(Srq, EmptyQueueIsNotReady) {
    EXPECT_EQ(connect({.rnr_retries = 0}, {.srq = srq.get()}).requester.run(Work::send({})),
              IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST_F(Srq, LimitFiresOnce) {
    const auto connection = attach();
    post_receives(0, 6);
    ASSERT_EQ(modify({0, 0, 4}, IBV_SRQ_LIMIT), 0);
    EXPECT_EQ(query().srq_limit, 4U);
    for (uint64_t id = 0; id < 6; id++) {
        ASSERT_EQ(consume(connection), id);
        EXPECT_EQ(far.count_events(IBV_EVENT_SRQ_LIMIT_REACHED), id == 2 ? 1 : 0) << id;
    }
    EXPECT_EQ(query().srq_limit, 0U);
}

TEST_F(Srq, ResizeKeepsPostedReceives) {
    const auto connection = attach();
    post_receives(0, 12);
    for (uint64_t id = 0; id < 10; id++) {
        ASSERT_EQ(consume(connection), id);
    }
    post_receives(12, 22);
    EXPECT_EQ(modify({3, 0, 0}, IBV_SRQ_MAX_WR), EINVAL);
    ASSERT_EQ(modify({100, 0, 0}, IBV_SRQ_MAX_WR), 0);
    EXPECT_GE(query().max_wr, 100U);
    post_receives(22, 60);
    for (uint64_t id = 10; id < 60; id++) {
        ASSERT_EQ(consume(connection), id);
    }
}

TEST_F(Srq, QpInErrorRaisesOneLastWqeEvent) {
    const auto failing = attach();
    const auto healthy = attach();
    post_receives(0, 1);
    failing.responder.move_to(IBV_QPS_ERR);
    EXPECT_EQ(far.await_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp, failing.responder.qp());
    failing.responder.move_to(IBV_QPS_ERR);
    EXPECT_EQ(failing.responder.run(Work::send({})), IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(consume(healthy), 0U);
    EXPECT_EQ(far.count_events(IBV_EVENT_QP_LAST_WQE_REACHED), 0);
}

TEST_F(Srq, RefusedRequestRaisesTheLastWqeEventToo) {
    const auto [requester, responder] = attach();
    ASSERT_EQ(requester.run(Work::write(local, remote.with_key(0))), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(far.await_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp, responder.qp());
}

} // namespace
} // namespace selftest
