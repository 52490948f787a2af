// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "server_impl.hpp"

#include "../common/fail.hpp"
#include "requests.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

namespace rflush::detail {
namespace {

constexpr std::uint32_t send_slots = request_window + message_window;
constexpr std::uint8_t unlimited_rnr_retries = 7;

Fd make_timer(std::chrono::milliseconds period) {
    Fd timer(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "create a timer");
    const timespec time{.tv_sec = period / std::chrono::seconds(1),
                        .tv_nsec = period % std::chrono::seconds(1) / std::chrono::nanoseconds(1)};
    const itimerspec setting{.it_interval = time, .it_value = time};
    verbs::check(timerfd_settime(timer.get(), 0, &setting, nullptr), "set the keepalive timer");
    return timer;
}

/// Once the client has withdrawn its request, the connection manager knows no path for it.
bool was_withdrawn(rdma_cm_id* id) noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    int mask = 0;
    return rdma_init_qp_attr(id, &attributes, &mask) != 0 && errno == EINVAL;
}

} // namespace

ServerImpl::ServerImpl(Memory& memory, const Endpoint& endpoint, ServerOptions options,
                       const Settings& settings)
    : memory_(memory), backing_(Backing::of(memory)), options_(std::move(options)),
      events_(make_event_channel()), watcher_(make_watcher()),
      timer_(make_timer(options_.keepalive)), wake_(make_event()),
      file_changes_(backing_.file ? backing_.file->watch_changes() : Fd()) {
    for (const int fd :
         {events_->fd, timer_.get(), wake_.get(), backing_.loss_event.get(), file_changes_.get()}) {
        if (fd >= 0) {
            watch(watcher_, fd);
        }
    }
    listen(endpoint, settings);
}

ServerImpl::~ServerImpl() {
    for (auto& [id, client] : clients_) {
        destroy_queue_pair(client);
    }
}

std::uint16_t ServerImpl::listen(const Endpoint& endpoint, const Settings& settings) {
    Terms inherited = listeners_.empty() ? Terms{} : listeners_.front().terms();
    inherited.access = Access::read_write;
    Listener listener(events_.get(), endpoint, inherited.with(settings));
    // Register now, so that memory which cannot be offered fails here and not at some client.
    for (ibv_context* context : listener.devices()) {
        offer_on(context, listener.terms().access);
    }
    listener.start();
    return listeners_.emplace_back(std::move(listener)).port();
}

const Offer& ServerImpl::offer_on(ibv_context* context, Access access) {
    try {
        const auto [entry, is_new] =
            offers_.try_emplace({context, access}, context, memory_, options_, access);
        if (is_new) {
            watch(watcher_, entry->second.completions->fd);
        }
        return entry->second;
    } catch (const Error& problem) {
        if (problem.code() != Errc::memlock || offers_.empty()) {
            throw;
        }
        fail(Errc::memlock,
             "{} (the region is pinned once for each device, and once more where it is also "
             "read-only)",
             problem.what());
    }
}

bool ServerImpl::offers(Placement placement, Method method) const noexcept {
    bool offered = false;
    for (const auto& [key, offer] : offers_) {
        if (key.second == Access::read_write) {
            offered = allows(offer.welcome.abilities, placement, method);
            if (!offered) {
                break;
            }
        }
    }
    return offered && backing_.loss() == nullptr;
}

void ServerImpl::report(const Error& problem) const {
    if (options_.on_error) {
        options_.on_error(problem);
    }
}

void ServerImpl::poll(std::chrono::milliseconds timeout) {
    std::array<epoll_event, 8> ready{};
    const int count = epoll_wait(fd(), ready.data(), ready.size(), Deadline(timeout).left());
    verbs::check(count < 0 && errno != EINTR ? errno : 0, "wait for clients");
    for (const epoll_event& event :
         std::span(ready).first(static_cast<size_t>(std::max(count, 0)))) {
        const int source = event.data.fd;
        if (source == events_->fd) {
            handle_events();
        } else if (source == wake_.get()) {
            consume(wake_);
        } else if (source == file_changes_.get()) {
            consume(file_changes_);
            backing_.look_for_loss();
        } else if (source == timer_.get() && consume(timer_)) {
            backing_.look_for_loss();
            probe_clients();
        }
        for (const auto& [key, offer] : offers_) {
            if (source != offer.completions->fd) {
                continue;
            }
            if ((event.events & ~EPOLLIN) != 0) {
                fail(Errc::no_device, "cannot go on serving: the RDMA device was removed");
            }
            if (void* client = next_notification(offer.completions.get())) {
                serve(*static_cast<Client*>(client));
            }
        }
    }
    heed_loss();
}

// A native FLUSH does not pass through the server, so only the end of the connections keeps one
// from being acknowledged.
void ServerImpl::heed_loss() {
    const Loss* loss = backing_.loss();
    if (loss == nullptr || std::exchange(loss_heeded_, true)) {
        return;
    }
    unwatch(watcher_, backing_.loss_event.get());
    std::vector<ClientId> leaving;
    for (auto& [id, client] : clients_) {
        if (!client.failed) {
            rdma_disconnect(client.cm.get());
            leaving.push_back(id);
        }
    }
    report(error(loss->error.code(), "no longer serving: {}", loss->error.what()));
    for (const ClientId id : leaving) {
        remove(id);
    }
}

void ServerImpl::run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { eventfd_write(wake_.get(), 1); });
    while (!stop.stop_requested()) {
        poll(std::chrono::milliseconds::max());
    }
}

void ServerImpl::handle_events() {
    while (verbs::CmEvent event = next_event(events_.get())) {
        const rdma_cm_event_type type = event->event;
        if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
            handle_request(std::move(event));
            continue;
        }
        auto* client = static_cast<Client*>(event->id->context);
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
    if (hello.magic != protocol_magic || hello.max_message > message_limit) {
        report(turn_away(cm.get(), Status::invalid, Errc::protocol, "it is not an rflush client"));
    } else if (hello.version != protocol_version) {
        report(turn_away(cm.get(), Status::version, Errc::newer_version,
                         "it speaks a newer protocol; upgrade this server"));
    } else if (const Loss* loss = backing_.look_for_loss()) {
        report(turn_away(cm.get(), loss->status, Errc::refused, loss->error.what()));
    } else if (hello.max_message > terms.max_message) {
        report(turn_away(cm.get(), Status::long_messages, Errc::refused,
                         fmt::format("it wants messages of {} bytes, and the limit is {}",
                                     hello.max_message.get(), terms.max_message)));
    } else if (clients_.size() >= options_.max_clients) {
        report(turn_away(cm.get(), Status::full, Errc::refused, "there are too many clients"));
    } else {
        const ClientId id{++accepted_};
        Client& client = clients_[id];
        client.id = id;
        client.cm = std::move(cm);
        client.connection = client.cm.get();
        try {
            accept(client, terms, asked, hello);
        } catch (const Error& problem) {
            const Status status =
                problem.code() == Errc::memlock ? Status::memlock : Status::failed;
            const Error refusal =
                was_withdrawn(client.cm.get())
                    ? error(Errc::peer_lost, "{} gave up before the server could accept it",
                            to_string(endpoint_of(rdma_get_peer_addr(client.cm.get()))))
                    : turn_away(client.cm.get(), status, Errc::refused, problem.what());
            remove(id);
            report(refusal);
        }
    }
}

void ServerImpl::accept(Client& client, const Terms& terms, const rdma_conn_param& asked,
                        const Hello& hello) {
    rdma_cm_id* cm = client.cm.get();
    const Offer& offer = offer_on(cm->verbs, terms.access);
    client.access = terms.access;
    cm->context = &client;
    client.queue_pair =
        std::make_unique<QueuePair>(cm, offer.pd.get(), offer.completions.get(), &client,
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
        options_.on_connect(client.id, endpoint_of(rdma_get_peer_addr(client.cm.get())));
    }
}

// One round takes at most a window of requests, so a busy client cannot starve the others. What is
// queued behind a failed request was sent in the belief that it would succeed, and never runs.
void ServerImpl::serve(Client& client) {
    QueuePair& queue_pair = *client.queue_pair;
    queue_pair.arm();
    queue_pair.poll();
    while (queue_pair.status() == IBV_WC_SUCCESS && !client.failed && !client.fenced &&
           queue_pair.has_message() && queue_pair.free_sends() > 0) {
        const Message request = queue_pair.take_message();
        announce(client);
        const Status status = answer(client, request);
        client.failed = status != Status::ok && status != Status::mismatch;
        queue_pair.release(request.slot);
        const Work reply = queue_pair.make_send({.type = Type::reply, .status = status});
        queue_pair.post({&reply, 1});
    }
    if (queue_pair.status() != IBV_WC_SUCCESS || client.fenced ||
        (client.failed && queue_pair.completed() == queue_pair.posted())) {
        remove(client.id);
    }
}

Status ServerImpl::answer(Client& client, const Message& request) {
    const Header& header = request.header;
    if (client.access == Access::read_only && changes_memory(header)) {
        client.failed = true;
        report(error(Errc::read_only, "cut {} off: it tried to write through a read-only address",
                     to_string(endpoint_of(rdma_get_peer_addr(client.cm.get())))));
        return Status::read_only;
    }
    try {
        switch (header.type) {
        case Type::message:
            if (options_.on_message) {
                options_.on_message(client.id, request.payload);
            }
            return Status::ok;
        case Type::credit:
            client.credits += static_cast<std::uint32_t>(header.value);
            return Status::ok;
        case Type::claim:
            return claim(client, header);
        case Type::flush:
        case Type::store:
        case Type::commit:
            return execute(memory_, client, header);
        default:
            return Status::invalid;
        }
    } catch (const Error& problem) {
        if (const Loss* loss = backing_.loss()) {
            return loss->status; // heed_loss() reports it
        }
        client.failed = true;
        report(problem);
        return problem.code() == std::errc::no_space_on_device ? Status::no_space : Status::failed;
    }
}

Status ServerImpl::claim(Client& client, const Header& request) {
    client.has_claimed = true;
    const Status status = execute(memory_, client, request);
    const auto last = std::ranges::find_if(clients_, [&](const auto& entry) {
        return entry.second.fenced && &entry.second != &client;
    });
    if (last != clients_.end()) {
        remove(last->first);
    }
    return status;
}

bool ServerImpl::send(ClientId id, Bytes message) {
    const auto entry = clients_.find(id);
    if (entry == clients_.end() || entry->second.failed || entry->second.fenced) {
        return false;
    }
    Client& client = entry->second;
    QueuePair& queue_pair = *client.queue_pair;
    if (message.size() > queue_pair.max_message()) {
        fail(Errc::out_of_range,
             "cannot send {} bytes: the client takes {}; raise its ConnectOptions::max_message",
             message.size(), queue_pair.max_message());
    }
    // The last slot is kept for the reply to the request that may be under way.
    if (queue_pair.free_sends() <= 1) {
        queue_pair.poll();
    }
    if (client.credits == 0 || queue_pair.free_sends() <= 1) {
        return false;
    }
    --client.credits;
    const Work work = queue_pair.make_send({.type = Type::message}, message);
    queue_pair.post({&work, 1});
    return true;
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

// Until its queue pair is gone, a claimant can still write, and another server may fence it.
void ServerImpl::destroy_queue_pair(Client& client) {
    std::unique_lock lock(backing_.turn, std::defer_lock);
    if (client.has_claimed) {
        lock.lock();
        if (backing_.claimant == &client) {
            backing_.claimant = nullptr;
        }
    }
    rdma_disconnect(client.cm.get());
    client.queue_pair.reset();
}

void ServerImpl::remove(ClientId id) {
    const auto entry = clients_.find(id);
    if (entry == clients_.end()) {
        return;
    }
    const bool announced = entry->second.announced;
    // A WRITE that the device cannot place ends the connection, and tells the server no more.
    const bool unexplained = entry->second.queue_pair && !entry->second.failed &&
                             !entry->second.fenced && entry->second.queue_pair->has_failed();
    destroy_queue_pair(entry->second);
    clients_.erase(entry);
    if (unexplained && backing_.file && backing_.file->lacks_space()) {
        report(backing_.file->no_space());
    }
    if (announced && options_.on_disconnect) {
        options_.on_disconnect(id);
    }
}

} // namespace rflush::detail
