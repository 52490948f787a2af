// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "server_impl.hpp"

#include "../common/fail.hpp"
#include "../memory/sectors.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

namespace rflush::detail {
namespace {

Fd make_timer(std::chrono::milliseconds period) {
    Fd timer(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "create a timer");
    const timespec time{.tv_sec = period / std::chrono::seconds(1),
                        .tv_nsec = period % std::chrono::seconds(1) / std::chrono::nanoseconds(1)};
    const itimerspec setting{.it_interval = time, .it_value = time};
    verbs::check(timerfd_settime(timer.get(), 0, &setting, nullptr), "set the keepalive timer");
    return timer;
}

} // namespace

ServerImpl::ServerImpl(Memory& memory, const Endpoint& endpoint, ServerOptions options,
                       const Settings& settings)
    : memory_(memory), backing_(Backing::of(memory)), options_(std::move(options)),
      may_tear_sectors_(may_tear_sectors(memory)), access_(options_, backing_.descriptor.get() < 0),
      budget_(options_.max_message_memory), events_(make_event_channel()), watcher_(make_watcher()),
      timer_(make_timer(options_.keepalive)), wake_(make_event()),
      file_changes_(backing_.file ? backing_.file->watch_changes() : Fd()) {
    for (const int fd :
         {events_->fd, timer_.get(), wake_.get(), backing_.loss_event.get(), file_changes_.get()}) {
        if (fd >= 0) {
            watch(watcher_, fd);
        }
    }
    listen(endpoint, settings);
    if (backing_.may_stall) {
        mailbox_ = std::make_shared<Mailbox>();
        watch(watcher_, mailbox_->fd());
        worker_ = DiskWorker::of(memory);
        reaper_ = std::make_unique<Reaper>();
    }
}

ServerImpl::~ServerImpl() {
    for (auto& [id, client] : clients_) {
        cut_off(backing_, *client.claimant);
    }
}

std::uint16_t ServerImpl::listen(const Endpoint& endpoint, const Settings& settings) {
    ListenerPolicy inherited = listeners_.empty() ? ListenerPolicy{} : listeners_.front().policy();
    inherited.access = Access::read_write;
    Listener listener(events_.get(), endpoint, inherited.with(settings));
    // Register now, so that memory which cannot be offered fails here and not at some client.
    for (ibv_context* context : listener.devices()) {
        offer_on(context, listener.policy().access);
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

void ServerImpl::report_throttled(const Error& problem) {
    if (throttle_.lets_through()) {
        report_throttled_count();
        report(problem);
    }
}

void ServerImpl::report_throttled_count() {
    if (const std::uint64_t count = throttle_.take_count()) {
        report(error(Errc::refused, "turned {} more requests away, too fast to list them", count));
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
            look_for_loss();
        } else if (source == timer_.get() && consume(timer_)) {
            look_for_loss();
            probe_clients();
            record_departure(); // of a holder whose reservation has run out
            report_throttled_count();
        } else if (mailbox_ && source == mailbox_->fd()) {
            take_outcomes();
        } else {
            handle_completions(source, event.events);
        }
    }
    handle_loss();
}

void ServerImpl::handle_completions(int source, std::uint32_t events) {
    for (const auto& [key, offer] : offers_) {
        if (source != offer.completions->fd) {
            continue;
        }
        if ((events & ~EPOLLIN) != 0) {
            fail(Errc::no_device, "cannot go on serving: the RDMA device was removed");
        }
        if (Client* client = find(id_of(next_notification(offer.completions.get())))) {
            serve(*client);
        }
    }
}

ServerImpl::Client* ServerImpl::find(ClientId id) noexcept {
    const auto entry = clients_.find(id);
    return entry != clients_.end() ? &entry->second : nullptr;
}

void ServerImpl::look_for_loss() {
    if (worker_) {
        worker_->look_for_loss();
    } else {
        backing_.look_for_loss();
    }
}

// After data loss, no flush may succeed. A native FLUSH bypasses the server, so the only way to
// stop one is to end every connection. A client that is waiting for the disk worker first gets the
// reason as its reply.
void ServerImpl::handle_loss() {
    const Loss* loss = backing_.loss();
    if (loss == nullptr || std::exchange(loss_handled_, true)) {
        return;
    }
    unwatch(watcher_, backing_.loss_event.get());
    std::vector<ClientId> waiting;
    std::vector<ClientId> leaving;
    for (auto& [id, client] : clients_) {
        if (client.failed) {
            continue;
        }
        if (client.handed_over != 0 && client.queue_pair->free_sends() > 0) {
            client.verdict = loss->status;
            waiting.push_back(id);
        } else {
            rdma_disconnect(client.cm.get());
            leaving.push_back(id);
        }
    }
    for (const ClientId id : waiting) {
        serve(clients_.at(id));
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

} // namespace rflush::detail
