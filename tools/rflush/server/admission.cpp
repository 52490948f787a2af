// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Accepting, rejecting and removing a server's clients.
#include "../common/fail.hpp"
#include "server_impl.hpp"

namespace rflush::detail {
namespace {

constexpr std::uint32_t send_slots = request_window + message_window;
constexpr std::uint8_t unlimited_rnr_retries = 7;

/// Whether the client has withdrawn its request, after which rdma_cm has no path for the id.
bool was_withdrawn(rdma_cm_id* id) noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    int mask = 0;
    return rdma_init_qp_attr(id, &attributes, &mask) != 0 && errno == EINVAL;
}

/// As rdma_accept(), but the queue pair grants only READ. librdmacm would grant every right, and
/// taking some back afterwards would be too late. So this brings the queue pair up itself, and
/// hides it from librdmacm during the call.
int accept_for_reading(rdma_cm_id* id, rdma_conn_param param) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        ibv_qp_attr attributes{};
        attributes.qp_state = state;
        int mask = 0;
        verbs::check(rdma_init_qp_attr(id, &attributes, &mask), "find a client's path");
        attributes.qp_access_flags &= IBV_ACCESS_REMOTE_READ;
        attributes.max_dest_rd_atomic = param.responder_resources;
        attributes.max_rd_atomic = param.initiator_depth;
        verbs::check(ibv_modify_qp(id->qp, &attributes, mask), "set up a reader's queue pair");
    }
    ibv_qp* qp = std::exchange(id->qp, nullptr);
    param.qp_num = qp->qp_num;
    const int result = rdma_accept(id, &param);
    id->qp = qp;
    return result;
}

/// The reason for a refusal, for the server's own log.
std::string why_refused(const Welcome& answer, const Hello& hello, const Path& path) {
    switch (answer.status) {
    case Status::invalid:
        return "it is not an rflush client";
    case Status::version:
        return "it speaks a newer protocol; upgrade this server";
    case Status::local_only:
        return fmt::format("it is on another machine; '--allow {}' or --key-file would admit it",
                           text_of(path.client));
    case Status::not_allowed:
        return "no --allow covers its address";
    case Status::key_needed:
        return "it has no key";
    case Status::wrong_key:
        return "its key is not this server's";
    case Status::long_messages:
        return fmt::format("it wants messages of {} bytes, and the limit is {}",
                           hello.max_message.get(), answer.size.get());
    case Status::full:
        return "there are too many clients, counting those that left while waiting for the disk";
    case Status::held:
        return fmt::format("a client at {} holds the region", text_of(answer.other));
    case Status::other_writers:
        return fmt::format("it wants to hold the region, and a client at {} can write to it",
                           text_of(answer.other));
    default:
        return std::string(reason_of(answer.status));
    }
}

Errc cause_of_refusal(Status status) noexcept {
    switch (status) {
    case Status::invalid:
        return Errc::protocol;
    case Status::version:
        return Errc::newer_version;
    case Status::local_only:
    case Status::not_allowed:
    case Status::key_needed:
    case Status::wrong_key:
        return Errc::denied;
    case Status::held:
    case Status::other_writers:
    case Status::superseded:
        return Errc::in_use;
    default:
        return Errc::refused;
    }
}

} // namespace

// Each call handles a limited number of events, so that a flood of connection requests cannot
// starve the connected clients.
void ServerImpl::handle_events() {
    constexpr int events_per_round = 16;
    for (int taken = 0; taken < events_per_round; ++taken) {
        verbs::CmEvent event = next_event(events_.get());
        if (!event) {
            break;
        }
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

// An accepted queue pair can access the memory at once, so access control comes first. A client
// that fails it gets no resources, and learns nothing about the memory.
void ServerImpl::handle_request(verbs::CmEvent event) {
    const Path path = path_of_request(event->id);
    Request request{.cm = verbs::CmId(event->id),
                    .peer = {text_of(path.client), be16toh(rdma_get_dst_port(event->id))},
                    .path = path,
                    .hello = load<Hello>(private_data(*event)),
                    .asked = event->param.conn,
                    .policy =
                        std::ranges::find(listeners_, event->listen_id, &Listener::id)->policy()};
    event.reset();
    Welcome answer;
    std::string why;
    try {
        answer = access_.judge(request.hello, path, std::chrono::steady_clock::now());
    } catch (const Error& problem) {
        answer.status = Status::failed;
        why = problem.what();
    }
    if (answer.status != Status::ok) {
        reject(request, answer, why);
        return;
    }
    look_for_loss();
    if (request.hello.asks(inquires)) {
        take_inquiry(request);
    } else if (const Loss* loss = backing_.loss()) {
        reject(request, {.status = loss->status}, loss->error.what());
    } else if (const Status room = check_capacity(request); room != Status::ok) {
        reject(request, {.size = request.policy.max_message, .status = room});
    } else {
        admit(request);
    }
}

// A client that has left holds its queue pair and buffers until the reaper is done with them. The
// allowance lets a new client take the place of one that left a moment ago.
Status ServerImpl::check_capacity(const Request& request) const {
    constexpr std::size_t allowance = 8;
    if (request.hello.max_message > request.policy.max_message) {
        return Status::long_messages;
    }
    const std::size_t departed = std::max(reaper_ ? reaper_->backlog() : 0, allowance) - allowance;
    return clients_.size() + departed < options_.max_clients ? Status::ok : Status::full;
}

void ServerImpl::reject(const Request& request, const Welcome& answer, std::string_view why) {
    rdma_reject(request.cm.get(), &answer, sizeof(answer));
    report_refusal(request, answer, why);
}

void ServerImpl::report_refusal(const Request& request, const Welcome& answer,
                                std::string_view why) {
    const bool will_return = answer.status == Status::again ||
                             (answer.status == Status::key_needed && request.hello.asks(has_key));
    if (!will_return) {
        report_throttled(
            error(cause_of_refusal(answer.status), "turned {} away: {}", to_string(request.peer),
                  why.empty() ? why_refused(answer, request.hello, request.path) : why));
    }
}

void ServerImpl::admit(Request& request) {
    const ClientId id{++accepted_};
    Client& client = clients_[id];
    client.id = id;
    client.peer = request.peer;
    client.hears_stop = request.hello.asks(hears_stop);
    client.cm = std::move(request.cm);
    client.cm->context = tag_of(id);
    client.claimant->connection = client.cm.get();
    client.claimant->gid = request.path.client;
    Grant grant;
    std::string why;
    try {
        const Offer& offer = offer_on(client.cm->verbs, request.policy.access);
        make_queue_pair(client, offer, request.hello.max_message);
        grant = request.policy.access == Access::read_only || request.hello.asks(reads_only)
                    ? admit_reader(backing_)
                    : admit_writer(backing_, *client.claimant, request.hello);
        if (grant.may_write) {
            record_last_writer(backing_);
        }
        if (grant.status == Status::ok) {
            accept(client, offer, request, grant);
        }
    } catch (const Error& problem) {
        grant.status = problem.code() == Errc::memlock        ? Status::memlock
                       : problem.code() == Errc::out_of_range ? Status::no_buffers
                                                              : Status::failed;
        why = problem.what();
    }
    if (grant.status != Status::ok) {
        // The client is removed before any callback runs, since a callback may throw.
        const bool withdrawn = was_withdrawn(client.cm.get());
        const Welcome answer{.status = grant.status, .other = grant.other.value_or(Gid{})};
        rdma_reject(client.cm.get(), &answer, sizeof(answer));
        remove(id);
        if (withdrawn) {
            report_throttled(error(Errc::peer_lost, "{} gave up before the server could accept it",
                                   to_string(request.peer)));
        } else {
            report_refusal(request, answer, why);
        }
    }
    for (const Gid& writer : grant.forced_out) {
        report(error(Errc::in_use, "cut off a client at {}: {} has forced it out", text_of(writer),
                     to_string(request.peer)));
    }
}

void ServerImpl::make_queue_pair(Client& client, const Offer& offer, std::uint32_t max_message) {
    const PinnedBuffer* sink = nullptr;
    if (!options_.on_message && max_message > short_message) {
        sink = &sinks_.try_emplace(&offer, offer.pd.get(), message_limit).first->second;
    }
    client.queue_pair = std::make_unique<QueuePair>(
        client.cm.get(), offer.pd.get(), offer.completions.get(), tag_of(client.id),
        QueuePair::Shape{.abilities = 0,
                         .depth = send_slots + 1, // one more for the keepalive probe
                         .sends = send_slots,
                         .receives = request_window,
                         .max_message = max_message,
                         .budget = &budget_,
                         .sink = sink});
    client.queue_pair->arm();
}

void ServerImpl::accept(Client& client, const Offer& offer, const Request& request,
                        const Grant& grant) {
    rdma_cm_id* cm = client.cm.get();
    client.access = grant.may_write ? Access::read_write : Access::read_only;
    if (offer.limits.backoff != 0 && cm->route.num_paths > 0) {
        // The ACK time-out that the connection manager would choose is twice a packet's lifetime.
        limit_ack_timeout(cm, offer.limits, cm->route.path_rec->packet_life_time + 1);
    }
    Welcome welcome = offer.welcome;
    // A client that has asked only to read is still told what a writer would get.
    std::uint32_t abilities =
        grant.may_write || request.hello.asks(reads_only) ? welcome.abilities.get() : only_reads;
    abilities |= grant.may_write && request.policy.is_benchmark_target ? benchmark_target : 0U;
    abilities |= grant.may_write && request.hello.hold != 0 ? holding : 0U;
    abilities |= grant.other && request.policy.access == Access::read_write ? held_by_other : 0U;
    abilities |= may_tear_sectors_ ? torn_sectors : 0U;
    abilities |=
        memory_.kind() == Memory::Kind::file && !backing_.caches_suffice ? flush_syncs : 0U;
    welcome.abilities = abilities;
    welcome.clients = static_cast<std::uint32_t>(clients_.size());
    static const auto process = random_value<std::uint64_t>();
    welcome.instance = process + address_of(memory_.bytes().data());
    welcome.other = grant.other.value_or(Gid{});
    rdma_conn_param param{};
    param.private_data = &welcome;
    param.private_data_len = sizeof(welcome);
    param.responder_resources =
        std::min(request.asked.responder_resources, offer.limits.responder_resources);
    param.rnr_retry_count = unlimited_rnr_retries;
    // The rkey of a read-only address allows only READ. At a writable address the rkey allows more,
    // so the queue pair has to restrict a reader.
    const bool key_is_too_strong = !grant.may_write && request.policy.access == Access::read_write;
    verbs::check(key_is_too_strong ? accept_for_reading(cm, param) : rdma_accept(cm, &param),
                 "accept a client");
}

// Calls on_connect once. A client's first request can arrive before rdma_cm's ESTABLISHED event.
void ServerImpl::announce(Client& client) {
    if (!std::exchange(client.announced, true) && options_.on_connect) {
        options_.on_connect(client.id, client.peer);
    }
}

// The keepalive probe is an empty WRITE. It needs no rkey, and fails if the client's machine is
// gone.
void ServerImpl::probe_clients() {
    for (auto& [id, client] : clients_) {
        if (client.announced && client.queue_pair->posted() == client.queue_pair->completed()) {
            const Work probe;
            client.queue_pair->post({&probe, 1});
        }
    }
}

// If this fails, the next run only reserves the region for longer than it has to.
void ServerImpl::record_departure() {
    if (const auto problem = problem_of([&] { record_last_writer(backing_); })) {
        report_throttled(*problem);
    }
}

void ServerImpl::remove(ClientId id) {
    Client* client = find(id);
    if (client == nullptr) {
        return;
    }
    const bool announced = client->announced;
    // When the device fails a WRITE or a FLUSH, the server sees only that the queue pair is in
    // error.
    const bool unexplained = backing_.file && client->queue_pair && client->is_served() &&
                             client->queue_pair->has_failed();
    cut_off(backing_, *client->claimant);
    if (reaper_ && client->queue_pair) {
        client->queue_pair->detach();
        reaper_->destroy(std::move(client->queue_pair));
    }
    clients_.erase(id);
    record_departure();
    if (unexplained) {
        has_unexplained_end_ = true;
        look_for_cause();
    }
    if (announced && options_.on_disconnect) {
        options_.on_disconnect(id);
    }
}

} // namespace rflush::detail
