// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a region is addressed, and advice about its pages.
#include <fixtures/pair.hpp>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <bit>
#include <cstring>

namespace selftest {
namespace {

struct Region : testing::Test, Pair {
    static constexpr unsigned on_demand = ram_rights | IBV_ACCESS_ON_DEMAND;

    /// As ibv_advise_mr does with a provider that has the verb. Returns an errno value.
    [[nodiscard]] int advise(ibv_advise_mr_advice advice, const Slice& range) const {
        constexpr size_t count = 4;
        const ibv_sge entry{range.address, static_cast<uint32_t>(range.length), range.lkey};
        std::array<ib_uverbs_attr, count> attributes{};
        const auto set = [&](size_t index, uint16_t id, uint16_t length, uint64_t data) {
            attributes.at(index).attr_id = id;
            attributes.at(index).len = length;
            attributes.at(index).data = data;
        };
        set(0, UVERBS_ATTR_ADVISE_MR_PD_HANDLE, 0, far.pd()->handle);
        set(1, UVERBS_ATTR_ADVISE_MR_ADVICE, sizeof(uint64_t), advice);
        set(2, UVERBS_ATTR_ADVISE_MR_FLAGS, sizeof(uint64_t), IBV_ADVISE_MR_FLAG_FLUSH);
        set(3, UVERBS_ATTR_ADVISE_MR_SGE_LIST, sizeof(entry), std::bit_cast<uintptr_t>(&entry));

        ib_uverbs_ioctl_hdr header{};
        std::array<char, sizeof(header) + sizeof(attributes)> request{};
        header.length = request.size();
        header.object_id = UVERBS_OBJECT_MR;
        header.method_id = UVERBS_METHOD_ADVISE_MR;
        header.num_attrs = count;
        header.driver_id = RDMA_DRIVER_RXE;
        std::memcpy(request.data(), &header, sizeof(header));
        std::memcpy(&request.at(sizeof(header)), attributes.data(), sizeof(attributes));
        return ioctl(far.context()->cmd_fd, RDMA_VERBS_IOCTL, request.data()) == 0 ? 0 : errno;
    }

    /// How many faults a request takes at the far end.
    [[nodiscard]] uint64_t faults_of(const Work& work) const {
        const auto before = far.counter("page_faults");
        EXPECT_EQ(attempt(work), IBV_WC_SUCCESS);
        return far.counter("page_faults") - before;
    }
};

TEST_F(Region, ZeroBasedOneIsAddressedByOffsets) {
    for (const unsigned access : {ram_rights, on_demand}) {
        const Memory memory(far, memory_size, access | IBV_ACCESS_ZERO_BASED);
        auto by_offset = memory.at(5000, 100);
        EXPECT_EQ(attempt(Work::write(local.first(100), by_offset)), IBV_WC_REM_ACCESS_ERR);
        by_offset.address = 5000;
        EXPECT_EQ(attempt(Work::write(local.first(100), by_offset)), IBV_WC_SUCCESS);
        EXPECT_TRUE(same_bytes(local.first(100), by_offset));
    }
}

TEST_F(Region, PrefetchSparesTheFaults) {
    const Memory memory(far, MiB, on_demand);
    const auto tail = memory.from(MiB - memory_size);
    ASSERT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, memory), 0);
    EXPECT_EQ(faults_of(Work::read(local, tail)), 0);
    EXPECT_GT(faults_of(Work::write(local, memory.first(memory_size))), 0);
    ASSERT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, memory), 0);
    EXPECT_EQ(faults_of(Work::write(local, tail)), 0);
}

TEST_F(Region, PrefetchWithoutFaultsMakesNoPage) {
    const Memory memory(far, memory_size, on_demand);
    ASSERT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, memory), 0);
    unsigned char resident = 1;
    check(mincore(memory.data, 1, &resident), "find resident pages");
    EXPECT_EQ(resident, 0);
}

TEST_F(Region, BadAdviceIsRefused) {
    const Memory memory(far, memory_size, IBV_ACCESS_ON_DEMAND);
    const auto prefetch = IBV_ADVISE_MR_ADVICE_PREFETCH;
    EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, memory), EFAULT);
    EXPECT_EQ(advise(prefetch, memory.at(1, memory_size)), EFAULT);
    EXPECT_EQ(advise(prefetch, memory.with_key(memory.lkey ^ 1)), EFAULT);
    EXPECT_EQ(advise(prefetch, remote), EINVAL);
    check(mprotect(memory.data, memory_size, PROT_NONE), "protect memory");
    EXPECT_EQ(advise(prefetch, memory), EFAULT);
}

} // namespace
} // namespace selftest
