// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "offer.hpp"

namespace rflush::detail {

/// The limits and rights for the clients of one listening address.
struct ListenerPolicy {
    /// A copy with the settings applied. Throws if a setting is out of range.
    [[nodiscard]] ListenerPolicy with(const Settings& settings) const;

    std::uint64_t max_message = message_limit;
    bool is_benchmark_target = false;
    Access access = Access::read_write;
};

/// One address of a server.
class Listener {
public:
    /// Binds the address. Requests arrive on `events` once start() has been called.
    Listener(rdma_event_channel* events, const Endpoint& endpoint, const ListenerPolicy& policy);
    void start();

    [[nodiscard]] const rdma_cm_id* id() const noexcept { return id_.get(); }
    [[nodiscard]] const ListenerPolicy& policy() const noexcept { return policy_; }
    [[nodiscard]] std::uint16_t port() const noexcept;
    /// The device that has the address or, for a wildcard, every device.
    [[nodiscard]] std::vector<ibv_context*> devices() const;

private:
    Endpoint endpoint_;
    ListenerPolicy policy_;
    verbs::CmId id_;
};

} // namespace rflush::detail
