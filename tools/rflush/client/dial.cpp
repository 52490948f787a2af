// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "dial.hpp"

#include "../common/fail.hpp"
#include "../common/proof.hpp"
#include "refusal.hpp"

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

/// One connection request, and the server's answer to it.
class Dialer {
public:
    Dialer(const std::string& name, const ConnectOptions& options, const Interrupt& interrupt,
           const Deadline& deadline)
        : name_(name), options_(options), interrupt_(interrupt), deadline_(deadline) {
        dialed_.events = make_event_channel();
        dialed_.id = make_id(dialed_.events.get());
    }

    Dialed dial(Address address, Hello hello, const std::optional<Challenge>& challenge) && {
        find_route(address);
        const DeviceLimits limits = query_limits(id()->verbs);
        prepare(limits);
        dialed_.address = address;
        dialed_.path = path_to_server(id());
        dialed_.hold = hello.hold;
        if (challenge) {
            hello.serial = challenge->serial;
            hello.proof = proof_for(options_.key, hello, challenge->nonce, dialed_.path);
        }
        connect(limits, hello);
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
        // The kernel can miss an immediate ARP or NDP reply, and then checks again only when the
        // time-out ends. So use a short time-out, and retry for as long as ARP and NDP would.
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
        if (const rdma_route& route = id()->route; limits.ours && route.num_paths > 0) {
            dialed_.batched_payload = 128U << route.path_rec->mtu;
        }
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

    void connect(const DeviceLimits& limits, const Hello& hello) {
        rdma_conn_param param{};
        param.private_data = &hello;
        param.private_data_len = sizeof(hello);
        // The server's queue pair gets the rights to READ and FLUSH only if initiator_depth is not
        // 0.
        param.initiator_depth = limits.initiator_depth;
        param.retry_count = most_retries;
        param.rnr_retry_count = most_retries;
        verbs::check(rdma_connect(id(), &param), "ask for a connection");
        verbs::CmEvent answer = next();
        dialed_.accepted = answer->event != RDMA_CM_EVENT_REJECTED;
        if (dialed_.accepted) {
            answer = expect(RDMA_CM_EVENT_ESTABLISHED, std::move(answer));
        }
        dialed_.welcome = load<Welcome>(private_data(*answer));
    }

    const std::string& name_;
    const ConnectOptions& options_;
    const Interrupt& interrupt_;
    const Deadline& deadline_;
    Dialed dialed_;
};

/// Sends the connection request, and repeats it after a challenge or a transient refusal. Returns
/// the last attempt.
Dialed negotiate(const std::string& name, Address address, const Hello& hello,
                 const ConnectOptions& options, const Interrupt& interrupt) {
    using std::chrono::milliseconds;
    constexpr milliseconds store_pause(50);
    // A writer that was told to end a moment ago may not have left yet.
    constexpr std::array writer_pauses{milliseconds(250), milliseconds(1250)};
    constexpr int most_challenges = 3; // a challenge can expire, or the server can restart

    const Deadline deadline(options.timeout);
    std::optional<Challenge> challenge;
    std::size_t paused = 0;
    for (int challenges = 0;;) {
        Dialed dialed = Dialer(name, options, interrupt, deadline).dial(address, hello, challenge);
        const Status status = dialed.welcome.status;
        if (dialed.accepted || dialed.welcome.magic != protocol_magic) {
            return dialed;
        }
        if (status == Status::key_needed && options.key && ++challenges <= most_challenges) {
            challenge = dialed.welcome.challenge;
            continue;
        }
        const bool has_rival = status == Status::held || status == Status::other_writers;
        const milliseconds pause = status == Status::again ? store_pause
                                   : has_rival && paused < writer_pauses.size()
                                       ? writer_pauses.at(paused++)
                                       : milliseconds::zero();
        if (pause == milliseconds::zero() || 2 * pause.count() >= deadline.left()) {
            return dialed;
        }
        interrupt.pause(pause);
        challenge.reset();
        challenges = 0;
    }
}

Hello hello_for(const ConnectOptions& options) {
    std::uint64_t hold = options.resume;
    while (options.exclusive && hold == 0) {
        hold = random_value<std::uint64_t>();
    }
    return {.max_message = options.max_message,
            .wishes = hears_stop | (options.key ? has_key : 0U) |
                      (options.read_only ? reads_only : 0U) | (options.force ? forces : 0U) |
                      (options.resume != 0 ? resumes : 0U),
            .hold = hold};
}

} // namespace

Dialed dial(const Endpoint& server, const ConnectOptions& options, const Interrupt& interrupt) {
    const std::string name = to_string(server);
    if (options.max_message > message_limit || options.max_transfer == 0) {
        fail(invalid_argument(),
             "cannot connect to {}: max_message is at most {}, and max_transfer at least 1", name,
             message_limit);
    }
    if (options.read_only && (options.exclusive || options.force || options.resume != 0)) {
        fail(invalid_argument(),
             "cannot connect to {}: read_only excludes exclusive, force and resume", name);
    }
    const Hello hello = hello_for(options);
    const std::vector<Address> addresses = resolve(server);
    std::optional<Error> refusal;
    for (std::size_t i = 0;; ++i) {
        try {
            Dialed dialed = negotiate(name, addresses[i], hello, options, interrupt);
            if (const auto why = refusal_in(dialed, options)) {
                fail(why->code(), "cannot connect to {}: {}", name, why->what());
            }
            return dialed;
        } catch (const Error& problem) {
            if (!refusal || weight_of(problem) > weight_of(*refusal)) {
                refusal = problem;
            }
            if (i + 1 == addresses.size()) {
                throw Error(*refusal);
            }
        }
    }
}

std::optional<Error> inquire(const Dialed& ended, bool request_failed,
                             const ConnectOptions& options, const Interrupt& interrupt) {
    const ConnectOptions brief{
        .timeout = std::min<std::chrono::milliseconds>(options.timeout, std::chrono::seconds(2)),
        .source = options.source,
        .depth = min_depth,
        .max_message = 0,
        .key = options.key,
        .read_only = true};
    Hello hello = hello_for(brief);
    hello.wishes = hello.wishes | inquires | (request_failed ? Wish::request_failed : 0U);
    hello.hold = ended.hold;
    try {
        return cause_in(negotiate({}, ended.address, hello, brief, interrupt));
    } catch (const Error&) {
        return std::nullopt;
    }
}

} // namespace rflush::detail
