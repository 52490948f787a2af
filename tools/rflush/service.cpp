// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "service.hpp"

#include "fail.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

namespace rflush::detail {
namespace {

constexpr std::uint32_t send_slots = request_window + message_window;
constexpr std::uint8_t unlimited_rnr_retries = 7;
constexpr int backlog = 1024;

Fd make_timer(std::chrono::milliseconds period) {
    Fd timer(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "create a timer");
    const timespec time{.tv_sec = period / std::chrono::seconds(1),
                        .tv_nsec = period % std::chrono::seconds(1) / std::chrono::nanoseconds(1)};
    const itimerspec setting{.it_interval = time, .it_value = time};
    verbs::check(timerfd_settime(timer.get(), 0, &setting, nullptr), "set the keepalive timer");
    return timer;
}

bool consume(const Fd& counter) noexcept {
    std::uint64_t count = 0;
    return read(counter.get(), &count, sizeof(count)) > 0;
}

void reject(rdma_cm_id* id, Status status) noexcept {
    const Welcome answer{.status = status};
    rdma_reject(id, &answer, sizeof(answer));
}

[[noreturn]] void explain_bind(const Endpoint& endpoint, int number) {
    const std::string name = to_string(endpoint);
    if (number == EADDRINUSE) {
        fail(std::make_error_code(std::errc::address_in_use),
             "cannot listen on {}: the port is in use; stop the other server, or choose another "
             "port",
             name);
    }
    if (number == EADDRNOTAVAIL) {
        fail(Errc::bad_address,
             "cannot listen on {}: this machine does not have that address; rflush-doctor lists "
             "the usable ones",
             name);
    }
    if (number == ENODEV || number == ENOENT) {
        fail(Errc::no_device,
             "cannot listen on {}: no RDMA device has that address; pick one that rflush-doctor "
             "lists, or add a device with '{}'",
             name, add_link_command);
    }
    throw_errno(number, "listen on " + name);
}

} // namespace

Service::Service(Memory& memory, const Endpoint& endpoint, ServerOptions options)
    : memory_(memory), options_(std::move(options)), events_(make_event_channel()),
      watcher_(make_watcher()), timer_(make_timer(options_.keepalive)),
      wake_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "create an event descriptor") {
    for (const int fd : {events_->fd, timer_.get(), wake_.get()}) {
        watch(watcher_, fd);
    }
    listen(endpoint);
}

void Service::listen(const Endpoint& endpoint) {
    int problem = 0;
    for (Address& address : resolve(endpoint)) {
        listener_ = make_id(events_.get());
        problem = rdma_bind_addr(listener_.get(), address.get()) == 0 ? 0 : errno;
        if (problem == 0) {
            break;
        }
    }
    if (problem != 0) {
        explain_bind(endpoint, problem);
    }
    // Register now, so that memory which cannot be offered fails here and not at some client.
    if (listener_->verbs != nullptr) {
        offer_on(listener_->verbs);
    } else {
        int count = 0;
        const auto devices = verbs::own<verbs::Owner<ibv_context*, rdma_free_devices>>(
            rdma_get_devices(&count), "list the RDMA devices");
        for (ibv_context* context : std::span(devices.get(), static_cast<std::size_t>(count))) {
            offer_on(context);
        }
    }
    if (rdma_listen(listener_.get(), backlog) != 0) {
        explain_bind(endpoint, errno);
    }
}

Offer& Service::offer_on(ibv_context* context) {
    const auto [entry, is_new] = offers_.try_emplace(context, context, memory_, options_);
    if (is_new) {
        watch(watcher_, entry->second.completions->fd);
    }
    return entry->second;
}

std::uint16_t Service::port() const noexcept {
    return be16toh(rdma_get_src_port(listener_.get()));
}

bool Service::offers(Placement placement, Method method) const noexcept {
    return std::ranges::all_of(offers_, [&](const auto& entry) {
        return allows(entry.second.welcome.abilities, placement, method);
    });
}

void Service::report(const Error& problem) const {
    if (options_.on_error) {
        options_.on_error(problem);
    }
}

void Service::poll(std::chrono::milliseconds timeout) {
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
        } else if (source == timer_.get() && consume(timer_)) {
            probe_clients();
        }
        for (const auto& [context, offer] : offers_) {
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
}

void Service::run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { eventfd_write(wake_.get(), 1); });
    while (!stop.stop_requested()) {
        poll(std::chrono::milliseconds::max());
    }
}

void Service::handle_events() {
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

void Service::handle_request(verbs::CmEvent event) {
    const auto hello = load<Hello>(private_data(*event));
    const rdma_conn_param asked = event->param.conn;
    verbs::CmId cm(event->id);
    event.reset();
    const auto turn_away = [&](rdma_cm_id* id, Status status, Errc cause, std::string_view why) {
        reject(id, status);
        return error(cause, "turned {} away: {}", to_string(endpoint_of(rdma_get_peer_addr(id))),
                     why);
    };
    if (hello.magic != protocol_magic || hello.max_message > message_limit) {
        report(turn_away(cm.get(), Status::invalid, Errc::protocol, "it is not an rflush client"));
    } else if (hello.version != protocol_version) {
        report(turn_away(cm.get(), Status::version, Errc::newer_version,
                         "it speaks a newer protocol; upgrade this server"));
    } else if (clients_.size() >= options_.max_clients) {
        report(turn_away(cm.get(), Status::full, Errc::refused, "there are too many clients"));
    } else {
        const ClientId id{++accepted_};
        Client& client = clients_[id];
        client.id = id;
        client.cm = std::move(cm);
        try {
            accept(client, asked, hello);
        } catch (const Error& problem) {
            const Status status =
                problem.code() == Errc::memlock ? Status::memlock : Status::failed;
            const Error refusal = turn_away(client.cm.get(), status, Errc::refused, problem.what());
            remove(id);
            report(refusal);
        }
    }
}

void Service::accept(Client& client, const rdma_conn_param& asked, const Hello& hello) {
    rdma_cm_id* cm = client.cm.get();
    const Offer& offer = offer_on(cm->verbs);
    cm->context = &client;
    client.link = std::make_unique<Link>(cm, offer.pd.get(), offer.completions.get(), &client,
                                         Link::Shape{.abilities = 0,
                                                     .depth = send_slots + 1, // and a probe
                                                     .sends = send_slots,
                                                     .receives = request_window,
                                                     .max_message = hello.max_message});
    client.link->arm();
    rdma_conn_param param{};
    param.private_data = &offer.welcome;
    param.private_data_len = sizeof(offer.welcome);
    param.responder_resources =
        std::min(asked.responder_resources, offer.limits.responder_resources);
    param.rnr_retry_count = unlimited_rnr_retries;
    verbs::check(rdma_accept(cm, &param), "accept a client");
}

// A client's first request can arrive before the connection manager's last word does.
void Service::announce(Client& client) {
    if (!std::exchange(client.announced, true) && options_.on_connect) {
        options_.on_connect(client.id, endpoint_of(rdma_get_peer_addr(client.cm.get())));
    }
}

// One round takes at most a window of requests, so a busy client cannot starve the others.
void Service::serve(Client& client) {
    Link& link = *client.link;
    link.arm();
    link.poll();
    while (link.status() == IBV_WC_SUCCESS && link.has_message() && link.free_sends() > 0) {
        const Message request = link.take_message();
        announce(client);
        const Status status = answer(client, request);
        link.release(request.slot);
        const Work reply = link.make_send({.type = Type::reply, .status = status});
        link.post({&reply, 1});
    }
    if (link.status() != IBV_WC_SUCCESS) {
        remove(client.id);
    }
}

Status Service::answer(Client& client, const Message& request) {
    const Header& header = request.header;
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
            if (load_word(memory_, header) != header.expected) {
                return Status::mismatch;
            }
            // Once its queue pair is destroyed, nothing that the last claimant sent can land.
            if (const ClientId last = std::exchange(claimant_, client.id); last != client.id) {
                remove(last);
            }
            [[fallthrough]];
        case Type::flush:
        case Type::store:
        case Type::commit:
            execute(memory_, header);
            return Status::ok;
        default:
            return Status::invalid;
        }
    } catch (const Error& problem) {
        report(problem);
        return Status::failed;
    }
}

bool Service::send(ClientId id, Bytes message) {
    const auto entry = clients_.find(id);
    if (entry == clients_.end()) {
        return false;
    }
    Client& client = entry->second;
    Link& link = *client.link;
    if (message.size() > link.max_message()) {
        fail(Errc::out_of_range,
             "cannot send {} bytes: the client takes {}; raise its ConnectOptions::max_message",
             message.size(), link.max_message());
    }
    // The last slot is kept for the reply to the request that may be under way.
    if (link.free_sends() <= 1) {
        link.poll();
    }
    if (client.credits == 0 || link.free_sends() <= 1) {
        return false;
    }
    --client.credits;
    const Work work = link.make_send({.type = Type::message}, message);
    link.post({&work, 1});
    return true;
}

// An empty WRITE needs no key, and fails if the client's machine is gone.
void Service::probe_clients() {
    for (auto& [id, client] : clients_) {
        if (client.announced && client.link->posted() == client.link->completed()) {
            const Work probe;
            client.link->post({&probe, 1});
        }
    }
}

void Service::remove(ClientId id) {
    const auto entry = clients_.find(id);
    if (entry == clients_.end()) {
        return;
    }
    const bool announced = entry->second.announced;
    rdma_disconnect(entry->second.cm.get());
    clients_.erase(entry);
    if (announced && options_.on_disconnect) {
        options_.on_disconnect(id);
    }
}

} // namespace rflush::detail
