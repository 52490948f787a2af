// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "lease.hpp"

#include <unistd.h>

#include <random>

namespace rflush::detail {

std::string new_candidate() {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    return fmt::format("{} pid {} #{:08x}", host.data(), getpid(), std::random_device()());
}

Lease::Lease(Coordinator& coordinator, std::string candidate, std::chrono::seconds time)
    : coordinator_(coordinator), candidate_(std::move(candidate)), time_(time) {
    // If the thread fails, the lease runs out, which is what a standby is there for.
    task_.emplace("rflush-lease", std::bind_front(&Lease::keep, this), [](const Error&) {});
}

Lease::~Lease() {
    task_.reset();
    try {
        coordinator_.release(candidate_, {});
    } catch (const std::exception&) {
        return; // it runs out by itself
    }
}

// A failure of the coordinator is not reported here, since the engine's own calls report it.
void Lease::keep(const std::stop_token& stop) {
    constexpr milliseconds tick(250);
    bool held = true;
    for (auto renewed = Clock::now();; pause_for(tick, stop)) {
        const auto now = Clock::now();
        try {
            if (!wanted_ && held) {
                coordinator_.release(candidate_, stop);
                held = false;
            } else if (wanted_ && (!held || now - renewed >= milliseconds(time_) / 4)) {
                held = true;
                coordinator_.hold(candidate_, time_, stop);
                renewed = now;
            }
        } catch (const Error&) {
            continue;
        }
    }
}

} // namespace rflush::detail
