// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "gid.hpp"
#include "rdma_core.hpp"

#include <rflush/types.hpp>
#include <rflush/verbs.hpp>

#include <sys/socket.h>

#include <vector>

/// Devices, addresses and registration, with errors that name the fix.
namespace rflush::detail {

inline constexpr std::string_view add_link_command =
    "sudo rdma link add rxe0 type rxe netdev INTERFACE";
inline constexpr std::string_view raise_memlock_command =
    "sudo prlimit --memlock=unlimited --pid $$";

struct DeviceLimits {
    std::uint32_t served = 0;    ///< the native abilities that the device has
    std::uint32_t abilities = 0; ///< the subset of `served` that this process can post
    bool on_demand = false;      ///< the device handles on-demand regions correctly
    bool ours = false;           ///< the driver is rxe-flush, which checks persistence itself
    std::uint8_t backoff = 0;    ///< the longest retry waits 2^backoff times the ACK time-out
    std::uint32_t max_work = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t responder_resources = 0;

    [[nodiscard]] bool has_old_rdma_core() const noexcept { return abilities != served; }
};

DeviceLimits query_limits(ibv_context* context);

/// Whether every RDMA device supports on-demand paging. False if there is no device.
bool all_devices_page_on_demand();

/// Whether the loaded rdma_rxe is rxe-flush. That says nothing about any one device.
bool is_our_driver();

/// Makes 4.096 us * 2^code the longest wait for an ACK on the queue pair of `id`, so that its
/// retries end in the same time on a device that backs off. Call it before connecting or accepting.
void limit_ack_timeout(rdma_cm_id* id, const DeviceLimits& limits, int code) noexcept;

struct Address {
    sockaddr_storage storage{};

    sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage); }
    [[nodiscard]] bool is_loopback() const noexcept;
};

/// The endpoint's addresses, without loopback ones. Throws if none is left.
std::vector<Address> resolve(const Endpoint& endpoint);

/// path_of_request() takes a server's id for a connection request. path_to_server() takes a
/// client's id whose route is resolved.
Path path_of_request(rdma_cm_id* id) noexcept;
Path path_to_server(rdma_cm_id* id) noexcept;

/// Both kinds of channel are non-blocking.
verbs::EventChannel make_event_channel();
verbs::CompChannel make_completion_channel(ibv_context* context);
verbs::CmId make_id(rdma_event_channel* channel);

/// The next event, or null if there is none yet.
verbs::CmEvent next_event(rdma_event_channel* channel);
Bytes private_data(const rdma_cm_event& event) noexcept;

/// Takes one notification and returns the queue's context, or null if there is none.
void* next_notification(ibv_comp_channel* channel);

verbs::Mr register_memory(ibv_pd* pd, MutableBytes bytes, unsigned int access);

} // namespace rflush::detail
