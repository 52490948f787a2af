// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "device.hpp"
#include "fail.hpp"
#include "system.hpp"

#include <atomic>

namespace rflush::detail {

/// A limit on the bytes that several connections pin together.
struct PinBudget {
    explicit PinBudget(std::uint64_t bytes) : limit(bytes) {}

    const std::uint64_t limit;
    std::atomic<std::uint64_t> used = 0;
};

/// Registered memory for messages. Any thread may destroy it.
class PinnedBuffer {
public:
    /// The `budget`, if there is one, must outlive the buffer. Throws Errc::out_of_range if the
    /// buffer would exceed the budget.
    PinnedBuffer(ibv_pd* pd, std::size_t size, PinBudget* budget = nullptr)
        : charge_(charge(budget, size), Refund{size}), pages_(size),
          region_(register_memory(pd, pages_.bytes(), IBV_ACCESS_LOCAL_WRITE)) {}

    [[nodiscard]] MutableBytes bytes() const noexcept { return pages_.bytes(); }
    [[nodiscard]] std::uint32_t lkey() const noexcept { return region_->lkey; }

private:
    struct Refund {
        std::size_t size;
        void operator()(PinBudget* budget) const noexcept { budget->used -= size; }
    };

    static PinBudget* charge(PinBudget* budget, std::size_t size) {
        if (budget != nullptr && budget->used.fetch_add(size) + size > budget->limit) {
            budget->used -= size;
            fail(Errc::out_of_range,
                 "cannot pin {} more bytes for messages: the limit for all clients is {}; raise "
                 "ServerOptions::max_message_memory",
                 size, budget->limit);
        }
        return budget;
    }

    std::unique_ptr<PinBudget, Refund> charge_;
    Pages pages_;
    verbs::Mr region_;
};

} // namespace rflush::detail
