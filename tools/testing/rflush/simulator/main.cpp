// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// rflush-simulator FIRST_SEED [COUNT]: runs that many histories, or shows one step by step.
#include "simulation.hpp"

int main(int argc, char** argv) try {
    if (argc != 2 && argc != 3) {
        fmt::print(stderr, "usage: rflush-simulator FIRST_SEED [COUNT]\n");
        return 2;
    }
    const auto first = static_cast<std::uint32_t>(std::stoull(argv[1]));
    const std::uint64_t count = argc == 3 ? std::stoull(argv[2]) : 1;
    std::map<std::string, std::size_t> totals;
    for (std::uint64_t done = 0; done < count; ++done) {
        const auto seed = static_cast<std::uint32_t>(first + done);
        simulator::Simulation simulation(seed, argc == 2);
        try {
            simulation.run();
        } catch (const std::exception& violation) {
            fmt::print("violation: {}\nreplay it with: rflush-simulator {}\n", violation.what(),
                       seed);
            return 1;
        }
        for (const auto& [kind, number] : simulation.counts()) {
            totals[kind] += number;
        }
        if (done % 100 == 0) {
            simulator::Simulation again(seed, false);
            again.run();
            if (again.digest() != simulation.digest()) {
                fmt::print("violation: seed {} does not replay exactly\n", seed);
                return 1;
            }
        }
    }
    for (const auto& [kind, number] : totals) {
        fmt::print("{:>10} {}\n", number, kind);
    }
    return 0;
} catch (const std::exception& problem) {
    fmt::print(stderr, "rflush-simulator: {}\n", problem.what());
    return 2;
}
