// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// On-demand regions, whose pages come and go under the traffic.
#include <fixtures/pair.hpp>

#include <fcntl.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <linux/fs.h>

#include <bit>
#include <csignal>
#include <thread>

namespace selftest {
namespace {

constexpr unsigned lazy_rights =
    (ram_rights & ~unsigned{IBV_ACCESS_MW_BIND}) | IBV_ACCESS_ON_DEMAND;
constexpr unsigned lazy_pmem_rights = lazy_rights | IBV_ACCESS_FLUSH_PERSISTENT;
const size_t page = page_size();

void discard(const Slice& pages) {
    check(madvise(pages.data, pages.length, MADV_DONTNEED), "discard pages");
}

void replace_with_ram(const Slice& pages, int protection = PROT_READ | PROT_WRITE) {
    ASSERT_EQ(
        mmap(pages.data, pages.length, protection, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        pages.data);
}

class OnDemand : public DataPath {
protected:
    [[nodiscard]] Memory map_file() const {
        check(ftruncate(file.get(), memory_size), "size a file");
        return {far, map(memory_size, MAP_SHARED, file.get()), memory_size, lazy_rights};
    }

    /// Keeps writing `target` while `disturb` runs. Returns the first error, if any.
    ibv_wc_status write_during(const Slice& target, const std::function<void()>& disturb) const {
        constexpr int count = 12;
        const auto [requester, responder] = connect();
        EXPECT_EQ(requester.run(Work::write(local, target)), IBV_WC_SUCCESS);
        requester.post(std::vector(count, Work::write(local, target)));
        disturb();
        requester.post(Work::write(local, target));
        auto status = IBV_WC_SUCCESS;
        for (int i = 0; i <= count && status == IBV_WC_SUCCESS; i++) {
            status = requester.sent().status;
        }
        return status;
    }

    Memory here{near, memory_size, lazy_rights};
    Memory there{far, memory_size, lazy_rights};
    Descriptor file{memfd_create("region", MFD_CLOEXEC), "create a file"};
};

INSTANTIATE_TEST_SUITE_P(, OnDemand, testing::Values(two_devices, one_device),
                         testing::PrintToStringParamName());

TEST_P(OnDemand, RegistrationTouchesNoPage) {
    std::vector<unsigned char> resident(memory_size / page);
    check(mincore(there.data, memory_size, resident.data()), "find resident pages");
    EXPECT_EQ(resident, std::vector<unsigned char>(resident.size()));
}

TEST_P(OnDemand, LongMessagesFaultAtBothEnds) {
    const auto [requester, responder] = connect();
    const auto from = local.at(3, 70001);
    const auto middle = there.at(1001, from.length);
    const auto back = here.at(77, from.length);
    for (const auto& work : {Work::write(from, middle), Work::send(from)}) {
        discard(there);
        discard(here);
        if (work.opcode == IBV_WR_SEND) {
            responder.receive(middle);
        }
        ASSERT_TRUE(requester.run_all({work, Work::flush(there), Work::read(back, middle)}));
        EXPECT_TRUE(same_bytes(from, middle));
        EXPECT_TRUE(same_bytes(from, back));
        EXPECT_TRUE(all_zero(there.first(1001)));
    }
}

TEST_P(OnDemand, UntouchedPagesReadAsZerosAndCanThenBeWritten) {
    const auto [requester, responder] = connect();
    remote.fill(2);
    ASSERT_TRUE(requester.run_all({Work::write(here, remote), Work::read(here, there),
                                   Work::write(local, there).with_flags(IBV_SEND_FENCE)}));
    EXPECT_TRUE(all_zero(remote));
    EXPECT_TRUE(all_zero(here));
    EXPECT_TRUE(same_bytes(local, there));
}

TEST_P(OnDemand, AtomicsFaultAndHappenOnce) {
    ASSERT_TRUE(connect().requester.run_all({Work::fetch_add(here, there, 5),
                                             Work::fetch_add(here.from(page), there, 1),
                                             Work::compare_swap(here, there.from(page), 0, 7),
                                             Work::atomic_write(there.from(2 * page), 8)}));
    EXPECT_EQ(here.from(page).word(), 5U);
    EXPECT_EQ(there.word(), 6U);
    EXPECT_EQ(there.from(page).word(), 7U);
    EXPECT_EQ(there.from(2 * page).word(), 8U);
}

TEST_P(OnDemand, DatagramsFault) {
    const auto [sender, receiver] = connect({.type = IBV_QPT_UD});
    const auto path = near.ah_to(far.gid());
    const auto into = there.from(page - 100);
    here.fill(3);
    receiver.receive(into);
    ASSERT_EQ(sender.run(Work::send(here.first(KiB)).to(path, receiver.number())), IBV_WC_SUCCESS);
    EXPECT_EQ(receiver.received().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(same_bytes(here.first(KiB), into.at(grh_size, KiB)));
}

TEST_P(OnDemand, WritesFollowTheMapping) {
    EXPECT_EQ(write_during(there, [&] { replace_with_ram(there); }), IBV_WC_SUCCESS);
    EXPECT_TRUE(same_bytes(local, there));
}

TEST_P(OnDemand, UnmappedOrReadOnlyPagesAreAnError) {
    const auto last = there.from(memory_size - page);
    EXPECT_EQ(write_during(there, [&] { mprotect(last.data, page, PROT_READ); }),
              IBV_WC_REM_ACCESS_ERR);
    replace_with_ram(last);
    EXPECT_EQ(write_during(there, [&] { munmap(there.data + page, page); }), IBV_WC_REM_ACCESS_ERR);
    replace_with_ram(here.from(page), PROT_NONE);
    EXPECT_EQ(attempt(Work::write(here, remote)), IBV_WC_LOC_PROT_ERR);
}

TEST_P(OnDemand, ForkedChildKeepsItsOwnCopy) {
    const auto [requester, responder] = connect();
    ASSERT_EQ(requester.run(Work::write(local, there)), IBV_WC_SUCCESS);
    const uint64_t old = there.word();
    const pid_t child = fork();
    if (child == 0) {
        raise(SIGSTOP);
        _exit(there.word() == old ? 0 : 1);
    }
    int status = 0;
    waitpid(child, &status, WUNTRACED);
    EXPECT_EQ(requester.run(Work::atomic_write(there, 1)), IBV_WC_SUCCESS);
    EXPECT_EQ(there.word(), 1U);
    kill(child, SIGCONT);
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

TEST_P(OnDemand, TruncationIsAnError) {
    const auto mapped = map_file();
    EXPECT_EQ(
        write_during(mapped,
                     [&] { check(ftruncate(file.get(), static_cast<off_t>(page)), "truncate"); }),
        IBV_WC_REM_ACCESS_ERR);
}

TEST_P(OnDemand, PunchedHoleIsFilledAgain) {
    const auto mapped = map_file();
    const auto punch = [&] {
        check(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, memory_size),
              "punch");
    };
    EXPECT_EQ(write_during(mapped, punch), IBV_WC_SUCCESS);
    ASSERT_EQ(pread(file.get(), remote.data, memory_size, 0), memory_size);
    EXPECT_TRUE(same_bytes(local, remote));
}

TEST_P(OnDemand, FullFilesystemIsAnErrorAndUnmountsUnderTheRegion) {
    need_scratch();
    check(unshare(CLONE_NEWNS), "make a mount namespace");
    check(mount("small", "/mnt", "tmpfs", 0, "size=16k"), "mount");
    auto mapping = [] {
        const Descriptor sparse(open("/mnt", O_TMPFILE | O_RDWR, 0600), "create a file");
        check(ftruncate(sparse.get(), memory_size), "size a file");
        return map(memory_size, MAP_SHARED, sparse.get());
    }();
    const Memory mapped(far, std::move(mapping), memory_size, lazy_rights);
    EXPECT_EQ(attempt(Work::write(local.first(page), mapped)), IBV_WC_SUCCESS);
    EXPECT_EQ(attempt(Work::write(local, mapped)), IBV_WC_REM_ACCESS_ERR);
    replace_with_ram(mapped);
    EXPECT_EQ(umount("/mnt"), 0);
}

TEST_P(OnDemand, ResponderMayExitUnderTraffic) {
    struct Exchange {
        QpAddress responder;
        Slice target;
        bool ready;
    };
    const auto shared = map(page, MAP_SHARED | MAP_ANONYMOUS);
    auto* exchange = std::bit_cast<Exchange*>(shared.get());
    const Endpoint requester(near, {.timeout = 15});
    const pid_t child = fork();
    if (child == 0) {
        const Host host(far.name());
        const Memory target(host, memory_size, lazy_rights);
        const Endpoint responder(host);
        responder.connect(requester.address());
        *exchange = {responder.address(), target, true};
        for (;;) {
            usleep(2000);
            discard(target);
        }
    }
    wait_until([&] { return exchange->ready; }, "the responder");
    requester.connect(exchange->responder);
    const auto write = Work::write(local, exchange->target);
    requester.post({write.with_id(1), write.unsignaled(), write.unsignaled(), write.unsignaled()});
    EXPECT_EQ(requester.sent().status, IBV_WC_SUCCESS);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    // A page fault that is under way keeps the address space, and with it the QP, for a moment.
    wait_until([&] { return requester.run(write) != IBV_WC_SUCCESS; }, "a WRITE to fail");
}

TEST_P(OnDemand, FaultSuspendsOnlyItsOwnQp) {
    need_scratch();
    check(unshare(CLONE_NEWNS), "make a mount namespace");
    run_program({"sh", "-ec", R"(modprobe loop
                                 mount -t tmpfs image /mnt
                                 mkfs.ext4 -q -O ^has_journal /mnt/image 2M
                                 mount -o loop /mnt/image /mnt)"});
    const Descriptor slow(open("/mnt/file", O_CREAT | O_RDWR, 0600), "create a file");
    check(ftruncate(slow.get(), static_cast<off_t>(page)), "size a file");
    const Memory mapped(far, map(page, MAP_SHARED, slow.get()), page, lazy_rights);
    const auto stuck = connect();
    const auto other = connect();
    // The waiting fault holds this process's mmap lock, so the heap must not move.
    mallopt(M_TRIM_THRESHOLD, -1);
    std::vector<char>(64 * KiB).clear();

    check(ioctl(slow.get(), FIFREEZE, 0), "freeze a filesystem");
    stuck.requester.post(Work::write(local.first(page), mapped));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_NO_THROW(EXPECT_EQ(other.requester.run(Work::write(local, there)), IBV_WC_SUCCESS));
    EXPECT_TRUE(is_empty(stuck.requester.qp()->send_cq));
    check(ioctl(slow.get(), FITHAW, 0), "thaw a filesystem");
    EXPECT_EQ(stuck.requester.sent().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(same_bytes(local.first(page), mapped));
}

TEST_P(OnDemand, PersistentFlushFailsOnceTheRangeIsRam) {
    const Memory pmem(far, map_dax(dax_alignment()), dax_alignment(), lazy_pmem_rights);
    const std::vector commit{Work::write(local, pmem), Work::flush(pmem, IBV_FLUSH_PERSISTENT)};
    const auto [requester, responder] = connect();
    EXPECT_TRUE(requester.run_all(commit));
    replace_with_ram(pmem);
    EXPECT_FALSE(requester.run_all(commit));
}

TEST_P(OnDemand, RamAndOrdinaryFilesAreNotPersistent) {
    check(ftruncate(file.get(), static_cast<off_t>(page)), "size a file");
    EXPECT_EQ(errno_of([&] { Memory(far, page, lazy_pmem_rights); }), EINVAL);
    EXPECT_EQ(
        errno_of([&] { Memory(far, map(page, MAP_SHARED, file.get()), page, lazy_pmem_rights); }),
        EINVAL);
}

} // namespace
} // namespace selftest
