// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One end of an RC connection. The examples keep both ends in one process, and leave the freeing of
// verbs objects to its exit.
#pragma once

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <system_error>

template <class T>
T* made(T* object, const char* what) {
    if (object == nullptr) {
        throw std::system_error(errno, std::generic_category(), what);
    }
    return object;
}

inline void done(int result, const char* what) {
    if (result != 0) {
        throw std::system_error(result, std::generic_category(), what);
    }
}

/// Zeroed pages, at `address` if that is given.
inline std::span<char> map_pages(std::size_t size, void* address = nullptr) {
    void* pages = mmap(address, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address != nullptr ? MAP_FIXED : 0), -1, 0);
    done(pages == MAP_FAILED ? errno : 0, "mmap");
    return {static_cast<char*>(pages), size};
}

inline std::uint64_t address_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
}

struct End {
    static constexpr unsigned int depth = 16;
    static constexpr int gid_index = 1;
    static constexpr unsigned int all_rights =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

    /// On the device that this variable names, or else on rxe0.
    explicit End(const char* variable, int cq_size = 4 * depth)
        : context(open(variable)), pd(made(ibv_alloc_pd(context), "ibv_alloc_pd")),
          cq(made(ibv_create_cq(context, cq_size, nullptr, nullptr, 0), "ibv_create_cq")) {
        ibv_qp_init_attr_ex shape{};
        shape.send_cq = shape.recv_cq = cq;
        shape.cap = {depth, depth, 1, 1, 0};
        shape.qp_type = IBV_QPT_RC;
        shape.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        shape.pd = pd;
        shape.send_ops_flags =
            IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
        qp = made(ibv_create_qp_ex(context, &shape), "ibv_create_qp");
    }

    static ibv_context* open(const char* variable) {
        const char* given = std::getenv(variable);
        const std::string name = given != nullptr ? given : "rxe0";
        ibv_device** device = made(ibv_get_device_list(nullptr), "ibv_get_device_list");
        while (*device != nullptr && name != ibv_get_device_name(*device)) {
            ++device;
        }
        done(*device == nullptr ? ENODEV : 0, name.c_str());
        return made(ibv_open_device(*device), "ibv_open_device");
    }

    void connect(const End& peer, std::uint32_t peer_number, ibv_mtu mtu = IBV_MTU_1024) const {
        ibv_qp_attr to{};
        to.port_num = to.ah_attr.port_num = to.ah_attr.is_global = 1;
        to.ah_attr.grh.sgid_index = gid_index;
        to.ah_attr.grh.hop_limit = 64;
        done(ibv_query_gid(peer.context, 1, gid_index, &to.ah_attr.grh.dgid) != 0 ? errno : 0,
             "ibv_query_gid");
        to.qp_access_flags = all_rights;
        to.path_mtu = mtu;
        to.dest_qp_num = peer_number;
        to.max_rd_atomic = to.max_dest_rd_atomic = 4;
        to.min_rnr_timer = 12;
        to.timeout = 14;
        to.retry_cnt = to.rnr_retry = 7;
        move(to, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
        move(to, IBV_QPS_RTR,
             IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
        move(to, IBV_QPS_RTS,
             IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                 IBV_QP_MAX_QP_RD_ATOMIC);
    }

    void move(ibv_qp_attr to, ibv_qp_state state, int mask = 0) const {
        to.qp_state = state;
        done(ibv_modify_qp(qp, &to, mask | IBV_QP_STATE), "ibv_modify_qp");
    }

    /// Polls for one completion, for at most that long.
    [[nodiscard]] std::optional<ibv_wc> poll(std::chrono::milliseconds patience) const {
        const auto deadline = std::chrono::steady_clock::now() + patience;
        do {
            if (ibv_wc completion{}; ibv_poll_cq(cq, 1, &completion) == 1) {
                return completion;
            }
        } while (std::chrono::steady_clock::now() < deadline);
        return std::nullopt;
    }

    ibv_context* context;
    ibv_pd* pd;
    ibv_cq* cq;
    ibv_qp* qp = nullptr;
};
