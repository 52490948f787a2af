// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/key.hpp>
#include <rflush/memory.hpp>
#include <rflush/setting.hpp>

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>

namespace rflush {

namespace detail {
class ServerImpl;
}

/// Names a client for as long as its server lives; never reused.
enum class ClientId : std::uint64_t {};

struct ServerOptions {
    /// Fail at once unless clients can be given the persistent placement.
    bool require_persistent = false;
    /// The owner's word that on this platform an RDMA READ makes earlier writes persistent: the
    /// NIC writes past the CPU's caches (DDIO off), or the caches are themselves safe (eADR).
    bool read_after_write_is_durable = false;
    /// On all addresses together.
    std::size_t max_clients = 1024;
    /// How often clients are probed, so that dead ones are let go. Zero: never.
    std::chrono::milliseconds keepalive = std::chrono::seconds(10);
    /// The other machines whose clients are admitted: addresses, prefixes such as "192.0.2.0/24",
    /// host names, or "any". With neither this nor a key, a server of Memory::ram() admits every
    /// client, and any other server admits only those on its own machine.
    std::vector<std::string> allow{};
    /// Every client must prove that it has this key, from wherever it comes. If `allow` is given
    /// too, a client needs both.
    Key key{};
    /// The most bytes that are pinned for messages longer than 1 KiB, for all clients together.
    std::uint64_t max_message_memory = std::uint64_t{256} << 20;

    /// Called from poll() and run(). They may call Server::send().
    std::function<void(ClientId, const Endpoint&)> on_connect{};
    std::function<void(ClientId)> on_disconnect{};
    std::function<void(ClientId, Bytes)> on_message{};
    /// A client was turned away, a request failed or the memory did. The server carries on.
    std::function<void(const Error&)> on_error{};
};

/// Offers one Memory, which must outlive it, to any number of clients. Use it from one thread.
/// Several servers, on any threads, may offer the same Memory.
///
/// For a file or a block device, threads of the library wait for the disk. They call no callback
/// and take no signal. The destructor waits for them, and so for a disk that stalls.
class Server {
public:
    /// Listens on that address alone. Port 0 picks a free port.
    Server(Memory& memory, const Endpoint& endpoint, ServerOptions options = {},
           const Settings& settings = {});
    Server(Server&&) noexcept;
    Server& operator=(Server&&) noexcept;
    ~Server();

    /// Listens on one more address, and returns its port. The constructor's settings hold for it
    /// unless `settings` says otherwise, except for setting::read_only().
    std::uint16_t listen(const Endpoint& endpoint, const Settings& settings = {});

    /// The port of the first address.
    [[nodiscard]] std::uint16_t port() const noexcept;

    /// Whether a client that may write, and whose own device is capable, can get `placement` by
    /// `method`. False if every address is read-only.
    [[nodiscard]] bool offers(Placement placement, Method method) const noexcept;

    /// Readable when poll() has work.
    [[nodiscard]] int fd() const noexcept;

    /// Waits up to `timeout` for work, and does what there is.
    void poll(std::chrono::milliseconds timeout = {});

    /// Serves until a stop is requested; without a token, for ever.
    void run(const std::stop_token& stop = {});

    /// Stops in order: tells the clients, cuts them off, and makes all that they have written
    /// durable, if the memory can be. It calls no callback. Only the destructor may follow.
    void shut_down();

    /// Queues a message. False if the client is gone or is not reading its messages.
    bool send(ClientId client, Bytes message);

private:
    std::unique_ptr<detail::ServerImpl> impl_;
};

} // namespace rflush
