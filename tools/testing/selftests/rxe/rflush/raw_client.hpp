// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A client that does what it is told whatever the server announces, as one that predates
// read-only addresses does.
#pragma once

#include "served.hpp"

#include <rflush/client/dial.hpp>

namespace selftest {

class RawClient {
public:
    explicit RawClient(const Endpoint& server, const ConnectOptions& options = {})
        : dialed_(detail::dial(server, options)) {}

    [[nodiscard]] std::uint32_t key() const { return dialed_.welcome.rkey; }

    /// Writes a few bytes to the start of the region, of which the first is not 0.
    ibv_wc_status write(std::uint32_t key) {
        detail::Work work = queue_pair().make_send({.type = detail::Type::message});
        work.opcode = IBV_WR_RDMA_WRITE;
        work.remote = dialed_.welcome.address;
        work.rkey = key;
        deliver(work);
        return queue_pair().status();
    }

    /// Returns once the server's device has the request.
    void post(const detail::Header& request) { deliver(queue_pair().make_send(request)); }

    /// Nothing if the connection has failed.
    std::optional<detail::Status> reply() {
        await([&] { return queue_pair().has_message(); });
        return queue_pair().has_message() ? std::optional(queue_pair().take_message().header.status)
                                          : std::nullopt;
    }

    std::optional<detail::Status> ask(const detail::Header& request) {
        post(request);
        return reply();
    }

private:
    [[nodiscard]] detail::QueuePair& queue_pair() const { return *dialed_.queue_pair; }

    void deliver(const detail::Work& work) {
        queue_pair().post({&work, 1});
        await([&] { return queue_pair().completed() == queue_pair().posted(); });
    }

    void await(const std::function<bool()>& ready) {
        wait_until(
            [&] {
                queue_pair().poll();
                return ready() || queue_pair().status() != IBV_WC_SUCCESS;
            },
            "the server");
    }

    detail::Dialed dialed_;
};

} // namespace selftest
