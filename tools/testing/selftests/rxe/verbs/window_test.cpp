// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Memory windows, invalidation, and FLUSH through a window.
#include <fixtures/pair.hpp>

namespace selftest {
namespace {

class Window : public testing::TestWithParam<ibv_mw_type>, public Pair {
protected:
    /// Binds `window`, whose key is then in `view`. False if either end of the verb refuses.
    bool bind(const Memory& region, size_t offset, size_t length, unsigned access) {
        const ibv_mw_bind_info what{region.mr(), region.address + offset, length, access};
        if (window->type == IBV_MW_TYPE_1) {
            ibv_mw_bind request{0, IBV_SEND_SIGNALED, what};
            if (ibv_bind_mw(connection.responder.qp(), window.get(), &request) != 0) {
                return false;
            }
        } else {
            const auto next = ibv_inc_rkey(key);
            connection.responder.post(Work::bind(window.get(), next, what));
            window->rkey = next;
        }
        key = window->rkey;
        view = region.at(offset, length).with_key(key);
        const auto done = connection.responder.sent();
        EXPECT_TRUE(done.status != IBV_WC_SUCCESS || done.opcode == IBV_WC_BIND_MW);
        return done.status == IBV_WC_SUCCESS;
    }

    [[nodiscard]] ibv_wc_status run(const Work& work) const {
        return connection.requester.run(work);
    }

    [[nodiscard]] ibv_wc_status write(const Slice& to) const {
        return run(Work::write(local.first(to.length), to));
    }

    /// Declared first, since a region outlives the windows on it.
    std::optional<Memory> other;
    Connection connection = connect();
    MemoryWindow window = far.create_window(GetParam());
    uint32_t key = window->rkey;
    Slice view;
};

std::string window_type(const testing::TestParamInfo<ibv_mw_type>& info) {
    return "Type" + std::to_string(info.param);
}

INSTANTIATE_TEST_SUITE_P(, Window, testing::Values(IBV_MW_TYPE_1, IBV_MW_TYPE_2), window_type);

TEST_P(Window, GrantsWhatItsRegionDoesNot) {
    other.emplace(far, 8 * KiB, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    ASSERT_TRUE(bind(*other, 104, 3000, remote_rights));
    const auto back = local.at(4 * KiB, view.length);
    EXPECT_TRUE(connection.requester.run_all({Work::write(local.first(view.length), view),
                                              Work::flush(view), Work::read(back, view),
                                              Work::fetch_add(local.from(8 * KiB), view, 0)}));
    EXPECT_TRUE(same_bytes(back, view));
    EXPECT_TRUE(same_bytes(local.first(view.length), view));
    EXPECT_TRUE(all_zero(other->first(104)));
}

TEST_P(Window, WithholdsWhatItsRegionGrants) {
    ASSERT_TRUE(bind(remote, 0, KiB, IBV_ACCESS_REMOTE_READ));
    EXPECT_EQ(write(view), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(all_zero(remote));
}

TEST_P(Window, EndsBeforeItsRegion) {
    ASSERT_TRUE(bind(remote, KiB, KiB, remote_rights));
    EXPECT_EQ(write(view.at(1, KiB)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(all_zero(remote));
}

TEST_P(Window, MustLieInsideItsRegion) {
    EXPECT_FALSE(bind(remote, 1, memory_size, remote_rights));
}

TEST_P(Window, RegionMustAllowBinding) {
    other.emplace(far, KiB, ram_rights & ~unsigned{IBV_ACCESS_MW_BIND});
    EXPECT_FALSE(bind(*other, 0, KiB, remote_rights));
}

TEST_P(Window, WritingNeedsAWritableRegion) {
    other.emplace(far, KiB, IBV_ACCESS_MW_BIND);
    EXPECT_FALSE(bind(*other, 0, KiB, IBV_ACCESS_REMOTE_WRITE));
}

TEST_P(Window, HoldsItsRegionUntilItIsFreed) {
    ASSERT_TRUE(bind(remote, 0, KiB, remote_rights));
    ASSERT_NE(ibv_dereg_mr(remote.mr()), 0);
    EXPECT_EQ(write(view), IBV_WC_SUCCESS);
    window.reset();
    EXPECT_EQ(write(view), IBV_WC_REM_ACCESS_ERR);
    remote.deregister();
}

TEST_P(Window, OnlyType1ServesOtherQps) {
    ASSERT_TRUE(bind(remote, 0, KiB, remote_rights));
    EXPECT_EQ(attempt(Work::write(local.first(KiB), view)),
              GetParam() == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
}

TEST_P(Window, OnlyType1IsReboundWithoutInvalidation) {
    ASSERT_TRUE(bind(remote, 0, KiB, remote_rights));
    const auto old = view;
    ASSERT_EQ(bind(remote, KiB, KiB, remote_rights), GetParam() == IBV_MW_TYPE_1);
    if (GetParam() == IBV_MW_TYPE_1) {
        EXPECT_EQ(write(view), IBV_WC_SUCCESS);
        EXPECT_EQ(write(view.with_key(old.rkey)), IBV_WC_REM_ACCESS_ERR);
    }
}

TEST_P(Window, PersistentRightOverRamNeverSucceeds) {
    if (bind(remote, 0, KiB, remote_rights | IBV_ACCESS_FLUSH_PERSISTENT)) {
        EXPECT_NE(run(Work::flush(view, IBV_FLUSH_PERSISTENT)), IBV_WC_SUCCESS);
    }
}

TEST_P(Window, PersistentFlushStaysInside) {
    other.emplace(Memory::on_dax(far, 8 * KiB));
    ASSERT_TRUE(bind(*other, KiB, KiB, remote_rights | IBV_ACCESS_FLUSH_PERSISTENT));
    EXPECT_EQ(run(Work::flush(view, IBV_FLUSH_PERSISTENT)), IBV_WC_SUCCESS);
    EXPECT_EQ(run(Work::flush(view.first(0), IBV_FLUSH_PERSISTENT, IBV_FLUSH_MR)), IBV_WC_SUCCESS);
    EXPECT_EQ(run(Work::flush(view.at(1, KiB), IBV_FLUSH_PERSISTENT)), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(Window, FlushNeedsTheWindowsOwnRight) {
    other.emplace(Memory::on_dax(far, KiB));
    ASSERT_TRUE(bind(*other, 0, KiB, remote_rights));
    EXPECT_EQ(run(Work::flush(view, IBV_FLUSH_PERSISTENT)), IBV_WC_REM_ACCESS_ERR);
}

using BoundWindow = Window;
INSTANTIATE_TEST_SUITE_P(, BoundWindow, testing::Values(IBV_MW_TYPE_2), window_type);

TEST_P(BoundWindow, MayBeZeroBased) {
    ASSERT_TRUE(bind(remote, KiB, KiB, remote_rights | IBV_ACCESS_ZERO_BASED));
    view.address = 0;
    EXPECT_EQ(write(view.from(24)), IBV_WC_SUCCESS);
    EXPECT_TRUE(same_bytes(local.first(1000), remote.at(KiB + 24, 1000)));
    EXPECT_EQ(write(view.at(KiB, 1)), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(BoundWindow, LocalInvalidationFreesItForAnotherBind) {
    ASSERT_TRUE(bind(remote, 0, KiB, remote_rights));
    const auto old = view;
    const auto done = connection.responder.complete(Work::invalidate(key));
    EXPECT_EQ(done.status, IBV_WC_SUCCESS);
    EXPECT_EQ(done.opcode, IBV_WC_LOCAL_INV);
    ASSERT_TRUE(bind(remote, 0, KiB, remote_rights));
    EXPECT_EQ(write(view), IBV_WC_SUCCESS);
    EXPECT_EQ(write(old), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(BoundWindow, SendInvalidatesIt) {
    ASSERT_TRUE(bind(remote, 0, KiB, remote_rights));
    connection.responder.receive(remote);
    EXPECT_EQ(run(Work::send(local.first(3000)).invalidating(key)), IBV_WC_SUCCESS);
    const auto got = connection.responder.received();
    EXPECT_EQ(got.wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK), IBV_WC_WITH_INV);
    EXPECT_EQ(got.invalidated_rkey, key);
    EXPECT_EQ(write(view), IBV_WC_REM_ACCESS_ERR);
}

TEST(Invalidation, PeerCannotInvalidateARegisteredRegion) {
    const Pair pair;
    const auto [requester, responder] = pair.connect();
    responder.receive({});
    EXPECT_NE(requester.run(Work::send({}).invalidating(pair.remote.rkey)), IBV_WC_SUCCESS);
    EXPECT_EQ(pair.attempt(Work::write(pair.local, pair.remote)), IBV_WC_SUCCESS);
}

} // namespace
} // namespace selftest
