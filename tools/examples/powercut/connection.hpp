// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How the store's client finds its server.
#pragma once

#include "store.hpp"

#include <rdma/rdma_cma.h>

namespace store {

constexpr const char* port = "7480";

/// The private data with which the server accepts a connection.
struct Greeting {
    std::uint64_t address;
    std::uint64_t rkey;
};

/// A synchronous endpoint for RC, without a QP.
inline rdma_cm_id* make_endpoint(const char* address, int flags) {
    rdma_addrinfo hints{};
    hints.ai_flags = flags;
    hints.ai_port_space = RDMA_PS_TCP;
    rdma_addrinfo* found = nullptr;
    must(rdma_getaddrinfo(address, port, &hints, &found) == 0, "resolve the address");
    rdma_cm_id* id = nullptr;
    must(rdma_create_ep(&id, found, nullptr, nullptr) == 0, "use the address");
    rdma_freeaddrinfo(found);
    return id;
}

/// rdma_cm makes its completion queues.
inline void make_qp(rdma_cm_id* id) {
    ibv_qp_init_attr_ex attributes{};
    attributes.qp_type = IBV_QPT_RC;
    attributes.cap.max_send_wr = attributes.cap.max_recv_wr = 1;
    attributes.cap.max_send_sge = attributes.cap.max_recv_sge = 1;
    attributes.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.pd = id->pd;
    attributes.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
                                IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE;
    must(rdma_create_qp_ex(id, &attributes) == 0, "create a QP");
}

/// A FLUSH needs the resources of a READ.
inline rdma_conn_param connection_parameters() {
    rdma_conn_param parameters{};
    parameters.responder_resources = parameters.initiator_depth = 1;
    parameters.retry_count = 7;
    return parameters;
}

} // namespace store
