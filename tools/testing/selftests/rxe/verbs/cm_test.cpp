// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Connections made by rdma_cm, and the flush rights that it gives them.
#include <fixtures/pair.hpp>

#include <netdb.h>

namespace selftest {
namespace {

constexpr int resolve_ms = 20000;

/// One side of a connection: an identifier, its events, and a QP in the default domain.
class CmSide {
public:
    CmSide() {
        rdma_cm_id* created = nullptr;
        check(rdma_create_id(channel_.get(), &created, nullptr, RDMA_PS_TCP),
              "create an identifier");
        first_.reset(created);
    }
    CmSide(const CmSide&) = delete;
    CmSide& operator=(const CmSide&) = delete;
    ~CmSide() {
        if (id()->qp != nullptr) {
            rdma_destroy_qp(id());
        }
    }

    [[nodiscard]] rdma_cm_id* id() const { return accepted_ ? accepted_.get() : first_.get(); }

    void await(rdma_cm_event_type wanted) {
        wait_until([&] { return is_readable(channel_->fd); }, rdma_event_str(wanted));
        rdma_cm_event* taken = nullptr;
        check(rdma_get_cm_event(channel_.get(), &taken), "read an event");
        const verbs::CmEvent event(taken);
        if (event->event != wanted) {
            throw std::runtime_error(std::string("unexpected ") + rdma_event_str(event->event));
        }
        if (wanted == RDMA_CM_EVENT_CONNECT_REQUEST) {
            accepted_.reset(event->id);
        }
    }

    void create_qp() const {
        ibv_qp_init_attr_ex attributes{};
        attributes.cap = {4, 4, 1, 1, 0};
        attributes.qp_type = IBV_QPT_RC;
        attributes.comp_mask = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        attributes.send_ops_flags = IBV_QP_EX_WITH_FLUSH;
        check(rdma_create_qp_ex(id(), &attributes), "create a QP");
    }

private:
    verbs::EventChannel channel_ =
        own<verbs::EventChannel>(rdma_create_event_channel(), "create an event channel");
    verbs::CmId first_;
    verbs::CmId accepted_;
};

verbs::Owner<addrinfo, freeaddrinfo> socket_address(const Host& host) {
    addrinfo* found = nullptr;
    check(getaddrinfo(host.address().c_str(), nullptr, nullptr, &found) == 0 ? 0 : EINVAL, "parse");
    return verbs::Owner<addrinfo, freeaddrinfo>(found);
}

struct CmConnection {
    CmConnection(const Pair& pair, uint8_t initiator_depth) {
        check(rdma_bind_addr(server.id(), socket_address(pair.far)->ai_addr), "bind");
        check(rdma_listen(server.id(), 1), "listen");
        check(rdma_resolve_addr(client.id(), socket_address(pair.near)->ai_addr,
                                rdma_get_local_addr(server.id()), resolve_ms),
              "resolve the address");
        client.await(RDMA_CM_EVENT_ADDR_RESOLVED);
        check(rdma_resolve_route(client.id(), resolve_ms), "resolve the route");
        client.await(RDMA_CM_EVENT_ROUTE_RESOLVED);
        client.create_qp();
        rdma_conn_param request{};
        request.initiator_depth = initiator_depth;
        request.retry_count = 7;
        check(rdma_connect(client.id(), &request), "connect");
        server.await(RDMA_CM_EVENT_CONNECT_REQUEST);
        server.create_qp();
        check(rdma_accept(server.id(), nullptr), "accept");
        client.await(RDMA_CM_EVENT_ESTABLISHED);
        server.await(RDMA_CM_EVENT_ESTABLISHED);
    }

    [[nodiscard]] ibv_wc_status flush(const Mapping& memory, unsigned access,
                                      uint8_t placement) const {
        const auto region = own<verbs::Mr>(
            ibv_reg_mr_iova2(server.id()->pd, memory.get(), KiB, 0, access), "register");
        const auto work = Work::flush({.length = KiB, .rkey = region->rkey}, placement);
        post(client.id()->qp, Posting::extended, {&work, 1});
        return next_completion(client.id()->send_cq).status;
    }

    [[nodiscard]] unsigned flush_rights() const {
        ibv_qp_attr attributes{};
        ibv_qp_init_attr initial{};
        check(ibv_query_qp(server.id()->qp, &attributes, IBV_QP_ACCESS_FLAGS, &initial), "query");
        return attributes.qp_access_flags & (IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_FLUSH_PERSISTENT);
    }

    CmSide server;
    CmSide client;
};

DATA_PATH_SUITE(CmFlush, two_devices, one_device, ipv6);

TEST_P(CmFlush, ResponderResourcesBringBothRights) {
    const CmConnection connection(*this, 1);
    EXPECT_EQ(connection.flush(map_ram(KiB), ram_rights, IBV_FLUSH_GLOBAL), IBV_WC_SUCCESS);
    EXPECT_EQ(connection.flush(map_dax(KiB), pmem_rights, IBV_FLUSH_PERSISTENT), IBV_WC_SUCCESS);
}

TEST_P(CmFlush, InitiatorDepthZeroBringsNone) {
    const CmConnection connection(*this, 0);
    EXPECT_EQ(connection.flush_rights(), 0U);
    EXPECT_NE(connection.flush(map_ram(KiB), ram_rights, IBV_FLUSH_GLOBAL), IBV_WC_SUCCESS);
}

DATA_PATH_SUITE(Cm, two_devices);

TEST_P(Cm, ConnectingAndDisconnectingLeavesNothing) {
    const auto resources = [] { return run_program({"rdma", "resource", "show"}); };
    const auto cycle = [&] {
        CmConnection connection(*this, 1);
        check(rdma_disconnect(connection.client.id()), "disconnect");
        connection.server.await(RDMA_CM_EVENT_DISCONNECTED);
        check(rdma_disconnect(connection.server.id()), "disconnect");
        connection.client.await(RDMA_CM_EVENT_DISCONNECTED);
    };
    cycle();
    const auto before = resources();
    for (int i = 0; i < (is_slow() ? 1000 : 50); i++) {
        cycle();
    }
    EXPECT_EQ(resources(), before);
}

} // namespace
} // namespace selftest
