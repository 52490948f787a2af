// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "offer.hpp"

namespace rflush::detail {

/// What the clients of one address get.
struct Terms {
    /// These terms, changed by the settings. Throws if one is out of range.
    [[nodiscard]] Terms with(const Settings& settings) const;

    std::uint64_t max_message = message_limit;
    bool is_benchmark_target = false;
    Access access = Access::read_write;
};

/// One address of a server.
class Listener {
public:
    /// Takes the address. Requests arrive on `events` once start() has been called.
    Listener(rdma_event_channel* events, const Endpoint& endpoint, const Terms& terms);
    void start();

    [[nodiscard]] const rdma_cm_id* id() const noexcept { return id_.get(); }
    [[nodiscard]] const Terms& terms() const noexcept { return terms_; }
    [[nodiscard]] std::uint16_t port() const noexcept;
    /// The device that has the address or, for a wildcard, every device.
    [[nodiscard]] std::vector<ibv_context*> devices() const;

private:
    Endpoint endpoint_;
    Terms terms_;
    verbs::CmId id_;
};

} // namespace rflush::detail
