// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "dial.hpp"

#include "../common/fail.hpp"

namespace rflush::detail {
namespace {

constexpr std::uint64_t transfer_limit = std::uint64_t{1} << 31;
constexpr std::uint32_t min_depth = 2 * QueuePair::max_batch;
constexpr std::uint8_t most_retries = 7; // as an RNR count, unlimited: a FLUSH may take any time

/// The exponent for which 4.096 us * 2^n first reaches the time.
std::uint8_t ack_timeout_code(std::chrono::milliseconds time) noexcept {
    const auto units =
        static_cast<std::uint64_t>(std::clamp<std::chrono::milliseconds>(
                                       time, std::chrono::milliseconds(1), std::chrono::hours(2)) /
                                   std::chrono::nanoseconds(4096));
    return static_cast<std::uint8_t>(std::bit_width(units));
}

class Dialer {
public:
    Dialer(const Endpoint& server, const ConnectOptions& options, const Interrupt& interrupt)
        : name_(to_string(server)), options_(options), interrupt_(interrupt),
          deadline_(options.timeout) {
        dialed_.events = make_event_channel();
        dialed_.id = make_id(dialed_.events.get());
    }

    Dialed dial(Address address) && {
        find_route(address);
        const DeviceLimits limits = query_limits(id()->verbs);
        prepare(limits);
        connect(limits);
        constexpr std::uint32_t native = native_global | native_persistent | native_atomic_write;
        dialed_.abilities = dialed_.welcome.abilities & (limits.abilities | ~native);
        return std::move(dialed_);
    }

private:
    [[nodiscard]] rdma_cm_id* id() const noexcept { return dialed_.id.get(); }

    [[noreturn]] void give_up(Errc cause, std::string_view reason) const {
        fail(cause, "cannot connect to {}: {}", name_, reason);
    }

    [[noreturn]] void unresolved(int number) const {
        if (number == ENODEV || number == ENOENT) {
            give_up(Errc::no_device,
                    fmt::format("the interface that leads there has no RDMA device; add one with "
                                "'{}'",
                                add_link_command));
        }
        give_up(Errc::bad_address,
                fmt::format("no host answers at that address ({}); check it with ping",
                            std::generic_category().message(number)));
    }

    [[noreturn]] void unanswered() const {
        give_up(Errc::timed_out, "no answer; check that the host is up, has an RDMA device on that "
                                 "address (rflush-doctor) and lets UDP port 4791 in");
    }

    [[noreturn]] void rejected(const Welcome& answer) const {
        if (answer.magic != protocol_magic) {
            give_up(Errc::refused,
                    "no rflush server listens there; check the port, or start rdma_flush_server");
        }
        switch (answer.status) {
        case Status::version:
            give_up(Errc::newer_version,
                    fmt::format("it speaks protocol version {} and this end {}; upgrade the older",
                                answer.version.get(), protocol_version));
        case Status::full:
            give_up(Errc::refused, "it has all the clients that it takes; try again later");
        case Status::memlock:
            give_up(Errc::refused,
                    fmt::format("the server's memlock limit is used up; raise it there with '{}'",
                                raise_memlock_command));
        case Status::long_messages:
            give_up(Errc::refused,
                    fmt::format("it takes messages of up to {} bytes, not {}; lower "
                                "ConnectOptions::max_message, or raise the server's --max-message",
                                answer.size.get(), options_.max_message));
        case Status::write_back_failed:
        case Status::deleted:
        case Status::truncated:
            give_up(Errc::refused, reason_of(answer.status));
        default:
            give_up(Errc::refused, "the server could not accept; its log has the reason");
        }
    }

    verbs::CmEvent next() {
        verbs::CmEvent event;
        while (!(event = next_event(dialed_.events.get()))) {
            if (!interrupt_.wait_readable(dialed_.events->fd, deadline_)) {
                unanswered();
            }
        }
        return event;
    }

    verbs::CmEvent expect(rdma_cm_event_type wanted, verbs::CmEvent event) const {
        if (event->event == wanted) {
            return event;
        }
        switch (event->event) {
        case RDMA_CM_EVENT_ADDR_ERROR:
        case RDMA_CM_EVENT_ROUTE_ERROR:
            unresolved(-event->status);
        case RDMA_CM_EVENT_UNREACHABLE:
            unanswered();
        case RDMA_CM_EVENT_REJECTED:
            rejected(load<Welcome>(private_data(*event)));
        default:
            give_up(Errc::peer_lost, rdma_event_str(event->event));
        }
    }

    void bind_source(sa_family_t family) {
        for (Address& source : resolve({options_.source, 0})) {
            if (source.storage.ss_family == family && rdma_bind_addr(id(), source.get()) == 0) {
                return;
            }
        }
        give_up(Errc::no_device,
                fmt::format("no RDMA device here has the source address {} in that address "
                            "family; rflush-doctor lists the addresses",
                            options_.source));
    }

    void find_route(Address address) {
        if (!options_.source.empty()) {
            bind_source(address.storage.ss_family);
        }
        // The kernel misses a neighbour's answer that comes at once, and looks again only when
        // its time-out ends. So that is short, and repeated for as long as ARP and NDP would try.
        constexpr int timeout = 250;
        verbs::CmEvent event;
        for (int tries = 20; tries > 0 && (!event || event->status == -ETIMEDOUT); --tries) {
            event.reset();
            if (rdma_resolve_addr(id(), nullptr, address.get(), timeout) != 0) {
                unresolved(errno);
            }
            event = next();
        }
        expect(RDMA_CM_EVENT_ADDR_RESOLVED, std::move(event));
        if (rdma_resolve_route(id(), timeout) != 0) {
            unresolved(errno);
        }
        expect(RDMA_CM_EVENT_ROUTE_RESOLVED, next());
    }

    void prepare(const DeviceLimits& limits) {
        ibv_port_attr port{};
        verbs::check(ibv_query_port(id()->verbs, id()->port_num, &port), "query the RDMA port");
        dialed_.max_transfer = static_cast<std::uint32_t>(
            std::min<std::uint64_t>({options_.max_transfer, port.max_msg_sz, transfer_limit}));
        dialed_.pd =
            verbs::own<verbs::Pd>(ibv_alloc_pd(id()->verbs), "allocate a protection domain");
        dialed_.completions = make_completion_channel(id()->verbs);
        dialed_.queue_pair = std::make_unique<QueuePair>(
            id(), dialed_.pd.get(), dialed_.completions.get(), id(),
            QueuePair::Shape{.abilities = limits.abilities,
                             .depth =
                                 std::min(std::max(options_.depth, min_depth), limits.max_work),
                             .sends = request_window,
                             .receives = request_window + message_window,
                             .max_message = options_.max_message});
        limit_ack_timeout(id(), limits, ack_timeout_code(options_.retransmit_after));
    }

    void connect(const DeviceLimits& limits) {
        const Hello hello{.max_message = options_.max_message};
        rdma_conn_param param{};
        param.private_data = &hello;
        param.private_data_len = sizeof(hello);
        // The server's queue pair gets the rights to READ and FLUSH only if this is not 0.
        param.initiator_depth = limits.initiator_depth;
        param.retry_count = most_retries;
        param.rnr_retry_count = most_retries;
        verbs::check(rdma_connect(id(), &param), "ask for a connection");
        dialed_.welcome = load<Welcome>(private_data(*expect(RDMA_CM_EVENT_ESTABLISHED, next())));
        if (dialed_.welcome.magic != protocol_magic) {
            give_up(Errc::protocol, "what listens there is not an rflush server; check the port");
        }
    }

    std::string name_;
    const ConnectOptions& options_;
    const Interrupt& interrupt_;
    Deadline deadline_;
    Dialed dialed_;
};

} // namespace

Dialed dial(const Endpoint& server, const ConnectOptions& options, const Interrupt& interrupt) {
    if (options.max_message > message_limit || options.max_transfer == 0) {
        fail(invalid_argument(),
             "cannot connect to {}: max_message is at most {}, and max_transfer at least 1",
             to_string(server), message_limit);
    }
    const std::vector<Address> addresses = resolve(server);
    std::optional<Error> refusal;
    for (std::size_t i = 0;; ++i) {
        try {
            return Dialer(server, options, interrupt).dial(addresses[i]);
        } catch (const Error& problem) {
            // An address at which the host answered says more than one at which it did not.
            if (!refusal || problem.code() == Errc::refused) {
                refusal = problem;
            }
            if (i + 1 == addresses.size()) {
                throw Error(*refusal);
            }
        }
    }
}

} // namespace rflush::detail
