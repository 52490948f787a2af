// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "wire.hpp"

#include <gtest/gtest.h>

namespace wire {
namespace {

class Wqe : public testing::Test {
protected:
    rxe_wr_error decode() {
        const rxe_wr_error error = rxe_wr_decode(&wr, &slot, &limits);
        return error != RXE_WR_OK ? error : rxe_wr_decode_data(&wr, &slot, data.data());
    }

    void scatter(const std::vector<u32>& lengths) {
        slot.dma.num_sge = 0;
        for (const u32 length : lengths) {
            slot.dma.sge[slot.dma.num_sge++].length = length;
        }
    }

    alignas(8) std::array<u8, sizeof(rxe_send_wqe) + 64> memory{};
    rxe_send_wqe& slot = *reinterpret_cast<rxe_send_wqe*>(memory.data());
    rxe_wr_limits limits{.service = RXE_RC, .kernel = false, .max_sge = 4, .max_inline = 64};
    rxe_wr wr{};
    alignas(8) std::array<u8, 64> data{};
};

TEST_F(Wqe, LengthIsTheSumOfTheEntriesNotTheSlotsTotal) {
    scatter({100, 0, 7});
    slot.dma.length = 300;
    ASSERT_EQ(decode(), RXE_WR_OK);
    EXPECT_EQ(wr.length, 107U);
}

TEST_F(Wqe, ASumBeyondTheLargestMessageDoesNotWrap) {
    scatter({RXE_MAX_MESSAGE, RXE_MAX_MESSAGE, 1});
    EXPECT_EQ(decode(), RXE_WR_BAD_LENGTH);
}

TEST_F(Wqe, DataWithoutEntriesIsInlineWithOrWithoutTheFlag) {
    slot.dma.length = 3;
    std::memcpy(slot.dma.inline_data, "abc", 4);
    for (const u32 flag : {0U, static_cast<u32>(RXE_SEND_INLINE)}) {
        slot.wr.send_flags = flag;
        slot.dma.num_sge = flag != 0 ? 1000 : 0;
        data = {};
        ASSERT_EQ(decode(), RXE_WR_OK);
        EXPECT_STREQ(reinterpret_cast<char*>(data.data()), "abc");
    }
}

TEST_F(Wqe, NothingBeyondTheSlotIsAccepted) {
    slot.dma.length = 65;
    EXPECT_EQ(decode(), RXE_WR_BAD_LENGTH);
    slot.dma.num_sge = 5;
    EXPECT_EQ(decode(), RXE_WR_BAD_OPERATION);
}

TEST_F(Wqe, FlushTakesItsLengthFromTheDmaFieldsAndNeedsRc) {
    const rxe_flush_wr flush{.remote_addr = 8, .length = 0, .rkey = 9, .type = 2, .level = 1};
    std::memcpy(&slot.wr.wr, &flush, sizeof(flush));
    slot.wr.opcode = RDMA_WR_FLUSH;
    slot.dma.length = 4096;
    ASSERT_EQ(decode(), RXE_WR_OK);
    EXPECT_EQ(wr.length, 4096U);
    EXPECT_EQ(wr.remote.rkey, slot.wr.wr.flush.rkey);
    EXPECT_EQ(wr.placement, slot.wr.wr.flush.type);
    EXPECT_EQ(wr.selectivity, slot.wr.wr.flush.level);
    for (const rxe_service service : {RXE_UC, RXE_UD}) {
        limits.service = service;
        EXPECT_EQ(decode(), RXE_WR_BAD_OPERATION);
    }
}

// The provider cuts a length of 4 GiB to 0.
TEST_F(Wqe, AnEmptyPersistentFlushCoversTheRegion) {
    slot.wr.opcode = RDMA_WR_FLUSH;
    slot.wr.wr.flush.type = RDMA_FLUSH_PERSISTENT;
    slot.wr.wr.flush.level = RDMA_FLUSH_RANGE;
    for (const u32 length : {0, 1}) {
        slot.dma.length = length;
        ASSERT_EQ(decode(), RXE_WR_OK);
        EXPECT_EQ(wr.selectivity, length == 0 ? RDMA_FLUSH_REGION : RDMA_FLUSH_RANGE);
    }
}

TEST_F(Wqe, AtomicWriteIsExactlyEightBytes) {
    slot.wr.opcode = RDMA_WR_ATOMIC_WRITE;
    for (const u32 length : {0, 7, 8, 9, 16}) {
        slot.dma.length = length;
        EXPECT_EQ(decode(), length == 8 ? RXE_WR_OK : RXE_WR_BAD_LENGTH) << length;
    }
}

TEST_F(Wqe, OnlyTheKernelMayRegisterOrReadWithInvalidate) {
    for (const u32 opcode : {RXE_WR_FAST_REGISTER, +IB_UVERBS_WR_RDMA_READ_WITH_INV}) {
        slot.wr.opcode = opcode;
        for (const bool kernel : {false, true}) {
            limits.kernel = kernel;
            EXPECT_EQ(decode(), kernel ? RXE_WR_OK : RXE_WR_BAD_OPERATION);
        }
    }
}

} // namespace
} // namespace wire
