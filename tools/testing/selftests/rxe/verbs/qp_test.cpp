// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The states and attributes of a QP.
#include <fixtures/pair.hpp>

#include <thread>

namespace selftest {
namespace {

struct Qp : testing::Test, Pair {};

TEST_F(Qp, QueryReturnsWhatWasSet) {
    const QpOptions options{.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_FLUSH_GLOBAL,
                            .mtu = IBV_MTU_512,
                            .initiator_depth = 4,
                            .responder_depth = 8,
                            .timeout = 15,
                            .retries = 5,
                            .rnr_timer = 3,
                            .rnr_retries = 2};
    const auto [requester, responder] = connect(options);
    const auto found = requester.query();
    EXPECT_EQ(found.qp_state, IBV_QPS_RTS);
    EXPECT_EQ(found.qp_access_flags, options.access);
    EXPECT_EQ(found.path_mtu, options.mtu);
    EXPECT_EQ(found.sq_psn, options.psn);
    EXPECT_EQ(found.rq_psn, options.psn);
    EXPECT_EQ(found.dest_qp_num, responder.number());
    EXPECT_EQ(found.max_rd_atomic, options.initiator_depth);
    EXPECT_EQ(found.max_dest_rd_atomic, options.responder_depth);
    EXPECT_EQ(found.timeout, options.timeout);
    EXPECT_EQ(found.retry_cnt, options.retries);
    EXPECT_EQ(found.min_rnr_timer, options.rnr_timer);
    EXPECT_EQ(found.rnr_retry, options.rnr_retries);
    EXPECT_EQ(to_address(found.ah_attr.grh.dgid), far.address());
    EXPECT_GE(found.cap.max_send_wr, options.depth);
    EXPECT_GE(found.cap.max_inline_data, options.inline_bytes);
}

TEST_F(Qp, StatesCannotBeSkipped) {
    const Endpoint endpoint(near);
    EXPECT_EQ(errno_of([&] { endpoint.ready_to_receive(endpoint.address()); }), EINVAL);
    endpoint.initialize();
    EXPECT_EQ(errno_of([&] { endpoint.ready_to_send(); }), EINVAL);
    EXPECT_EQ(endpoint.state(), IBV_QPS_INIT);
}

TEST_F(Qp, AttributesOutOfRangeAreRefused) {
    for (const auto& options :
         {QpOptions{.mtu = static_cast<ibv_mtu>(7)}, QpOptions{.initiator_depth = 255},
          QpOptions{.responder_depth = 255}, QpOptions{.timeout = 32}}) {
        const Endpoint endpoint(near, options);
        EXPECT_EQ(errno_of([&] { endpoint.connect(endpoint.address()); }), EINVAL);
    }
}

TEST_F(Qp, ReceivePostedInErrorIsFlushedWithoutAnotherVerb) {
    const auto [requester, responder] = connect();
    responder.move_to(IBV_QPS_ERR);
    for (uint64_t id = 0; id < 3; id++) {
        responder.receive(remote, id);
        const auto done = responder.received();
        EXPECT_EQ(done.status, IBV_WC_WR_FLUSH_ERR);
        EXPECT_EQ(done.wr_id, id);
    }
}

TEST_F(Qp, ErrorFlushesBothQueuesInOrder) {
    const auto [requester, responder] = connect();
    for (uint64_t id = 0; id < 3; id++) {
        requester.receive(local, id);
        requester.post(Work::send(local.first(8)).with_id(id));
    }
    requester.move_to(IBV_QPS_ERR);
    requester.post(Work::send(local.first(8)).with_id(3));
    for (uint64_t id = 0; id < 7; id++) {
        const auto done = id < 4 ? requester.sent() : requester.received();
        EXPECT_EQ(done.status, IBV_WC_WR_FLUSH_ERR);
        EXPECT_EQ(done.wr_id, id % 4);
    }
}

TEST_F(Qp, ResetForgetsWorkAndAllowsReuse) {
    const auto [requester, responder] = connect();
    requester.receive(local, 1);
    requester.post(Work::send(local.first(8)).with_id(1));
    requester.move_to(IBV_QPS_RESET);

    const Endpoint second(far);
    second.connect(requester.address());
    requester.connect(second.address());
    EXPECT_EQ(requester.complete(Work::write(local, remote).with_id(2)).wr_id, 2U);
    EXPECT_TRUE(same_bytes(local, remote));
    requester.receive(local, 2);
    EXPECT_EQ(second.run(Work::send(remote.first(8))), IBV_WC_SUCCESS);
    EXPECT_EQ(requester.received().wr_id, 2U);
}

TEST_F(Qp, RequestRefusedBeforeReadyToSendIsNeverCarriedOut) {
    for (const auto posting : {Posting::classic, Posting::extended}) {
        const Endpoint requester(near, {.posting = posting, .depth = 1});
        const Endpoint responder(far);
        const auto post_early = [&] {
            return errno_of([&] { requester.post(Work::write(local, remote).with_id(1)); });
        };
        responder.connect(requester.address());
        EXPECT_EQ(post_early(), EINVAL);
        requester.initialize();
        EXPECT_EQ(post_early(), EINVAL);
        requester.ready_to_receive(responder.address());
        EXPECT_EQ(post_early(), EINVAL);
        requester.ready_to_send();

        EXPECT_EQ(requester.complete(Work::write(local.first(8), remote).with_id(2)).wr_id, 2U);
        EXPECT_TRUE(arrived(8));
    }
}

TEST_F(Qp, RequestRefusedBeforeReadyToSendIsNotFlushed) {
    const Endpoint endpoint(near);
    endpoint.initialize();
    EXPECT_EQ(errno_of([&] { endpoint.post(Work::send(local).with_id(1)); }), EINVAL);
    endpoint.move_to(IBV_QPS_ERR);
    EXPECT_EQ(endpoint.complete(Work::send(local).with_id(2)).wr_id, 2U);
}

TEST_F(Qp, RespondsWhenOnlyReadyToReceive) {
    const Endpoint requester(near);
    const Endpoint responder(far);
    responder.initialize();
    responder.receive(remote);
    responder.ready_to_receive(requester.address());
    requester.connect(responder.address());
    EXPECT_TRUE(requester.run_all({Work::send(local), Work::flush(remote)}));
    EXPECT_TRUE(same_bytes(local, remote));
    EXPECT_EQ(far.await_event(IBV_EVENT_COMM_EST).element.qp, responder.qp());
}

TEST_F(Qp, DrainFinishesStartedWorkAndHoldsTheRest) {
    const auto [requester, responder] = connect();
    const auto before = near.counter("rcvd_rnr_err");
    requester.post(Work::send(local.first(8)).with_id(1));
    wait_until([&] { return near.counter("rcvd_rnr_err") > before; }, "the SEND to start");

    ibv_qp_attr drain{};
    drain.qp_state = IBV_QPS_SQD;
    drain.en_sqd_async_notify = 1;
    requester.modify(drain, IBV_QP_EN_SQD_ASYNC_NOTIFY);
    requester.post(Work::write(local, remote).with_id(2));
    EXPECT_EQ(requester.query().sq_draining, 1);

    responder.receive(remote);
    EXPECT_EQ(requester.sent().wr_id, 1U);
    EXPECT_EQ(near.await_event(IBV_EVENT_SQ_DRAINED).element.qp, requester.qp());
    EXPECT_EQ(requester.query().sq_draining, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    EXPECT_TRUE(arrived(8));

    requester.move_to(IBV_QPS_RTS);
    EXPECT_EQ(requester.sent().wr_id, 2U);
    EXPECT_TRUE(same_bytes(local, remote));
}

TEST_F(Qp, EitherEndMayBeDestroyedUnderTraffic) {
    for (int round = 0; round < 6; round++) {
        auto [requester, responder] = connect();
        requester.post(std::vector(20, Work::write(local, remote)));
        wait_until([&] { return remote.word() != 0; }, "the first bytes");
        if (round % 2 == 0) {
            requester.destroy();
        }
        responder.destroy();
        remote.clear();
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        ASSERT_TRUE(all_zero(remote));
    }
}

TEST_F(Qp, ThreadsMayPostTogether) {
    constexpr size_t threads = 4;
    constexpr size_t each = 100;
    const auto connection = connect({.depth = threads * each});
    std::vector<std::jthread> posters;
    posters.reserve(threads);
    for (size_t i = 0; i < threads; i++) {
        posters.emplace_back([&] {
            for (size_t j = 0; j < each; j++) {
                connection.requester.post(Work::fetch_add(local, remote, 1));
            }
        });
    }
    for (size_t i = 0; i < threads * each; i++) {
        ASSERT_EQ(connection.requester.sent().status, IBV_WC_SUCCESS);
    }
    EXPECT_EQ(remote.word(), threads * each);
}

} // namespace
} // namespace selftest
