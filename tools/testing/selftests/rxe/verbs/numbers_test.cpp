// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// QP numbers and keys. Programs that were written on the kernel's own rxe keep them in few bits.
#include <fixtures/pair.hpp>

#include <algorithm>
#include <set>

namespace selftest {
namespace {

constexpr size_t samples = 100;

/// A counter, or a fixed stride, would give few distinct steps.
void expect_random_below(uint64_t limit, const std::vector<uint32_t>& values) {
    std::set<uint32_t> steps;
    for (size_t i = 1; i < values.size(); i++) {
        steps.insert(values[i] - values[i - 1]);
    }
    EXPECT_GT(steps.size(), values.size() * 3 / 4);
    EXPECT_LT(std::ranges::max(values), limit);
    EXPECT_GT(std::ranges::max(values), limit / 2);
}

struct Numbers : testing::Test {
    /// They share all that they can, so that many fit in memory.
    [[nodiscard]] std::vector<Endpoint> create_qps(size_t count) const {
        const QpOptions options{
            .depth = 1, .srq = srq.get(), .send_cq = cq.get(), .receive_cq = cq.get()};
        std::vector<Endpoint> qps;
        qps.reserve(count);
        while (qps.size() < count) {
            qps.emplace_back(host, options);
        }
        return qps;
    }

    Host host;
    verbs::Cq cq = host.create_cq(1);
    verbs::Srq srq = host.create_srq(1);
};

TEST_F(Numbers, QpNumbersAreRandomAndFit16Bits) {
    std::vector<uint32_t> numbers;
    for (const auto& qp : create_qps(samples)) {
        numbers.push_back(qp.number());
    }
    expect_random_below(1U << 16, numbers);
}

TEST_F(Numbers, QpNumbersWidenOnlyOnce16BitsAreUsedUp) {
    need_slow();
    need_scratch();
    // Each QP's send queue is a mapping.
    run_program({"sysctl", "vm.max_map_count=1048576"});
    const auto is_short = [](const Endpoint& qp) { return qp.number() < 1U << 16; };
    auto qps = create_qps((1U << 16) + samples);
    EXPECT_TRUE(std::all_of(qps.begin(), qps.begin() + 65500, is_short));
    EXPECT_FALSE(is_short(qps.back()));
    qps.front().destroy();
    EXPECT_TRUE(is_short(create_qps(1).front()));
}

TEST_F(Numbers, KeysAreRandomAndFit31Bits) {
    std::vector<uint32_t> of_regions;
    std::vector<uint32_t> of_windows;
    for (size_t i = 0; i < samples; i++) {
        of_regions.push_back(Memory(host, 8).rkey);
        of_windows.push_back(host.create_window(IBV_MW_TYPE_2)->rkey);
    }
    expect_random_below(1U << 31, of_regions);
    expect_random_below(1U << 31, of_windows);
}

} // namespace
} // namespace selftest
