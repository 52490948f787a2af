// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// FLUSH and ATOMIC WRITE, as a requester sees them.
#include <fixtures/pair.hpp>

namespace selftest {
namespace {

constexpr uint8_t both_placements = IBV_FLUSH_GLOBAL | IBV_FLUSH_PERSISTENT;
constexpr size_t longest_message = size_t{1} << 31U;

DATA_PATH_SUITE(Flush, two_devices, one_device, ipv6);

TEST_P(Flush, GlobalWorksOnRam) {
    const auto [requester, responder] = connect();
    requester.post(Work::write(local, remote).unsignaled());
    const auto done = requester.complete(Work::flush(remote).with_id(7));
    EXPECT_EQ(done.status, IBV_WC_SUCCESS);
    EXPECT_EQ(done.opcode, IBV_WC_FLUSH);
    EXPECT_EQ(done.wr_id, 7U);
    EXPECT_TRUE(same_bytes(local, remote));
    EXPECT_TRUE(is_empty(responder.qp()->recv_cq));
}

TEST_P(Flush, PersistentWorksOnDax) {
    const auto pmem = Memory::on_dax(far, memory_size);
    EXPECT_TRUE(connect().requester.run_all({Work::write(local, pmem),
                                             Work::flush(pmem, IBV_FLUSH_PERSISTENT),
                                             Work::flush(pmem.at(4093, 70), both_placements),
                                             Work::flush(pmem.first(0), IBV_FLUSH_PERSISTENT)}));
    EXPECT_TRUE(same_bytes(local, pmem));
}

TEST_P(Flush, CommitsInOneRoundTrip) {
    const auto pmem = Memory::on_dax(far, memory_size);
    const auto record = pmem.at(64, 5000);
    const auto tail = pmem.first(8);
    EXPECT_TRUE(connect().requester.run_all(
        {Work::write(local.first(record.length), record), Work::flush(record, IBV_FLUSH_PERSISTENT),
         Work::atomic_write(tail, record.length), Work::flush(tail, IBV_FLUSH_PERSISTENT)}));
    EXPECT_TRUE(same_bytes(local.first(record.length), record));
    EXPECT_EQ(tail.word(), record.length);
}

TEST_P(Flush, ManyShareOneCredit) {
    const auto pmem = Memory::on_dax(far, memory_size);
    std::vector<Work> batch;
    for (size_t offset = 0; offset < memory_size; offset += 4 * KiB) {
        batch.push_back(Work::write(local.at(offset, 4 * KiB), pmem.at(offset, 4 * KiB)));
        batch.push_back(Work::flush(pmem.at(offset, 4 * KiB), IBV_FLUSH_PERSISTENT));
    }
    EXPECT_TRUE(connect({.initiator_depth = 1, .responder_depth = 1}).requester.run_all(batch));
    EXPECT_TRUE(same_bytes(local, pmem));
}

TEST_P(Flush, LaterWorkFollowsALongOne) {
    const auto pmem = Memory::on_dax(far, 32 * MiB);
    const auto back = local.from(memory_size / 2);
    const auto front = local.first(back.length);
    EXPECT_TRUE(connect().requester.run_all(
        {Work::flush(pmem, IBV_FLUSH_PERSISTENT), Work::write(front, pmem.first(front.length)),
         Work::flush(pmem, IBV_FLUSH_PERSISTENT), Work::read(back, pmem.first(back.length))}));
    EXPECT_TRUE(same_bytes(front, back));
}

DATA_PATH_SUITE(FlushRules, two_devices, one_device);

TEST_P(FlushRules, NeedsResponderResources) {
    EXPECT_EQ(attempt(Work::flush(remote), {.responder_depth = 0}), IBV_WC_REM_INV_REQ_ERR);
}

TEST_P(FlushRules, UndefinedPlacementFails) {
    for (const int placement : {0, 4, 5, 8, 0x11, 0x80}) {
        EXPECT_NE(attempt(Work::flush(remote, placement)), IBV_WC_SUCCESS) << placement;
    }
}

TEST_P(FlushRules, UndefinedSelectivityFails) {
    for (const int level : {2, 3, 4, 0x81}) {
        EXPECT_NE(attempt(Work::flush(remote, IBV_FLUSH_GLOBAL, level)), IBV_WC_SUCCESS) << level;
    }
}

TEST_P(FlushRules, KeyMustGrantEachPlacement) {
    const Memory plain(far, KiB, ram_rights & ~unsigned{IBV_ACCESS_FLUSH_GLOBAL});
    EXPECT_EQ(attempt(Work::flush(plain)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::flush(remote, IBV_FLUSH_PERSISTENT)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::flush(remote, both_placements)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::flush(remote, IBV_FLUSH_PERSISTENT, IBV_FLUSH_MR)),
              IBV_WC_REM_ACCESS_ERR);
}

TEST_P(FlushRules, PersistentDoesNotImplyGlobal) {
    const auto pmem = Memory::on_dax(far, KiB, pmem_rights & ~unsigned{IBV_ACCESS_FLUSH_GLOBAL});
    EXPECT_EQ(attempt(Work::flush(pmem, IBV_FLUSH_PERSISTENT)), IBV_WC_SUCCESS);
    EXPECT_EQ(attempt(Work::flush(pmem, IBV_FLUSH_GLOBAL)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::flush(pmem, both_placements)), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(FlushRules, RangeMustBeInBounds) {
    EXPECT_EQ(attempt(Work::flush(remote.at(memory_size - 1, 1))), IBV_WC_SUCCESS);
    for (const auto& range : {remote.at(1, memory_size), remote.at(memory_size, 1),
                              Slice{.address = remote.address - 1, .length = 2},
                              Slice{.address = UINT64_MAX - 7, .length = 16}}) {
        EXPECT_EQ(attempt(Work::flush(range.with_key(remote.rkey))), IBV_WC_REM_ACCESS_ERR)
            << range.address - remote.address;
    }
}

TEST_P(FlushRules, KeyMustBeLive) {
    EXPECT_EQ(attempt(Work::flush(remote.with_key(remote.rkey ^ 1U))), IBV_WC_REM_ACCESS_ERR);
    remote.deregister();
    EXPECT_EQ(attempt(Work::flush(remote)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt(Work::flush(remote.first(0), IBV_FLUSH_GLOBAL, IBV_FLUSH_MR)),
              IBV_WC_REM_ACCESS_ERR);
}

TEST_P(FlushRules, QpMustGrantEachPlacement) {
    const auto pmem = Memory::on_dax(far, KiB);
    EXPECT_EQ(attempt(Work::flush(pmem), {.access = IBV_ACCESS_FLUSH_PERSISTENT}),
              IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(attempt(Work::flush(pmem, IBV_FLUSH_PERSISTENT), {.access = remote_rights}),
              IBV_WC_REM_INV_REQ_ERR);
}

TEST_P(FlushRules, WholeRegionIgnoresAddressAndLength) {
    const auto pmem = Memory::on_dax(far, memory_size);
    for (const size_t length : {size_t{0}, size_t{1}, longest_message}) {
        const Slice anywhere{.address = 3, .length = length, .rkey = pmem.rkey};
        EXPECT_EQ(attempt(Work::flush(anywhere, IBV_FLUSH_PERSISTENT, IBV_FLUSH_MR)),
                  IBV_WC_SUCCESS)
            << length;
    }
}

TEST_P(FlushRules, LengthIsAtMost2GiBUnlessItIsUnused) {
    for (const size_t length : {longest_message + 1, 3072 * MiB}) {
        const auto range = remote.first(length);
        EXPECT_EQ(attempt(Work::flush(range)), IBV_WC_REM_INV_REQ_ERR);
        EXPECT_EQ(attempt(Work::flush(range, IBV_FLUSH_GLOBAL, IBV_FLUSH_MR)), IBV_WC_SUCCESS);
    }
}

TEST_P(FlushRules, RefusalStopsTheCommit) {
    const auto [requester, responder] = connect();
    requester.post({Work::flush(remote, IBV_FLUSH_PERSISTENT), Work::atomic_write(remote, 1)});
    EXPECT_EQ(requester.sent().status, IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(requester.sent().status, IBV_WC_WR_FLUSH_ERR);
    responder.await_state(IBV_QPS_ERR);
    EXPECT_TRUE(all_zero(remote));
}

TEST_P(FlushRules, OnlyRcCarriesIt) {
    const auto path = near.ah_to(far.gid());
    for (const auto type : {IBV_QPT_UC, IBV_QPT_UD}) {
        const auto [requester, responder] = connect({.type = type});
        auto work = Work::flush(remote);
        if (type == IBV_QPT_UD) {
            work = work.to(path, responder.number());
        }
        // The provider has no ibv_wr_flush for these types, but passes on any opcode.
        if (errno_of([&] { post(requester.qp(), Posting::classic, {&work, 1}); }) == 0) {
            EXPECT_EQ(requester.sent().status, IBV_WC_LOC_QP_OP_ERR) << type;
        }
        EXPECT_EQ(responder.state(), IBV_QPS_RTS);
    }
}

TEST(FlushRegistration, DeviceAdvertisesTheOperations) {
    constexpr uint64_t flush_global_persistent_and_atomic_write = uint64_t{7} << 38U;
    EXPECT_EQ(Host().device().device_cap_flags_ex & flush_global_persistent_and_atomic_write,
              flush_global_persistent_and_atomic_write);
}

TEST(FlushRegistration, RamIsNotPersistent) {
    const Host host;
    EXPECT_EQ(errno_of([&] { const Memory ram(host, MiB, pmem_rights); }), EINVAL);
}

DATA_PATH_SUITE(AtomicWrite, two_devices, one_device);

TEST_P(AtomicWrite, StoresEightBytes) {
    constexpr uint64_t value = 0x0102030405060708;
    const auto done = connect().requester.complete(Work::atomic_write(remote.from(8), value));
    EXPECT_EQ(done.status, IBV_WC_SUCCESS);
    EXPECT_EQ(done.opcode, IBV_WC_ATOMIC_WRITE);
    EXPECT_EQ(remote.from(8).word(), value);
    EXPECT_TRUE(all_zero(remote.first(8)));
    EXPECT_TRUE(all_zero(remote.from(16)));
}

TEST_P(AtomicWrite, NeedsTheWriteRightOnly) {
    const Memory writable(far, 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    const Memory atomic(far, 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    EXPECT_EQ(attempt(Work::atomic_write(writable, 1), {.access = IBV_ACCESS_REMOTE_WRITE}),
              IBV_WC_SUCCESS);
    EXPECT_EQ(attempt(Work::atomic_write(atomic, 1)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(all_zero(atomic));
}

TEST_P(AtomicWrite, MustBeAlignedAndInBounds) {
    EXPECT_EQ(attempt(Work::atomic_write(remote.from(4), 1)), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(attempt(Work::atomic_write(remote.from(memory_size), 1)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(all_zero(remote));
}

TEST_P(AtomicWrite, OtherLengthsFail) {
    for (const size_t length : {0, 4, 16}) {
        auto work = Work::write(local.first(length), remote);
        work.opcode = IBV_WR_ATOMIC_WRITE;
        EXPECT_NE(Pair::connect({.posting = Posting::classic}).requester.run(work), IBV_WC_SUCCESS)
            << length;
    }
    EXPECT_TRUE(all_zero(remote));
}

} // namespace
} // namespace selftest
