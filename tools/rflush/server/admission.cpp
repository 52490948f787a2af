// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a server's clients come and go.
#include "../common/fail.hpp"
#include "server_impl.hpp"

namespace rflush::detail {
namespace {

constexpr std::uint32_t send_slots = request_window + message_window;
constexpr std::uint8_t unlimited_rnr_retries = 7;

/// Once the client has withdrawn its request, the connection manager knows no path for it.
bool was_withdrawn(rdma_cm_id* id) noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    int mask = 0;
    return rdma_init_qp_attr(id, &attributes, &mask) != 0 && errno == EINVAL;
}

} // namespace

void ServerImpl::handle_events() {
    while (verbs::CmEvent event = next_event(events_.get())) {
        const rdma_cm_event_type type = event->event;
        if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
            handle_request(std::move(event));
            continue;
        }
        Client* client = find(id_of(event->id->context));
        event.reset(); // an id cannot be destroyed while one of its events is held
        if (type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
            fail(Errc::no_device, "cannot go on serving: the RDMA device was removed");
        }
        if (client != nullptr && type == RDMA_CM_EVENT_ESTABLISHED) {
            announce(*client);
        } else if (client != nullptr && type != RDMA_CM_EVENT_ADDR_CHANGE) {
            remove(client->id);
        }
    }
}

void ServerImpl::handle_request(verbs::CmEvent event) {
    const auto hello = load<Hello>(private_data(*event));
    const rdma_conn_param asked = event->param.conn;
    const Terms terms = std::ranges::find(listeners_, event->listen_id, &Listener::id)->terms();
    verbs::CmId cm(event->id);
    event.reset();
    const auto turn_away = [&](rdma_cm_id* id, Status status, Errc cause, std::string_view why) {
        const Welcome answer{.size = status == Status::long_messages ? terms.max_message : 0,
                             .status = status};
        rdma_reject(id, &answer, sizeof(answer));
        return error(cause, "turned {} away: {}", to_string(endpoint_of(rdma_get_peer_addr(id))),
                     why);
    };
    look_for_loss();
    if (hello.magic != protocol_magic || hello.max_message > message_limit) {
        report(turn_away(cm.get(), Status::invalid, Errc::protocol, "it is not an rflush client"));
    } else if (hello.version != protocol_version) {
        report(turn_away(cm.get(), Status::version, Errc::newer_version,
                         "it speaks a newer protocol; upgrade this server"));
    } else if (const Loss* loss = backing_.loss()) {
        report(turn_away(cm.get(), loss->status, Errc::refused, loss->error.what()));
    } else if (hello.max_message > terms.max_message) {
        report(turn_away(cm.get(), Status::long_messages, Errc::refused,
                         fmt::format("it wants messages of {} bytes, and the limit is {}",
                                     hello.max_message.get(), terms.max_message)));
    } else if (clients_.size() >= options_.max_clients) {
        report(turn_away(cm.get(), Status::full, Errc::refused, "there are too many clients"));
    } else if (has_too_many_departed()) {
        report(
            turn_away(cm.get(), Status::full, Errc::refused,
                      "too many clients that have left are still waiting for the disk; check it"));
    } else {
        const ClientId id{++accepted_};
        Client& client = clients_[id];
        client.id = id;
        client.cm = std::move(cm);
        client.claimant->connection = client.cm.get();
        try {
            accept(client, terms, asked, hello);
        } catch (const Error& problem) {
            const Status status =
                problem.code() == Errc::memlock ? Status::memlock : Status::failed;
            const Error refusal =
                was_withdrawn(client.cm.get())
                    ? error(Errc::peer_lost, "{} gave up before the server could accept it",
                            to_string(client.peer()))
                    : turn_away(client.cm.get(), status, Errc::refused, problem.what());
            remove(id);
            report(refusal);
        }
    }
}

// A client that has left holds its queue pair and buffers until the reaper is done with them. The
// allowance lets a new client take the place of one that left a moment ago.
bool ServerImpl::has_too_many_departed() const {
    constexpr std::size_t allowance = 8;
    const std::size_t departed = reaper_ ? reaper_->backlog() : 0;
    return departed > allowance && clients_.size() + departed - allowance >= options_.max_clients;
}

void ServerImpl::accept(Client& client, const Terms& terms, const rdma_conn_param& asked,
                        const Hello& hello) {
    rdma_cm_id* cm = client.cm.get();
    const Offer& offer = offer_on(cm->verbs, terms.access);
    client.access = terms.access;
    cm->context = tag_of(client.id);
    client.queue_pair =
        std::make_unique<QueuePair>(cm, offer.pd.get(), offer.completions.get(), cm->context,
                                    QueuePair::Shape{.abilities = 0,
                                                     .depth = send_slots + 1, // and a probe
                                                     .sends = send_slots,
                                                     .receives = request_window,
                                                     .max_message = hello.max_message});
    client.queue_pair->arm();
    if (offer.limits.backoff != 0 && cm->route.num_paths > 0) {
        // The ACK time-out that the connection manager would choose is twice a packet's lifetime.
        limit_ack_timeout(cm, offer.limits, cm->route.path_rec->packet_life_time + 1);
    }
    Welcome welcome = offer.welcome;
    if (terms.is_benchmark_target && terms.access == Access::read_write) {
        welcome.abilities = welcome.abilities | benchmark_target;
    }
    rdma_conn_param param{};
    param.private_data = &welcome;
    param.private_data_len = sizeof(welcome);
    param.responder_resources =
        std::min(asked.responder_resources, offer.limits.responder_resources);
    param.rnr_retry_count = unlimited_rnr_retries;
    verbs::check(rdma_accept(cm, &param), "accept a client");
}

// A client's first request can arrive before the connection manager's last word does.
void ServerImpl::announce(Client& client) {
    if (!std::exchange(client.announced, true) && options_.on_connect) {
        options_.on_connect(client.id, client.peer());
    }
}

// An empty WRITE needs no key, and fails if the client's machine is gone.
void ServerImpl::probe_clients() {
    for (auto& [id, client] : clients_) {
        if (client.announced && client.queue_pair->posted() == client.queue_pair->completed()) {
            const Work probe;
            client.queue_pair->post({&probe, 1});
        }
    }
}

void ServerImpl::remove(ClientId id) {
    Client* client = find(id);
    if (client == nullptr) {
        return;
    }
    const bool announced = client->announced;
    // What the device cannot place or flush ends the connection, and tells the server no more.
    const bool unexplained = backing_.file && client->queue_pair && client->is_served() &&
                             client->queue_pair->has_failed();
    cut_off(backing_, *client->claimant);
    if (reaper_ && client->queue_pair) {
        client->queue_pair->detach();
        reaper_->destroy(std::move(client->queue_pair));
    }
    clients_.erase(id);
    if (unexplained) {
        explain_departure();
    }
    if (announced && options_.on_disconnect) {
        options_.on_disconnect(id);
    }
}

void ServerImpl::explain_departure() {
    if (worker_) {
        worker_->explain_failure(mailbox_);
        return;
    }
    try {
        explain_failure(backing_);
    } catch (const Error& problem) {
        report(problem);
    }
}

} // namespace rflush::detail
