// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/common/bytes.hpp>
#include <rflush/connection.hpp>
#include <rflush/server.hpp>

#include <functional>
#include <stop_token>
#include <vector>

namespace rflush::bench {

/// One measurement. Operation i uses slot i % depth, on connection i % qps.
struct Job {
    Endpoint server;
    ConnectOptions connection;
    std::string operation;
    Placement placement = Placement::persistent;
    bool raw = false;
    bool on_demand = false;
    bool busy = false;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::uint64_t depth = 1;
    std::uint64_t qps = 1;
    std::uint64_t regions = 1;
    std::uint64_t count = 1000;

    [[nodiscard]] std::uint64_t offset_of(std::uint64_t i) const {
        return offset + i % depth * size;
    }
};

/// Starts every payload, so that no two operations carry the same bytes.
struct Stamp {
    detail::Le32 offset; ///< where the payload belongs
    detail::Le32 number;
};

/// Admits one TCP connection. Only a client that the RDMA server has admitted can get one.
using Pass = std::array<std::byte, 16>;

/// Tells the target of a job. As a message it asks for keys or, with no regions, for a Pass. On a
/// TCP connection it follows that Pass.
struct Setup {
    Stamp mark{UINT32_MAX, 0};
    detail::Le64 offset;
    detail::Le64 size;
    detail::Le64 depth;
    detail::Le32 regions;
    detail::Le32 access;
};

/// Carries out operations, which finish in order.
class Mover {
public:
    virtual ~Mover() = default;
    virtual void post(std::uint64_t i, MutableBytes slot) = 0;
    virtual void wait(std::uint64_t i) = 0;
    /// What the server holds for operation i, one of the last `depth`.
    virtual void fetch(std::uint64_t i, MutableBytes slot) = 0;
};

std::unique_ptr<Mover> make_mover(const Job& job, Connection& control, MutableBytes slots);

/// Times are of CLOCK_MONOTONIC.
struct Result {
    std::chrono::nanoseconds start{};
    std::chrono::nanoseconds end{};
    std::chrono::nanoseconds busy{};                 ///< of all CPUs, if the job asked for it
    std::vector<std::chrono::nanoseconds> latencies; ///< sorted
};

/// Throws if the server is no benchmark target, or the data does not arrive intact.
Result measure(Job job);

/// Serves RDMA and TCP on one port number, which `listening` is told, until stopped. Of
/// `admission`, only `allow` and `key` count.
void serve(Memory& memory, const Endpoint& endpoint, const ServerOptions& admission,
           const std::stop_token& stop, const std::function<void(std::uint16_t)>& listening);

} // namespace rflush::bench
