// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Links that merge packets as a NIC does, and links that are slower than the sender.
#include "lab.hpp"

#include <list>
#include <thread>

#include <sched.h>

namespace selftest {
namespace {

constexpr size_t message = 64 * KiB;

void at_both_ends(const std::string& command) {
    sh("for space in lab0 lab1; do nsenter --net=/run/netns/$space sh -ec '" + command + "'; done");
}

uint64_t total(const Pair& pair, const std::string& counter) {
    return pair.near.counter(counter) + pair.far.counter(counter);
}

/// Each QP writes to its peer and reads from it, and so does the peer.
void exchange(const Pair& pair, size_t qps, size_t rounds, const QpOptions& options) {
    const auto out = pair.local.first(message);
    const auto back = pair.remote.first(message);
    out.fill(1);
    back.fill(2);
    const Memory copy_here(pair.near, 2 * message);
    const Memory copy_there(pair.far, 2 * message);
    std::list<Connection> connections;
    while (connections.size() < qps) {
        connections.emplace_back(pair.near, pair.far, options);
    }
    for (size_t round = 0; round < rounds; round++) {
        for (const auto& [one, other] : connections) {
            one.post({Work::write(out, copy_there), Work::read(copy_here.from(message), back)});
            other.post({Work::write(back, copy_here), Work::read(copy_there.from(message), out)});
        }
    }
    for (const auto& [one, other] : connections) {
        for (size_t i = 0; i < 2 * rounds; i++) {
            ASSERT_EQ(one.sent().status, IBV_WC_SUCCESS);
            ASSERT_EQ(other.sent().status, IBV_WC_SUCCESS);
        }
    }
    for (const size_t offset : {size_t{0}, message}) {
        EXPECT_TRUE(same_bytes(out, copy_there.from(offset).first(message)));
        EXPECT_TRUE(same_bytes(back, copy_here.from(offset).first(message)));
    }
}

struct Merging : testing::Test, Lab {
    Merging() {
        at_both_ends("ethtool -K wire tso off tx-udp-segmentation off tx-gso-list off gro on");
        // Packets stay in order only while one CPU, or one queue, handles them all.
        at_both_ends("tc qdisc add dev wire root pfifo limit 10000");
    }
};

TEST_F(Merging, ALinkThatLosesNothingCausesNoRetry) {
    std::ignore = add_pair();
    for (const std::string prefix : {"198.51.100.", "2001:db8:5::"}) {
        const auto pair = pair_at(prefix);
        exchange(pair, 1, 16, {.timeout = 22});
        for (const char* counter : {"retransmits", "out_of_seq_request", "bad_icrc"}) {
            EXPECT_EQ(total(pair, counter), 0U) << counter << " over " << prefix;
        }
    }
}

TEST_F(Merging, SmallPacketsDoNotOvertakeLargeOnesThatAreHeld) {
    const auto pair = add_pair();
    sh("ip netns exec lab1 sh -c 'echo 10000000 > /sys/class/net/wire/gro_flush_timeout'");
    const auto [requester, responder] = pair.connect({.timeout = 22});
    for (int round = 0; round < 50; round++) {
        for (const size_t size : {4 * KiB, size_t{8}, size_t{16}}) {
            requester.post(Work::write(pair.local.first(size), pair.remote));
        }
        for (int i = 0; i < 3; i++) {
            ASSERT_EQ(requester.sent().status, IBV_WC_SUCCESS);
        }
    }
    EXPECT_EQ(total(pair, "out_of_seq_request"), 0U);
}

TEST_F(Merging, ALossDoesNotSpoilThePacketsBehindIt) {
    const auto pair = add_pair();
    // The token bucket cuts the batches up, so that single packets are lost.
    at_both_ends("tc qdisc replace dev wire root handle 1: tbf rate 10gbit burst 2k limit 8m;"
                 "tc qdisc add dev wire parent 1: netem loss 1% delay 1ms limit 10000");
    exchange(pair, 1, 8, {.timeout = 15});
    EXPECT_GT(total(pair, "retransmits"), 0U);
    EXPECT_EQ(total(pair, "bad_icrc"), 0U);
}

// A plain veth would reorder what the shaper releases on different CPUs.
struct SlowLink : Merging {
    SlowLink() {
        at_both_ends("tc qdisc replace dev wire root handle 1: tbf rate 20mbit burst 4k limit 1m;"
                     "tc qdisc add dev wire parent 1: pfifo limit 400");
    }

    static bool has_dropped() {
        return sh("for space in lab0 lab1; do tc -n $space -s qdisc show dev wire; done |"
                  "grep -c 'dropped [1-9]' || :") != "0\n";
    }
};

TEST_F(SlowLink, ManyQpsOverflowNoQueue) {
    const auto pair = add_pair();
    exchange(pair, 32, 1, {.timeout = 22});
    EXPECT_FALSE(has_dropped());
    EXPECT_EQ(total(pair, "retransmits"), 0U);
}

TEST_F(SlowLink, SmallWritesOverflowNoQueue) {
    constexpr unsigned count = 256;
    at_both_ends("tc qdisc change dev wire root handle 1: tbf rate 2mbit burst 4k limit 1m;"
                 "tc qdisc replace dev wire parent 1: pfifo limit 1200");
    const auto pair = add_pair();
    std::list<Connection> connections;
    while (connections.size() < 12) {
        connections.emplace_back(pair.near, pair.far, QpOptions{.depth = count, .timeout = 22});
    }
    for (const auto& connection : connections) {
        connection.requester.post(
            std::vector(count, Work::write(pair.local.first(200), pair.remote)));
    }
    for (const auto& connection : connections) {
        for (unsigned i = 0; i < count; i++) {
            ASSERT_EQ(connection.requester.sent().status, IBV_WC_SUCCESS);
        }
    }
    EXPECT_FALSE(has_dropped());
}

TEST_F(SlowLink, UnreliableSendsAllArrive) {
    const auto pair = add_pair();
    for (const auto& [type, size, count] :
         {std::tuple{IBV_QPT_UC, message, 20U}, {IBV_QPT_UD, KiB, 1000U}, {IBV_QPT_UD, 8, 1000U}}) {
        const auto [sender, receiver] = pair.connect({.type = type, .depth = count});
        const auto path = pair.near.ah_to(pair.far.gid());
        const auto send = Work::send(pair.local.first(size));
        for (unsigned i = 0; i < count; i++) {
            receiver.receive(pair.remote);
        }
        sender.post(
            std::vector(count, type == IBV_QPT_UD ? send.to(path, receiver.number()) : send));
        for (unsigned i = 0; i < count; i++) {
            ASSERT_EQ(receiver.received().status, IBV_WC_SUCCESS);
        }
        EXPECT_FALSE(has_dropped()) << size;
    }
}

struct SeveralQueues : testing::Test, Lab {};

// Packets that wait in different queues would overtake each other.
TEST_F(SeveralQueues, AQpKeepsToOneWhicheverCpuPosts) {
    if (std::thread::hardware_concurrency() < 2) {
        GTEST_SKIP() << "needs two CPUs";
    }
    at_both_ends("ethtool -L wire rx 2 tx 2; tc qdisc add dev wire root handle 1: mq");
    sh(R"(for queue in 0 1; do
              ip netns exec lab0 sh -c \
                  "echo $((queue + 1)) > /sys/class/net/wire/queues/tx-$queue/xps_cpus"
          done)");
    const auto pair = add_pair();
    const auto connection = pair.connect({.timeout = 22});
    for (int round = 0; round < 20; round++) {
        std::jthread([&] {
            cpu_set_t cpus{};
            CPU_SET(round % 2, &cpus);
            ASSERT_EQ(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
            EXPECT_EQ(connection.requester.run(Work::write(pair.local.first(message), pair.remote)),
                      IBV_WC_SUCCESS);
        }).join();
    }
    EXPECT_EQ(sh("tc -n lab0 -s class show dev wire | awk '/Sent/ && $2 > 65536' | wc -l"), "1\n");
}

struct DeadPeer : testing::Test, Lab {};

TEST_F(DeadPeer, EveryQpThatWaitsForItFailsAndNoOtherIsHeldUp) {
    const auto pair = add_pair();
    sh("ip -n lab1 address add 198.51.100.3/24 dev wire");
    const Host doomed("lab1", "198.51.100.3");
    std::list<Connection> connections;
    while (connections.size() < 32) {
        connections.emplace_back(pair.near, doomed, QpOptions{.timeout = 12});
    }
    // Packets then wait for an answer to ARP, for ten minutes.
    sh(R"(ip netns exec lab0 sysctl -qw net.ipv4.neigh.wire.retrans_time_ms=200000 \
              net.ipv4.neigh.wire.unres_qlen_bytes=100000000
          ip -n lab1 address delete 198.51.100.3/24 dev wire
          ip -n lab0 neighbour flush to 198.51.100.3)");
    for (const auto& connection : connections) {
        connection.requester.post(Work::write(pair.local, pair.remote));
    }
    EXPECT_TRUE(carries_data(pair));
    for (const auto& connection : connections) {
        EXPECT_EQ(connection.requester.sent().status, IBV_WC_RETRY_EXC_ERR);
    }
}

} // namespace
} // namespace selftest
