// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench.hpp"

#include <programs/common/program.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/server/server_impl.hpp>

#include <netinet/tcp.h>

#include <thread>

namespace rflush::bench {
namespace {

using namespace detail;

void report_problem(const Error& problem) {
    program::complain(problem.what(), problem.code().message());
}

MutableBytes part_of(const Memory& memory, std::uint64_t offset, std::uint64_t size,
                     std::uint64_t count) {
    const MutableBytes all = memory.bytes();
    if (count == 0 || size > all.size() / count || !fits({offset, size * count}, all.size())) {
        fail(Errc::out_of_range, "a client asked for more memory than there is");
    }
    return all.subspan(offset, size * count);
}

/// The passes that have been handed out and not yet used. Any thread may call it.
class Passes {
public:
    Pass issue() {
        constexpr std::size_t most = 64;
        const std::scoped_lock lock(mutex_);
        if (unused_.size() == most) {
            unused_.pop_front();
        }
        return unused_.emplace_back(random_value<Pass>());
    }

    bool redeem(const Pass& pass) {
        const std::scoped_lock lock(mutex_);
        return std::erase(unused_, pass) != 0;
    }

    [[nodiscard]] bool any_unused() const {
        const std::scoped_lock lock(mutex_);
        return !unused_.empty();
    }

private:
    mutable std::mutex mutex_;
    std::deque<Pass> unused_;
};

/// Takes one client at a time.
class TcpTarget {
public:
    TcpTarget(const Memory& memory, const Endpoint& endpoint, Passes& passes)
        : memory_(memory), passes_(passes) {
        Address address = resolve(endpoint).front();
        listener_ =
            Fd(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
        const int on = 1;
        setsockopt(listener_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
        setsockopt(listener_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
        verbs::check(bind(listener_.get(), address.get(), sizeof(address)), "bind the TCP port");
        verbs::check(listen(listener_.get(), 1), "listen by TCP");
        thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
    }

private:
    void run(const std::stop_token& stop) const {
        const std::stop_callback stop_listening(stop,
                                                [&] { shutdown(listener_.get(), SHUT_RDWR); });
        for (int fd = 0; (fd = accept(listener_.get(), nullptr, nullptr)) >= 0;) {
            const Fd client(fd, "accept");
            const std::stop_callback hang_up(stop, [&] { shutdown(fd, SHUT_RDWR); });
            try {
                answer(fd);
            } catch (const Error& problem) {
                report_problem(problem);
            }
        }
    }

    /// A stranger that stays silent holds the next client up for a second at most.
    [[nodiscard]] bool shows_pass(int fd) const {
        Pass pass{};
        return passes_.any_unused() && wait_readable(fd, Deadline(std::chrono::seconds(1))) &&
               std::cmp_equal(recv(fd, pass.data(), pass.size(), MSG_DONTWAIT), pass.size()) &&
               passes_.redeem(pass);
    }

    void answer(int fd) const {
        if (!shows_pass(fd)) {
            return;
        }
        Setup job{};
        read_fully(fd, std::as_writable_bytes(std::span(&job, 1)), "the socket");
        const MutableBytes slots = part_of(memory_, job.offset, job.size, job.depth);
        for (std::uint64_t i = 0;
             read_fully(fd, slots.subspan(i % job.depth * job.size, job.size), "the socket") != 0;
             ++i) {
            send(fd, "", 1, MSG_NOSIGNAL);
        }
    }

    const Memory& memory_;
    Passes& passes_;
    Fd listener_;
    std::jthread thread_;
};

class RdmaTarget {
public:
    RdmaTarget(Memory& memory, const Endpoint& endpoint, const ServerOptions& admission)
        : memory_(memory),
          server_(
              memory, endpoint,
              {// Only its cost is measured: nothing here is meant to last.
               .read_after_write_is_durable =
                   memory.kind() == Memory::Kind::dax && memory.why_not_persistent().empty(),
               .max_clients = SIZE_MAX,
               .keepalive = {},
               .allow = admission.allow,
               .key = admission.key,
               .on_disconnect = [this](ClientId client) { regions_.erase(client); },
               .on_message = [this](ClientId client, Bytes message) { receive(client, message); },
               .on_error = report_problem},
              {setting::benchmark_target()}) {}

    ServerImpl& server() noexcept { return server_; }
    Passes& passes() noexcept { return passes_; }

private:
    void receive(ClientId client, Bytes message) {
        if (const auto stamp = load<Stamp>(message); stamp.offset != Setup{}.mark.offset) {
            std::ranges::copy(message, part_of(memory_, stamp.offset, message.size(), 1).begin());
            return;
        }
        const auto job = load<Setup>(message);
        if (job.regions == 0) {
            server_.send(client, passes_.issue());
            return;
        }
        const MutableBytes slots = part_of(memory_, job.offset, job.size, job.depth);
        std::vector<Le32> keys;
        while (keys.size() < job.regions) {
            keys.emplace_back(
                regions_[client]
                    .emplace_back(register_memory(server_.pd(client), slots, job.access))
                    ->rkey);
        }
        server_.send(client, std::as_bytes(std::span(keys)));
    }

    Memory& memory_;
    Passes passes_;
    ServerImpl server_;
    std::map<ClientId, std::vector<verbs::Mr>> regions_;
};

} // namespace

void serve(Memory& memory, const Endpoint& endpoint, const ServerOptions& admission,
           const std::stop_token& stop, const std::function<void(std::uint16_t)>& listening) {
    RdmaTarget rdma(memory, endpoint, admission);
    const TcpTarget tcp(memory, {endpoint.host, rdma.server().port()}, rdma.passes());
    listening(rdma.server().port());
    rdma.server().run(stop);
}

} // namespace rflush::bench
