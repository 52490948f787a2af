// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "access_control.hpp"
#include "disk_worker.hpp"
#include "listener.hpp"
#include "reaper.hpp"
#include "throttle.hpp"
#include "writers.hpp"

#include <bit>
#include <map>

namespace rflush::detail {

/// The event loop behind a Server. It never waits for a disk: where the memory has one, a
/// DiskWorker and a Reaper do that.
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
    void shut_down();

private:
    struct Client {
        [[nodiscard]] bool is_served() const noexcept { return !failed && !claimant->fenced; }

        ClientId id{};
        Endpoint peer;
        verbs::CmId cm;
        std::unique_ptr<QueuePair> queue_pair;
        /// Shared with the worker's job, which may outlive the client.
        std::shared_ptr<Claimant> claimant = std::make_shared<Claimant>();
        Access access = Access::read_only;
        std::uint32_t credits = message_window;
        /// How many requests at the front of its inbox were given to the worker as one job.
        std::size_t handed_over = 0;
        /// The status for all of those requests, once the job has ended.
        std::optional<Status> verdict;
        bool announced = false;
        bool hears_stop = false;
        bool failed = false; ///< a request has failed; the client is removed once it has the reply
    };

    /// A connection request that has not been answered.
    struct Request {
        verbs::CmId cm;
        Endpoint peer;
        Path path;
        Hello hello;
        rdma_conn_param asked; ///< without its private data
        ListenerPolicy policy;
    };

    /// The context of a client's rdma_cm id and completion queue. It is a number and not a pointer,
    /// since a queue can outlive its client and still notify.
    static void* tag_of(ClientId id) noexcept { return std::bit_cast<void*>(std::uintptr_t(id)); }
    static ClientId id_of(void* tag) noexcept {
        return ClientId{std::bit_cast<std::uintptr_t>(tag)};
    }

    // server_impl.cpp: the addresses and the loop
    const Offer& offer_on(ibv_context* context, Access access);
    Client* find(ClientId id) noexcept;
    void handle_completions(int source, std::uint32_t events);
    void look_for_loss();
    void handle_loss();
    void report(const Error& problem) const;
    void report_throttled(const Error& problem);
    void report_throttled_count();

    // admission.cpp: accepting and removing clients
    void handle_events();
    void handle_request(verbs::CmEvent event);
    [[nodiscard]] Status check_capacity(const Request& request) const;
    void reject(const Request& request, const Welcome& answer, std::string_view why = {});
    void report_refusal(const Request& request, const Welcome& answer, std::string_view why);
    void admit(Request& request);
    void make_queue_pair(Client& client, const Offer& offer, std::uint32_t max_message);
    void accept(Client& client, const Offer& offer, const Request& request, const Grant& grant);
    void announce(Client& client);
    void probe_clients();
    void record_departure();
    void remove(ClientId id);

    // inquiries.cpp: why a connection has ended
    void take_inquiry(Request& request);
    void look_for_cause();
    void answer_inquiries(const std::optional<Error>& problem);

    // stopping.cpp
    void tell_of_stop();

    // answers.cpp: requests and messages
    void serve(Client& client);
    std::optional<Status> answer(Client& client);
    std::optional<Status> dispatch(Client& client, const Message& request);
    void hand_over(Client& client);
    void take_outcomes();
    [[nodiscard]] Status status_for(const Error& problem) const;

    Memory& memory_;
    Backing& backing_;
    ServerOptions options_;
    bool may_tear_sectors_;
    AccessControl access_;
    PinBudget budget_;
    Throttle throttle_; ///< limits the reports that anyone on the network can cause
    verbs::EventChannel events_;
    std::vector<Listener> listeners_;
    std::map<std::pair<ibv_context*, Access>, Offer> offers_;
    std::map<const Offer*, PinnedBuffer> sinks_; ///< see QueuePair::Shape::sink
    std::map<ClientId, Client> clients_;
    std::vector<Request> inquiries_;   ///< inquiries that wait for answer_inquiries()
    bool has_unexplained_end_ = false; ///< the device has ended a connection, for no known cause
    std::uint64_t accepted_ = 0;
    bool loss_handled_ = false;
    Fd watcher_;
    Fd timer_;
    Fd wake_;
    Fd file_changes_;
    // These three exist only if the memory may stall.
    std::shared_ptr<Mailbox> mailbox_;
    std::shared_ptr<DiskWorker> worker_;
    std::unique_ptr<Reaper> reaper_; // declared after offers_, which its queue pairs use
};

} // namespace rflush::detail
