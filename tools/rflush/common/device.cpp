// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "device.hpp"

#include "fail.hpp"
#include "protocol.hpp"
#include "system.hpp"

#include <netdb.h>
#include <rdma/rdma_flush.h>
#include <unistd.h>

namespace rflush::detail {
namespace {

template <class T>
T view(const sockaddr_storage& storage) noexcept {
    return load<T>(std::as_bytes(std::span(&storage, 1)));
}

std::uint8_t clamp_credits(int count) noexcept {
    return static_cast<std::uint8_t>(std::clamp(count, 0, RDMA_MAX_RESP_RES - 1));
}

} // namespace

DeviceLimits query_limits(ibv_context* context) {
    ibv_device_attr_ex attributes{};
    verbs::check(ibv_query_device_ex(context, nullptr, &attributes), "query the RDMA device");
    const auto has = [&](std::uint64_t flag, Ability ability) {
        return (attributes.device_cap_flags_ex & flag) != 0 ? ability : 0U;
    };
    const ibv_device_attr& basic = attributes.orig_attr;
    constexpr std::uint32_t transfers = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;
    // The kernel's own rxe corrupts a WRITE of several packets into an on-demand region.
    constexpr std::uint32_t rxe_vendor = 0xffffff;
    const std::string sysfs = context->device->ibdev_path;
    const bool ours = access((sysfs + "/persistent_refusal").c_str(), F_OK) == 0;
    const unsigned long factor =
        ours ? std::strtoul(first_line(sysfs + "/retry_backoff").c_str(), nullptr, 10) : 1;
    const std::uint32_t flushes = has(RDMA_DEVICE_FLUSH_GLOBAL, native_global) |
                                  has(RDMA_DEVICE_FLUSH_PERSISTENT, native_persistent);
    const std::uint32_t stores = has(RDMA_DEVICE_ATOMIC_WRITE, native_atomic_write);
    return {
        .served = flushes | stores,
        .abilities = flushes != 0 && provider_lacks_flush(context) ? stores : flushes | stores,
        .on_demand =
            (attributes.odp_caps.per_transport_caps.rc_odp_caps & transfers) == transfers &&
            (basic.vendor_id != rxe_vendor || ours),
        .ours = ours,
        .backoff = static_cast<std::uint8_t>(std::bit_width(factor / 2)),
        .max_work = static_cast<std::uint32_t>(std::min(basic.max_qp_wr, basic.max_cqe / 2)),
        .initiator_depth = clamp_credits(basic.max_qp_init_rd_atom),
        .responder_resources = clamp_credits(basic.max_qp_rd_atom),
    };
}

bool all_devices_page_on_demand() {
    int count = 0;
    const verbs::DeviceList list(ibv_get_device_list(&count));
    return list && count > 0 && std::all_of(list.get(), list.get() + count, [](ibv_device* device) {
               const verbs::Context context(ibv_open_device(device));
               return context && query_limits(context.get()).on_demand;
           });
}

bool is_our_driver() {
    return first_line("/sys/module/rdma_rxe/parameters/implementation") == "rxe-flush";
}

// The result is ignored: iWARP has no ACK timer and refuses the option, since TCP retransmits for
// it. The code is at least 1, because 0 would turn the time-out off.
void limit_ack_timeout(rdma_cm_id* id, const DeviceLimits& limits, int code) noexcept {
    auto first = static_cast<std::uint8_t>(std::max(code - limits.backoff, 1));
    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &first, sizeof(first));
}

bool Address::is_loopback() const noexcept {
    const in6_addr six = view<sockaddr_in6>(storage).sin6_addr;
    const std::uint32_t four = be32toh(view<sockaddr_in>(storage).sin_addr.s_addr);
    return storage.ss_family == AF_INET ? four >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                                        : IN6_IS_ADDR_LOOPBACK(&six);
}

std::vector<Address> resolve(const Endpoint& endpoint) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    const int result =
        getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &first);
    if (result != 0) {
        fail(Errc::bad_address, "cannot resolve '{}': {}; check the name, or give an IP address",
             endpoint.host, gai_strerror(result));
    }
    const verbs::Owner<addrinfo, freeaddrinfo> list(first);
    std::vector<Address> addresses;
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
        Address address;
        std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
        if (!address.is_loopback()) {
            addresses.push_back(address);
        }
    }
    if (addresses.empty()) {
        fail(Errc::bad_address,
             "cannot use '{}': RDMA connections do not run over loopback addresses; give the "
             "address of an interface that 'rdma link' lists, even within one machine",
             endpoint.host);
    }
    return addresses;
}

// On RoCE, a request's socket addresses only repeat what the client claims. The queue pair talks to
// the GIDs of the path record and to nobody else. iWARP has no such record, and there the socket
// addresses are TCP's own.
Path path_of_request(rdma_cm_id* id) noexcept {
    const std::uint16_t port = be16toh(rdma_get_src_port(id));
    if (id->verbs->device->transport_type == IBV_TRANSPORT_IWARP) {
        return {gid_of(rdma_get_peer_addr(id)), gid_of(rdma_get_local_addr(id)), port};
    }
    if (id->route.num_paths == 0) {
        return {.client = {}, .server = gid_of(rdma_get_local_addr(id)), .port = port};
    }
    const ibv_sa_path_rec& record = *id->route.path_rec;
    return {std::bit_cast<Gid>(record.dgid), std::bit_cast<Gid>(record.sgid), port};
}

Path path_to_server(rdma_cm_id* id) noexcept {
    const Path reversed = path_of_request(id);
    return {reversed.server, reversed.client, be16toh(rdma_get_dst_port(id))};
}

verbs::EventChannel make_event_channel() {
    int devices = 0;
    const verbs::DeviceList list(ibv_get_device_list(&devices));
    if (!list || devices == 0) {
        fail(Errc::no_device, "cannot use RDMA: this machine has no RDMA device; add one with '{}'",
             add_link_command);
    }
    verbs::EventChannel channel(rdma_create_event_channel());
    if (!channel && (errno == ENODEV || errno == ENOENT)) {
        fail(Errc::no_device, "cannot use RDMA: the connection manager is not loaded; run 'sudo "
                              "modprobe rdma_ucm'");
    }
    channel = verbs::own<verbs::EventChannel>(channel.release(), "open the connection manager");
    set_nonblocking(channel->fd);
    return channel;
}

verbs::CompChannel make_completion_channel(ibv_context* context) {
    auto channel = verbs::own<verbs::CompChannel>(ibv_create_comp_channel(context),
                                                  "create a completion channel");
    set_nonblocking(channel->fd);
    return channel;
}

verbs::CmId make_id(rdma_event_channel* channel) {
    rdma_cm_id* id = nullptr;
    verbs::check(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), "create a connection");
    return verbs::CmId(id);
}

verbs::CmEvent next_event(rdma_event_channel* channel) {
    rdma_cm_event* event = nullptr;
    if (rdma_get_cm_event(channel, &event) != 0) {
        verbs::check(errno == EAGAIN ? 0 : errno, "read a connection event");
        return nullptr;
    }
    return verbs::CmEvent(event);
}

Bytes private_data(const rdma_cm_event& event) noexcept {
    const rdma_conn_param& param = event.param.conn;
    return {static_cast<const std::byte*>(param.private_data),
            param.private_data != nullptr ? param.private_data_len : 0U};
}

void* next_notification(ibv_comp_channel* channel) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel, &cq, &context) != 0) {
        return nullptr;
    }
    ibv_ack_cq_events(cq, 1);
    return context;
}

verbs::Mr register_memory(ibv_pd* pd, MutableBytes bytes, unsigned int access) {
    verbs::Mr region(
        ibv_reg_mr_iova2(pd, bytes.data(), bytes.size(), address_of(bytes.data()), access));
    if (region) {
        return region;
    }
    const int number = errno;
    if (const auto limit = memlock_limit(); limit && (number == ENOMEM || number == EPERM)) {
        fail(Errc::memlock,
             "cannot register {} bytes: the memlock limit (ulimit -l) is {} KiB in all; raise it "
             "with '{}'",
             bytes.size(), *limit / 1024, raise_memlock_command);
    }
    throw_errno(number, fmt::format("register {} bytes", bytes.size()));
}

} // namespace rflush::detail
