// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The device's limits, regions and counters.
#include <fixtures/pair.hpp>

#include <sys/mman.h>

namespace selftest {
namespace {

struct Device : testing::Test, Pair {};

TEST_F(Device, PortIsActiveRoceWithTheDefaultPkey) {
    const auto port = near.port();
    EXPECT_EQ(port.state, IBV_PORT_ACTIVE);
    EXPECT_EQ(port.link_layer, IBV_LINK_LAYER_ETHERNET);
    EXPECT_EQ(port.max_mtu, IBV_MTU_4096);
    EXPECT_EQ(port.pkey_tbl_len, 1);
    EXPECT_EQ(read_line(near.sysfs("ports/1/pkeys/0")), "0xffff");
    for (const auto& entry : near.gids()) {
        EXPECT_EQ(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
    }
}

TEST_F(Device, QueuesReachTheirLimitsAndNoFurther) {
    const auto limits = near.device().orig_attr;
    const auto cq = near.create_cq(limits.max_cqe);
    EXPECT_EQ(errno_of([&] { std::ignore = near.create_cq(limits.max_cqe + 1); }), EINVAL);
    EXPECT_EQ(errno_of([&] { std::ignore = near.create_srq(limits.max_srq_wr + 1); }), EINVAL);

    const auto create = [&](int depth, int scatter, uint32_t inline_bytes) {
        return errno_of([&] {
            const Endpoint endpoint(near, {.depth = static_cast<uint32_t>(depth),
                                           .scatter = static_cast<uint32_t>(scatter),
                                           .inline_bytes = inline_bytes,
                                           .send_cq = cq.get(),
                                           .receive_cq = cq.get()});
        });
    };
    EXPECT_EQ(create(0, 0, 0), 0);
    EXPECT_EQ(create(1, limits.max_sge, 512), 0);
    EXPECT_EQ(create(limits.max_qp_wr + 1, 1, 0), EINVAL);
    EXPECT_EQ(create(1, limits.max_sge + 1, 0), EINVAL);
    EXPECT_EQ(create(1, 1, 64 * KiB), EINVAL);
}

TEST_F(Device, LongestScatterListWorks) {
    const auto count = static_cast<uint32_t>(near.device().orig_attr.max_sge);
    Scatter from;
    Scatter to;
    for (size_t i = 0; i < count; i++) {
        from.push_back(local.at(i * 100, 100));
        to.push_back(remote.at(i * 100, 100));
    }
    const auto [requester, responder] = connect({.scatter = count});
    responder.receive(to);
    EXPECT_EQ(requester.run(Work::send(from)), IBV_WC_SUCCESS);
    EXPECT_TRUE(arrived(size_t{100} * count));
}

TEST_F(Device, UnsupportedQpTypesAreRefused) {
    for (const auto type : {IBV_QPT_RAW_PACKET, IBV_QPT_XRC_SEND, IBV_QPT_DRIVER}) {
        EXPECT_NE(errno_of([&] { Endpoint(near, {.type = type, .posting = Posting::classic}); }),
                  0);
    }
}

TEST_F(Device, RegionIsAddressedByItsIova) {
    const Memory moved(far, map_ram(memory_size), memory_size, ram_rights, 7 * page_size());
    const auto [requester, responder] = connect();
    EXPECT_TRUE(requester.run_all({Work::write(local, moved), Work::flush(moved)}));
    EXPECT_TRUE(same_bytes(local, moved));
    local.clear();
    EXPECT_EQ(responder.run(Work::write(moved, local)), IBV_WC_SUCCESS);
    EXPECT_TRUE(same_bytes(moved, local));
}

TEST_F(Device, RegionMayStartAndEndInsidePages) {
    auto inner = remote.at(4001, 9000);
    const auto region =
        own<verbs::Mr>(ibv_reg_mr(far.pd(), inner.data, inner.length, ram_rights), "register");
    inner = inner.with_key(region->rkey);
    EXPECT_EQ(attempt(Work::write(local.first(inner.length), inner)), IBV_WC_SUCCESS);
    EXPECT_EQ(attempt(Work::write(local.first(1), inner.from(inner.length))),
              IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(same_bytes(local.first(inner.length), inner));
    EXPECT_TRUE(all_zero(remote.first(4001)));
    EXPECT_TRUE(all_zero(remote.from(13001)));
}

TEST_F(Device, WritableRegionNeedsWritableMemory) {
    auto mapping = map_ram(KiB);
    check(mprotect(mapping.get(), KiB, PROT_READ), "protect memory");
    EXPECT_EQ(errno_of([&] { Memory(far, std::move(mapping), KiB, ram_rights); }), EFAULT);
}

TEST_F(Device, CountersKeepTheirUsualNames) {
    for (const char* name : {"sent_pkts", "rcvd_pkts", "duplicate_request", "out_of_seq_request",
                             "rcvd_rnr_err", "send_rnr_err", "rcvd_seq_err", "ack_deferred",
                             "retry_exceeded_err", "retry_rnr_exceeded_err", "completer_retry_err",
                             "send_err", "link_downed", "rdma_sends", "rdma_recvs"}) {
        EXPECT_NO_THROW(std::ignore = near.counter(name)) << name;
    }
}

DATA_PATH_SUITE(Counters, two_devices, one_device);

TEST_P(Counters, FollowTheTraffic) {
    const auto [requester, responder] = connect();
    const auto growth = [&](const Host& host, const char* name) {
        const auto before = host.counter(name);
        responder.receive(remote);
        EXPECT_TRUE(requester.run_all({Work::send(local), Work::flush(remote)}));
        return host.counter(name) - before;
    };
    EXPECT_GE(growth(near, "sent_pkts"), memory_size / KiB);
    EXPECT_GE(growth(far, "rcvd_pkts"), memory_size / KiB);
    EXPECT_EQ(growth(near, "rdma_sends"), 1U);
    EXPECT_EQ(growth(far, "rdma_recvs"), 1U);
    EXPECT_GE(growth(near, "sent_bytes"), memory_size);
    EXPECT_GE(growth(far, "rcvd_bytes"), memory_size);
    EXPECT_EQ(growth(far, "flush_global"), 1U);
    EXPECT_EQ(growth(far, "flush_persistent"), 0U);
}

} // namespace
} // namespace selftest
