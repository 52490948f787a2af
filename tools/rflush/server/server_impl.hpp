// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/queue_pair.hpp"
#include "../memory/backing.hpp"
#include "listener.hpp"

#include <map>

namespace rflush::detail {

/// The event loop behind a Server.
class ServerImpl {
public:
    ServerImpl(Memory& memory, const Endpoint& endpoint, ServerOptions options,
               const Settings& settings);
    ServerImpl(const ServerImpl&) = delete;
    ServerImpl& operator=(const ServerImpl&) = delete;
    ~ServerImpl();

    std::uint16_t listen(const Endpoint& endpoint, const Settings& settings);
    [[nodiscard]] std::uint16_t port() const noexcept { return listeners_.front().port(); }
    [[nodiscard]] bool offers(Placement placement, Method method) const noexcept;
    [[nodiscard]] int fd() const noexcept { return watcher_.get(); }
    [[nodiscard]] ibv_pd* pd(ClientId client) const {
        return clients_.at(client).queue_pair->qp()->pd;
    }

    void poll(std::chrono::milliseconds timeout);
    void run(const std::stop_token& stop);
    bool send(ClientId id, Bytes message);

private:
    struct Client : Claimant {
        ClientId id{};
        verbs::CmId cm;
        std::unique_ptr<QueuePair> queue_pair;
        std::uint32_t credits = message_window;
        Access access = Access::read_only;
        bool announced = false;
        bool failed = false; ///< a request did: the client goes once the reply has reached it
        bool has_claimed = false;
    };

    const Offer& offer_on(ibv_context* context, Access access);
    void handle_events();
    void handle_request(verbs::CmEvent event);
    void accept(Client& client, const Terms& terms, const rdma_conn_param& asked,
                const Hello& hello);
    void announce(Client& client);
    void serve(Client& client);
    Status answer(Client& client, const Message& request);
    Status claim(Client& client, const Header& request);
    void heed_loss();
    void probe_clients();
    void destroy_queue_pair(Client& client);
    void remove(ClientId id);
    void report(const Error& problem) const;

    Memory& memory_;
    Backing& backing_;
    ServerOptions options_;
    verbs::EventChannel events_;
    std::vector<Listener> listeners_;
    std::map<std::pair<ibv_context*, Access>, Offer> offers_;
    std::map<ClientId, Client> clients_;
    std::uint64_t accepted_ = 0;
    bool loss_heeded_ = false;
    Fd watcher_;
    Fd timer_;
    Fd wake_;
    Fd file_changes_;
};

} // namespace rflush::detail
