// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/common/system.hpp>

#include <rdma/rxe_powercut.h>

#include <string>
#include <vector>

namespace rflush::powercut {

/// Part of an update that is at risk. It lies within one block.
struct Piece {
    rxe_watched_region region{};
    rxe_watched_piece is{};
    std::vector<std::byte> before;
    std::vector<std::byte> after;
    std::uint64_t lost = 0; ///< the words of its block that a cut rolls back

    [[nodiscard]] bool continues(const Piece& earlier) const noexcept {
        return is.qpn == earlier.is.qpn && is.message == earlier.is.message &&
               is.operation == earlier.is.operation;
    }
    /// Its bytes in one word of its block, counted from its own first byte.
    [[nodiscard]] Range bytes_in(unsigned int word) const noexcept;
};

struct Listing {
    std::vector<rxe_watched_region> regions;
    std::vector<Piece> pieces; ///< oldest first
};

/// The driver's watch on one device. uapi/rdma/rxe_powercut.h describes the commands.
class Watch {
public:
    explicit Watch(std::string device);

    [[nodiscard]] const std::string& device() const noexcept { return device_; }

    void start(std::uint64_t limit) const { run(RXE_WATCH_START, limit); }
    void stop() const { run(RXE_WATCH_STOP); }
    void restart(std::uint64_t dark_at = 0) const { run(RXE_WATCH_RESTART, dark_at); }
    void darken() const { run(RXE_WATCH_DARKEN); }
    [[nodiscard]] rxe_watch_command status() const { return run(RXE_WATCH_STATUS); }
    [[nodiscard]] Listing list() const;

private:
    rxe_watch_command run(unsigned long number, std::uint64_t argument = 0,
                          void* buffer = nullptr) const;

    std::string device_;
    detail::Fd control_;
};

} // namespace rflush::powercut
