// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Batches that a NIC segments, on paths that carry them and on paths that do not.
#include "lab.hpp"

#include <thread>

namespace selftest {
namespace {

constexpr size_t bulk = 64 * KiB;
constexpr size_t bulk_packets = bulk / KiB;
/// Half a second: a lost batch may cost that, and a busy emulator seldom stalls for so long.
constexpr uint8_t brief_timeout = 17;

enum class Direction : uint8_t { write, read };

/// The wire stands for a NIC: it takes an offloaded batch whole, and the kernel cuts any other.
struct Offload : testing::Test, Lab {
    Offload() {
        if (read_line("/sys/module/rdma_rxe/parameters/batching") == "N") {
            skip("the driver is loaded with batching=N");
        }
        in_both("ethtool -K wire tx-sctp-segmentation off");
        // Packets stay in order only while one CPU receives them all.
        sh("for space in lab0 lab1; do ip netns exec $space sh -c "
           "'echo 1 >/sys/class/net/wire/queues/rx-0/rps_cpus'; done");
    }

    static void in_both(const std::string& commands) {
        sh("for space in lab0 lab1; do nsenter --net=/run/netns/$space sh -ec '" + commands +
           "'; done");
    }

    static void on_arrival(const std::string& rule) {
        in_both("nft \"add table netdev path; add chain netdev path in "
                "{ type filter hook ingress device wire priority 0; }; add rule netdev path in " +
                rule + '"');
    }

    static void drop_batches(size_t above = 1100) {
        on_arrival("udp length > " + std::to_string(above) + " drop");
    }

    /// A token bucket cuts the batches, and then runs of eight segments get the same ID.
    static void renumber_segments() {
        in_both("ip link add cutter up type ifb 2>/dev/null || exit 0;"
                "tc qdisc add dev cutter root tbf rate 10gbit burst 2k limit 8m");
        in_both("nft \"add table ip path; add chain ip path in "
                "{ type filter hook prerouting priority 0; };"
                "add rule ip path in meta mark 1 ip id set ip id & 0xfff8\"");
        on_arrival("udp length > 1100 meta mark set 1; add rule netdev path in fwd to cutter");
    }

    static void mend() { in_both("nft flush ruleset"); }

    static uint64_t sum(const Pair& pair, const std::string& counter) {
        return pair.near.counter(counter) + pair.far.counter(counter);
    }

    /// Moves a new pattern `count` times, four at once.
    static void move(const Pair& pair, const Endpoint& requester, Direction direction,
                     size_t count = 32) {
        static uint64_t seed = 1;
        const auto here = pair.local.first(bulk);
        const auto there = pair.remote.first(bulk);
        const bool writes = direction == Direction::write;
        for (size_t done = 0; done < count; done += 4) {
            (writes ? here : there).fill(seed++);
            ASSERT_TRUE(requester.run_all(
                std::vector(4, writes ? Work::write(here, there) : Work::read(here, there))));
            ASSERT_TRUE(same_bytes(here, there));
        }
    }

    /// Moves rounds of four messages until eight have followed the sender's fallback, and counts
    /// those with a retry. One loss can cost a READ several retries: the responder goes on to the
    /// READs behind it, and those answers come too early.
    static int rounds_with_retries(const Pair& pair, const Endpoint& requester, Direction direction,
                                   const std::function<bool()>& has_fallen_back) {
        int rounds = 0;
        // After a loss the window is small, and so are the batches. It takes a while to grow.
        for (int round = 0, after = 0; round < 200 && after < 8; round++) {
            const uint64_t retries = sum(pair, "completer_retry_err");
            move(pair, requester, direction, 4);
            rounds += sum(pair, "completer_retry_err") > retries ? 1 : 0;
            after += has_fallen_back() ? 1 : 0;
        }
        return rounds;
    }

    /// The path breaks before a connection's first packet, or once it offloads.
    static void expect_fallback(const Pair& pair, const std::function<void()>& break_path) {
        for (const Direction direction : {Direction::write, Direction::read}) {
            const Host& sender = direction == Direction::write ? pair.near : pair.far;
            for (const size_t before : {0, 48}) {
                SCOPED_TRACE(std::string(direction == Direction::write ? "WRITE" : "READ") +
                             (before == 0 ? " from the start" : " from the middle"));
                const auto connection = pair.connect({.timeout = brief_timeout, .retries = 2});
                move(pair, connection.requester, direction, before);
                const uint64_t fallbacks = sender.counter("offload_fallbacks");
                const auto new_fallbacks = [&] {
                    return sender.counter("offload_fallbacks") - fallbacks;
                };
                break_path();
                // A path that passes small batches costs more than two.
                EXPECT_LE(rounds_with_retries(pair, connection.requester, direction,
                                              [&] { return new_fallbacks() != 0; }),
                          4);
                EXPECT_EQ(new_fallbacks(), 1U);

                const uint64_t offloaded = sender.counter("offloaded_pkts");
                move(pair, pair.connect().requester, direction, 4);
                EXPECT_EQ(sender.counter("offloaded_pkts"), offloaded) << "on a second QP";
                mend();
            }
        }
    }
};

TEST_F(Offload, ASoundPathCarriesMostPacketsInOffloadedBatches) {
    std::ignore = add_pair();
    for (const std::string prefix : {"198.51.100.", "2001:db8:5::"}) {
        const auto pair = pair_at(prefix);
        const auto connection = pair.connect({.responder_depth = 4, .timeout = 22});
        for (const Direction direction : {Direction::write, Direction::read}) {
            const Host& sender = direction == Direction::write ? pair.near : pair.far;
            // Each larger size of batch needs a trial, and the sizes depend on timing.
            uint64_t offloaded = 0;
            for (int round = 0; round < 16 && offloaded <= 7 * bulk_packets; round++) {
                const uint64_t before = sender.counter("offloaded_pkts");
                move(pair, connection.requester, direction, 8);
                offloaded = sender.counter("offloaded_pkts") - before;
            }
            EXPECT_GT(offloaded, 7 * bulk_packets) << prefix;
        }
        EXPECT_EQ(sum(pair, "retransmits") + sum(pair, "bad_icrc"), 0U) << prefix;
    }
}

TEST_F(Offload, RcGoesOnWhereBatchesAreDropped) {
    expect_fallback(add_pair(), [] { drop_batches(); });
}

TEST_F(Offload, RcGoesOnWhereSegmentsAreRenumbered) {
    const auto pair = add_pair();
    expect_fallback(pair, renumber_segments);
    EXPECT_GT(sum(pair, "bad_icrc"), 0U);
}

TEST_F(Offload, RcGoesOnWhereOnlyLargeBatchesAreDropped) {
    need_slow();
    expect_fallback(add_pair(Ip::v6), [] { drop_batches(20 * KiB); });
}

TEST_F(Offload, AQpThatCouldNotRecoverNeverOffloads) {
    const auto pair = add_pair();
    // Another QP has seen batches arrive, before the path breaks.
    const auto proven = pair.connect({.timeout = 22});
    move(pair, proven.requester, Direction::write, 8);
    drop_batches();
    const uint64_t offloaded = sum(pair, "offloaded_pkts");

    for (const QpOptions& frail : {QpOptions{.timeout = 22, .retries = 0}, QpOptions{.timeout = 0},
                                   QpOptions{.timeout = 31}}) {
        // The responder's own attributes would let it offload.
        const auto connection = pair.connect(frail, {});
        move(pair, connection.requester, Direction::write, 4);
        move(pair, connection.requester, Direction::read, 4);
    }
    for (const auto& [type, size] : {std::pair{IBV_QPT_UC, bulk}, {IBV_QPT_UD, KiB}}) {
        constexpr size_t count = 8;
        const auto [sender, receiver] = pair.connect({.type = type});
        const auto path = pair.near.ah_to(pair.far.gid());
        const auto send = Work::send(pair.local.first(size));
        for (size_t i = 0; i < count; i++) {
            receiver.receive(pair.remote);
        }
        sender.post(
            std::vector(count, type == IBV_QPT_UD ? send.to(path, receiver.number()) : send));
        for (size_t i = 0; i < count; i++) {
            ASSERT_EQ(receiver.received().status, IBV_WC_SUCCESS);
        }
    }
    EXPECT_EQ(sum(pair, "offloaded_pkts"), offloaded);
}

TEST_F(Offload, LossesWithArrivalsBetweenThemBarNothing) {
    const auto pair = add_pair();
    const auto connection = pair.connect({.timeout = brief_timeout});
    for (int round = 0; round < 2; round++) {
        move(pair, connection.requester, Direction::write);
        const uint64_t retries = sum(pair, "completer_retry_err");
        on_arrival("udp length > 1100 numgen inc mod 1000000 == 0 drop");
        move(pair, connection.requester, Direction::write, 4);
        EXPECT_GT(sum(pair, "completer_retry_err"), retries);
        mend();
    }
    EXPECT_EQ(sum(pair, "offload_fallbacks"), 0U);
}

TEST_F(Offload, APathThatHasMendedIsUsedAgain) {
    need_slow();
    const auto pair = add_pair();
    const auto connection = pair.connect({.timeout = brief_timeout});
    drop_batches();
    move(pair, connection.requester, Direction::write);
    ASSERT_EQ(sum(pair, "offload_fallbacks"), 1U);
    mend();
    const uint64_t offloaded = sum(pair, "offloaded_pkts");
    std::this_thread::sleep_for(std::chrono::seconds(61));
    move(pair, connection.requester, Direction::write);
    EXPECT_GT(sum(pair, "offloaded_pkts") - offloaded, 16 * bulk_packets);
}

} // namespace
} // namespace selftest
