// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "steward.hpp"

#include <rflush/available_log.hpp>

namespace rflush::detail {

/// What is behind an AvailableLog, over any kind of Stream.
class Leader {
public:
    Leader(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options, Dial dial);

    Sequence append(std::span<const Bytes> records);
    AppendTicket post_append(std::span<const Bytes> records);
    [[nodiscard]] bool done(AppendTicket ticket) { return wait(ticket, {}); }
    bool wait(AppendTicket ticket, milliseconds timeout);
    Sequence progress();
    std::string why_waiting();
    void read(Sequence from, const RecordVisitor& visit);
    void trim(Sequence first);
    std::uint64_t free_space();

    Term& term() noexcept { return *term_; }

private:
    /// Each caller has a tap to itself. One is kept for the next, with its connection.
    std::unique_ptr<Tap> borrow_tap();
    void return_tap(std::unique_ptr<Tap> tap);

    std::shared_ptr<Coordinator> coordinator_;
    Context context_;
    std::optional<Term> term_;
    std::optional<std::stop_callback<std::function<void()>>> on_stop_;
    std::mutex spare_mutex_;
    std::unique_ptr<Tap> spare_tap_;
    std::optional<Steward> steward_;
};

} // namespace rflush::detail
