// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Exposes the store until it is killed. The client does all the work, with one-sided operations.
#include "connection.hpp"

using namespace store;

int main(int argc, char** argv) {
    if (argc != 3) {
        std::fputs("usage: example_store_server ADDRESS FILE\n", stderr);
        return 2;
    }
    const Mapping mapping = map(argv[2]);
    rdma_cm_id* listener = make_endpoint(argv[1], RAI_PASSIVE);
    errno = ENODEV;
    must(listener->pd != nullptr, "find one RDMA device for the address");

    const unsigned int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                IBV_ACCESS_REMOTE_READ | IBV_ACCESS_FLUSH_GLOBAL |
                                IBV_ACCESS_FLUSH_PERSISTENT |
                                (mapping.is_file ? IBV_ACCESS_ON_DEMAND : 0);
    const ibv_mr* region = ibv_reg_mr(listener->pd, mapping.layout, sizeof(Layout), access);
    must(region != nullptr, "register the store as persistent");

    const Greeting greeting{reinterpret_cast<std::uintptr_t>(mapping.layout), region->rkey};
    rdma_conn_param parameters = connection_parameters();
    parameters.private_data = &greeting;
    parameters.private_data_len = sizeof(greeting);
    must(rdma_listen(listener, 2) == 0, "listen");
    for (;;) {
        rdma_cm_id* id = nullptr;
        must(rdma_get_request(listener, &id) == 0, "wait for a client");
        make_qp(id);
        must(rdma_accept(id, &parameters) == 0, "accept a client");
    }
}
