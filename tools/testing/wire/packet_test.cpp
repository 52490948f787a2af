// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "wire.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <random>
#include <span>

namespace wire {
namespace {

TEST(Packet, FlushIsBthFethReth) {
    rxe_packet flush{};
    flush.opcode = RXE_FLUSH;
    flush.ack_request = true;
    flush.qpn = 0x123456;
    flush.psn = 0x7fabcdef; // the top byte stays off the wire
    flush.placement = RDMA_FLUSH_PERSISTENT;
    flush.selectivity = RDMA_FLUSH_REGION;
    flush.va = 0x0102030405060708;
    flush.rkey = 0x0a0b0c0d;
    flush.length = 0x1000;
    EXPECT_EQ(build(flush),
              (Bytes{0x1c, 0,   0xff, 0xff, 0, 0x12, 0x34, 0x56, 0x80, 0xab, 0xcd, 0xef,
                     0,    0,   0,    0x12, 1, 2,    3,    4,    5,    6,    7,    8,
                     0xa,  0xb, 0xc,  0xd,  0, 0,    0x10, 0,    0,    0,    0,    0}));
}

TEST(Packet, HeaderSizesAreTheSpecifications) {
    const std::vector<std::pair<int, int>> sizes = {{0x00, 12}, {0x03, 16}, {0x06, 28}, {0x0b, 32},
                                                    {0x0c, 28}, {0x0d, 16}, {0x0e, 12}, {0x11, 16},
                                                    {0x12, 24}, {0x13, 40}, {0x17, 16}, {0x1c, 32},
                                                    {0x1d, 28}, {0x2b, 32}, {0x64, 20}, {0x65, 24}};
    for (const auto& [opcode, size] : sizes) {
        EXPECT_EQ(rxe_opcodes[opcode].header_size, size) << opcode;
    }
    EXPECT_EQ(rxe_opcodes[0x81].kind, RXE_KIND_CNP);
    EXPECT_EQ(rxe_opcodes[0x81].header_size, 12);
    for (const int foreign : {0x15, 0x1e, 0x2c, 0x3c, 0x40, 0x60, 0x7c, 0x80, 0x82, 0xff}) {
        EXPECT_EQ(rxe_opcodes[foreign].kind, RXE_KIND_NONE) << foreign;
    }
}

void expect_same_headers(const rxe_packet& a, const rxe_packet& b) {
    const unsigned traits = rxe_opcodes[a.opcode].traits;
    const auto has = [&](unsigned headers) { return (traits & headers) != 0; };
    RC_ASSERT(a.opcode == b.opcode && a.qpn == b.qpn && a.psn == b.psn);
    RC_ASSERT(a.solicited == b.solicited && a.ack_request == b.ack_request);
    RC_ASSERT(!has(RXE_DETH) || (a.qkey == b.qkey && a.src_qpn == b.src_qpn));
    RC_ASSERT(!has(RXE_FETH) || (a.placement == b.placement && a.selectivity == b.selectivity));
    RC_ASSERT(!has(RXE_RETH | RXE_ATOMIC_ETH) || (a.va == b.va && a.rkey == b.rkey));
    RC_ASSERT(!has(RXE_RETH) || a.length == b.length);
    RC_ASSERT(!has(RXE_ATOMIC_ETH) || (a.swap_add == b.swap_add && a.compare == b.compare));
    RC_ASSERT(!has(RXE_AETH) || (a.syndrome == b.syndrome && a.msn == b.msn));
    RC_ASSERT(!has(RXE_ATOMIC_AETH) || a.original == b.original);
    RC_ASSERT(!has(RXE_IMM | RXE_INV) || a.immediate == b.immediate);
}

u64 any_bits() {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<u64>());
}

rxe_packet any_packet() {
    rxe_packet packet{};
    while (rxe_opcodes[packet.opcode = any_bits() % 0x68].kind == RXE_KIND_NONE) {
    }
    packet.solicited = any_bits() % 2 != 0;
    packet.ack_request = any_bits() % 2 != 0;
    packet.placement = any_bits() % 16;
    packet.selectivity = any_bits() % 4;
    packet.syndrome = any_bits();
    for (u32* field : {&packet.qpn, &packet.psn, &packet.src_qpn, &packet.msn}) {
        *field = any_bits() & RXE_24_BITS;
    }
    for (u32* field : {&packet.qkey, &packet.rkey, &packet.length, &packet.immediate}) {
        *field = any_bits();
    }
    for (u64* field : {&packet.va, &packet.swap_add, &packet.compare, &packet.original}) {
        *field = any_bits();
    }
    return packet;
}

TEST(Packet, ParsingUndoesBuilding) {
    EXPECT_TRUE(rc::check([](const Bytes& payload) {
        const rxe_packet packet = any_packet();
        const Bytes bytes = build(packet, payload);
        rxe_packet parsed{};
        RC_ASSERT(rxe_packet_parse(&parsed, bytes.data(), bytes.size()));
        expect_same_headers(packet, parsed);
        RC_ASSERT(Bytes(parsed.payload, parsed.payload + parsed.payload_size) == payload);
    }));
}

TEST(Packet, OneCutShortOfItsHeadersIsRefused) {
    EXPECT_TRUE(rc::check([] {
        const Bytes bytes = build(any_packet());
        rxe_packet parsed{};
        RC_ASSERT(!rxe_packet_parse(&parsed, bytes.data(), any_bits() % bytes.size()));
    }));
}

TEST(Packet, AnotherVersionOrARaggedSizeIsRefused) {
    rxe_packet send{};
    send.opcode = RXE_SEND_ONLY;
    const Bytes good = build(send, Bytes(8));
    rxe_packet parsed{};
    ASSERT_TRUE(rxe_packet_parse(&parsed, good.data(), good.size()));
    for (u32 cut = 1; cut < 4; ++cut) {
        EXPECT_FALSE(rxe_packet_parse(&parsed, good.data(), good.size() - cut)) << cut;
    }
    for (int version = 1; version < 16; ++version) {
        Bytes other = good;
        other[1] |= version;
        EXPECT_FALSE(rxe_packet_parse(&parsed, other.data(), other.size())) << version;
    }
}

TEST(Packet, FlushNeedsAKnownPlacementAndLevel) {
    for (u8 placement = 0; placement < 16; ++placement) {
        for (u8 level = 0; level < 4; ++level) {
            EXPECT_EQ(rxe_flush_is_valid(placement, level, RXE_MAX_MESSAGE),
                      placement >= 1 && placement <= 3 && level <= 1);
        }
    }
    EXPECT_FALSE(rxe_flush_is_valid(1, 0, RXE_MAX_MESSAGE + 1));
    EXPECT_TRUE(rxe_flush_is_valid(1, 1, RXE_MAX_MESSAGE + 1));
}

TEST(Psn, WideningFindsTheNearestAcrossAnyWrap) {
    EXPECT_TRUE(rc::check([] {
        const u32 near = any_bits();
        const auto distance = static_cast<s32>(any_bits() % (1 << 24)) - (1 << 23);
        const u32 psn = near + distance;
        RC_ASSERT(rxe_psn_widen(psn & RXE_24_BITS, near) == psn);
        RC_ASSERT(rxe_psn_before(psn, near) == (distance < 0));
    }));
}

TEST(Psn, AMessageTakesOneForEachMtuAndAtLeastOne) {
    EXPECT_EQ(rxe_psn_count(0, 10), 1U);
    EXPECT_EQ(rxe_psn_count(1024, 10), 1U);
    EXPECT_EQ(rxe_psn_count(1025, 10), 2U);
    EXPECT_EQ(rxe_psn_count(RXE_MAX_MESSAGE, 8), 1U << 23);
}

/// The definition, bit by bit, over a whole IP packet whose ICRC is left out.
u32 defined_icrc(Bytes ip) {
    const bool v4 = ip[0] >> 4 == 4;
    for (const int variant : v4 ? Bytes{1, 8, 10, 11, 26, 27, 32} : Bytes{1, 2, 3, 7, 46, 47, 52}) {
        ip[variant] = 0xff;
    }
    ip[0] |= v4 ? 0 : 0x0f;
    ip.insert(ip.begin(), 8, 0xff);
    u32 crc = ~0U;
    for (const u8 byte : ip) {
        crc ^= byte;
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xedb88320 : 0);
        }
    }
    return ~crc;
}

TEST(Icrc, EachPacketOfABatchGetsThatOfItsOwnHeaders) {
    rxe_icrc_init();
    EXPECT_TRUE(rc::check([](const Bytes& payload, bool v4) {
        const Bytes packet = build(any_packet(), payload);
        const u16 step = any_bits();
        Bytes ip(v4 ? 28 : 48);
        std::generate(ip.begin(), ip.end(), any_bits);
        ip[0] = v4 ? 0x45 : 0x60 | (ip[0] & 0x0f);
        rxe_envelope batch{};
        std::memcpy(&batch, ip.data(), ip.size());

        const auto put = [&](std::size_t at, std::size_t value) {
            ip[at] = value >> 8;
            ip[at + 1] = value;
        };
        put(ip.size() - 4, 8 + packet.size());
        if (v4) {
            put(2, 28 + packet.size());
            put(4, (ip[4] << 8 | ip[5]) + step);
        } else {
            put(4, 8 + packet.size());
        }
        ip.insert(ip.end(), packet.begin(), packet.end() - RXE_ICRC_SIZE);
        rxe_bth other{};
        std::memcpy(&other, packet.data(), sizeof(other));
        other.psn = *rc::gen::arbitrary<u32>();
        const u16 id = v4 ? rxe_envelope_id(&batch) + step : 0;
        // What is remembered of an envelope that differs in any one bit must not matter.
        rxe_envelope earlier = batch;
        const auto bit = *rc::gen::inRange<std::size_t>(0, 8 * rxe_envelope_size(&batch)).as("bit");
        std::as_writable_bytes(std::span(&earlier, 1))[bit / 8] ^= std::byte{1} << bit % 8;
        rxe_icrc icrc{};
        rxe_icrc_follow(&icrc, &earlier);
        rxe_icrc_seed(&icrc, &other, packet.size());
        rxe_icrc_follow(&icrc, &batch);
        const u32 seed = rxe_icrc_seed(&icrc, &other, packet.size());
        RC_ASSERT(le32_to_cpu(rxe_icrc_next(false, seed, id, packet.data(), packet.size())) ==
                  defined_icrc(ip));

        // Nor must what is remembered of a packet that differs in its size, or in a bit of its BTH.
        const auto bth_bit = *rc::gen::inRange<std::size_t>(0, 8 * sizeof(other) + 32).as("BTH's");
        const bool is_longer = bth_bit >= 8 * sizeof(other);
        if (!is_longer) {
            std::as_writable_bytes(std::span(&other, 1))[bth_bit / 8] ^= std::byte{1}
                                                                         << bth_bit % 8;
        }
        icrc = {};
        rxe_icrc_follow(&icrc, &batch);
        rxe_icrc_seed(&icrc, &other, packet.size() + (is_longer ? 4 : 0));
        RC_ASSERT(le32_to_cpu(rxe_icrc_of(&icrc, id, packet.data(), packet.size())) ==
                  defined_icrc(ip));
    }));
}

TEST(Icrc, FoldingAgreesWithTheLibraryAtEverySizeAndAlignment) {
    if (!rxe_fold_begin()) {
        GTEST_SKIP() << "needs AVX and PCLMULQDQ";
    }
    rxe_icrc_init();
    std::minstd_rand random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp)
    Bytes bytes(RXE_MAX_PACKET + 16);
    std::ranges::generate(bytes, std::ref(random));
    int folded = 0;
    for (u32 size = sizeof(rxe_bth) + RXE_ICRC_SIZE; size <= RXE_MAX_PACKET; ++size) {
        const u8* packet = &bytes[random() % 16];
        const u32 seed = random();
        const bool folding = rxe_icrc_begin(size);
        folded += folding ? 1 : 0;
        ASSERT_EQ(rxe_icrc_next(folding, seed, 7, packet, size),
                  rxe_icrc_next(false, seed, 7, packet, size))
            << size;
        rxe_icrc_end(folding);
    }
    EXPECT_GT(folded, RXE_MAX_MTU / 2);
}

} // namespace
} // namespace wire
