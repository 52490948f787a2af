// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench.hpp"

#include <rflush/client/dial.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/log.hpp>

#include <fcntl.h>
#include <netinet/tcp.h>

namespace rflush::bench {
namespace {

using namespace detail;

enum class Operation : std::uint8_t { write, read, send, durable };

Operation operation_of(const Job& job) {
    if (job.operation == "write" || job.operation == "read") {
        return job.operation == "write" ? Operation::write : Operation::read;
    }
    return job.operation == "send" ? Operation::send : Operation::durable;
}

ConnectOptions options_of(const Job& job) {
    ConnectOptions options = job.connection;
    options.depth = static_cast<std::uint32_t>(2 * job.depth);
    options.max_message = job.operation == "send" ? static_cast<std::uint32_t>(job.size) : 0;
    if (operation_of(job) == Operation::durable) {
        options.method = job.operation == "write-flush"  ? Method::native
                         : job.operation == "write-read" ? Method::read_after_write
                                                         : Method::request;
    }
    return options;
}

Setup setup_of(const Job& job, unsigned int access = 0) {
    return {.offset = job.offset,
            .size = job.size,
            .depth = job.depth,
            .regions = static_cast<std::uint32_t>(job.regions),
            .access = access};
}

/// A mover whose data ends in the slots of the server's region.
class SlotMover : public Mover {
public:
    SlotMover(const Job& job, Connection& control) : job_(job), control_(control) {}
    void fetch(std::uint64_t i, MutableBytes slot) override {
        control_.read(job_.offset_of(i), slot);
    }

protected:
    const Job& job_;
    Connection& control_;
};

class ThroughLibrary final : public SlotMover {
public:
    ThroughLibrary(const Job& job, Connection& control, MutableBytes slots)
        : SlotMover(job, control), operation_(operation_of(job)), tickets_(job.depth) {
        while (connections_.size() < job.qps) {
            Connection& connection = connections_.emplace_back(job.server, options_of(job));
            registrations_.push_back(connection.register_buffer(slots));
        }
    }

    void post(std::uint64_t i, MutableBytes slot) override {
        Connection& connection = connections_[i % job_.qps];
        Ticket& ticket = tickets_[i % job_.depth];
        switch (operation_) {
        case Operation::write:
            ticket = connection.post_write(job_.offset_of(i), slot);
            break;
        case Operation::read:
            ticket = connection.post_read(job_.offset_of(i), slot);
            break;
        case Operation::send:
            ticket = connection.post_send(slot);
            break;
        case Operation::durable:
            ticket = connection.post_durable_write(job_.offset_of(i), slot, job_.placement);
            break;
        }
    }

    void wait(std::uint64_t i) override {
        connections_[i % job_.qps].wait(tickets_[i % job_.depth]);
    }

private:
    Operation operation_;
    std::vector<Connection> connections_;
    std::vector<Registration> registrations_;
    std::vector<Ticket> tickets_;
};

/// The library only connects; the timed path calls libibverbs alone.
class RawVerbs final : public SlotMover {
public:
    RawVerbs(const Job& job, Connection& control, MutableBytes slots)
        : SlotMover(job, control), operation_(operation_of(job)) {
        fetch_keys();
        while (lanes_.size() < job.qps) {
            Lane& lane = lanes_.emplace_back(dial(job.server, options_of(job)));
            verbs::check(fcntl(lane.dialed.completions->fd, F_SETFL, 0), "set up a descriptor");
            lane.qp = ibv_qp_to_qp_ex(lane.dialed.queue_pair->qp());
            if (lane.qp == nullptr) {
                fail(Errc::unsupported, "cannot use --raw: the device has no FLUSH; leave it out");
            }
            while (lane.regions.size() < job.regions) {
                lane.regions.push_back(
                    register_memory(lane.dialed.pd.get(), slots, IBV_ACCESS_LOCAL_WRITE));
            }
        }
    }

    void post(std::uint64_t i, MutableBytes slot) override {
        const Lane& lane = lanes_[i % job_.qps];
        const std::uint32_t key = keys_[i % job_.regions];
        const std::uint64_t remote = lane.dialed.welcome.address + job_.offset_of(i);
        ibv_wr_start(lane.qp);
        lane.qp->wr_id = i + 1;
        lane.qp->wr_flags = operation_ == Operation::durable ? 0 : IBV_SEND_SIGNALED;
        (operation_ == Operation::read ? ibv_wr_rdma_read : ibv_wr_rdma_write)(lane.qp, key,
                                                                               remote);
        ibv_wr_set_sge(lane.qp, lane.regions[i % job_.regions]->lkey, address_of(slot.data()),
                       static_cast<std::uint32_t>(slot.size()));
        if (operation_ == Operation::durable) {
            lane.qp->wr_flags = IBV_SEND_SIGNALED;
            ibv_wr_flush(lane.qp, key, remote, slot.size(),
                         static_cast<std::uint8_t>(job_.placement), IBV_FLUSH_RANGE);
        }
        verbs::check(ibv_wr_complete(lane.qp), "post a work request");
    }

    void wait(std::uint64_t i) override {
        Lane& lane = lanes_[i % job_.qps];
        ibv_cq* cq = lane.dialed.queue_pair->cq();
        while (lane.completed <= i) {
            std::array<ibv_wc, 16> done; // NOLINT(*-member-init): filled by the provider
            const int count = ibv_poll_cq(cq, done.size(), done.data());
            verbs::check(count < 0 ? EIO : 0, "poll a completion queue");
            for (const ibv_wc& one : std::span(done).first(static_cast<std::size_t>(count))) {
                if (one.status != IBV_WC_SUCCESS) {
                    fail(Errc::remote_failure, "{} number {} failed: {}", job_.operation, i,
                         ibv_wc_status_str(one.status));
                }
                lane.completed = one.wr_id;
            }
            if (count == 0 && !std::exchange(lane.armed, true)) {
                verbs::check(ibv_req_notify_cq(cq, 0), "arm a completion queue");
            } else if (count == 0) {
                verbs::check(next_notification(lane.dialed.completions.get()) != nullptr ? 0 : -1,
                             "wait for a completion");
                lane.armed = false;
            }
        }
    }

private:
    struct Lane {
        Dialed dialed;
        std::vector<verbs::Mr> regions{};
        ibv_qp_ex* qp = nullptr;
        std::uint64_t completed = 0;
        bool armed = false;
    };

    void fetch_keys() {
        unsigned int access =
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        if (operation_ == Operation::durable) {
            control_.require(job_.placement);
            access |= job_.placement == Placement::global ? IBV_ACCESS_FLUSH_GLOBAL
                                                          : IBV_ACCESS_FLUSH_PERSISTENT;
        }
        control_.send(
            bytes_of(setup_of(job_, job_.on_demand ? access | IBV_ACCESS_ON_DEMAND : access)));
        keys_.resize(job_.regions);
        if (control_.receive(std::as_writable_bytes(std::span(keys_)), job_.connection.timeout)
                .value_or(0) == 0) {
            fail(Errc::unsupported, "the server cannot register such regions; see its output");
        }
    }

    Operation operation_;
    std::vector<Le32> keys_;
    std::vector<Lane> lanes_;
};

/// Each message is answered with one byte, and nothing is flushed.
class KernelTcp final : public SlotMover {
public:
    KernelTcp(const Job& job, Connection& control) : SlotMover(job, control), answers_(job.depth) {
        Setup request = setup_of(job);
        request.regions = 0;
        control.send(bytes_of(request));
        Pass pass{};
        if (control.receive(pass, job.connection.timeout) != pass.size()) {
            fail(Errc::protocol, "the server has not admitted a TCP connection; upgrade it");
        }
        Address server = resolve(job.server).front();
        socket_ =
            Fd(socket(server.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
        if (!job.connection.source.empty()) {
            Address source = resolve({job.connection.source, 0}).front();
            verbs::check(bind(socket_.get(), source.get(), sizeof(source)), "bind to the source");
        }
        const int on = 1;
        setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
        verbs::check(connect(socket_.get(), server.get(), sizeof(server)), "connect by TCP");
        write_fully(socket_.get(), pass, "the socket");
        write_fully(socket_.get(), bytes_of(setup_of(job)), "the socket");
    }

    void post(std::uint64_t /*i*/, MutableBytes slot) override {
        write_fully(socket_.get(), slot, "the socket");
    }

    void wait(std::uint64_t i) override {
        while (answered_ <= i) {
            const ssize_t count = recv(socket_.get(), answers_.data(), answers_.size(), 0);
            if (count <= 0) {
                fail(Errc::peer_lost, "the server closed the TCP connection");
            }
            answered_ += static_cast<std::uint64_t>(count);
        }
    }

private:
    Fd socket_;
    std::vector<std::byte> answers_;
    std::uint64_t answered_ = 0;
};

/// Appends in batches of `depth`, and trims whenever a quarter of the region is used.
class LogAppend final : public Mover {
public:
    LogAppend(const Job& job, Connection& control)
        : depth_(job.depth), most_(std::max(control.size() / 4 / (job.size + 32), depth_)),
          log_((erase_log(control), std::vector{job.server}), {.connection = job.connection}) {}

    void post(std::uint64_t /*i*/, MutableBytes slot) override { log_.stage(slot); }

    void wait(std::uint64_t i) override {
        if (log_.last() <= i && log_.sync() - log_.first() >= most_) {
            log_.trim(log_.last() + 1 - depth_);
        }
    }

    void fetch(std::uint64_t i, MutableBytes slot) override {
        log_.read(i + 1, [&](const Record& record) {
            std::ranges::copy(record.data.first(std::min(record.data.size(), slot.size())),
                              slot.begin());
            return false;
        });
    }

private:
    std::uint64_t depth_;
    std::uint64_t most_;
    Log log_;
};

} // namespace

std::unique_ptr<Mover> make_mover(const Job& job, Connection& control, MutableBytes slots) {
    const std::string& name = job.operation;
    if (job.raw ? name != "write" && name != "read" && name != "write-flush"
                : job.regions > 1 || job.on_demand) {
        fail(invalid_argument(),
             "--regions and --on-demand need --raw, which is for write, read and write-flush");
    }
    if ((name == "tcp" || name == "append") && job.qps > 1) {
        fail(invalid_argument(), "{} uses one connection; leave --qps out", name);
    }
    if (name == "tcp") {
        return std::make_unique<KernelTcp>(job, control);
    }
    if (name == "append") {
        return std::make_unique<LogAppend>(job, control);
    }
    if (job.raw) {
        return std::make_unique<RawVerbs>(job, control, slots);
    }
    return std::make_unique<ThroughLibrary>(job, control, slots);
}

} // namespace rflush::bench
