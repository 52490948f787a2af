// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A server on the peer device, with a thread of its own.
#pragma once

#include <fixtures/machine.hpp>
#include <gtest/gtest.h>
#include <rflush/rflush.hpp>

#include <thread>

namespace selftest {

using namespace rflush;

constexpr std::size_t region_size = 2 << 20;

std::string address_of_device(const std::string& device, int family = AF_INET);
bool devices_have_flush();

/// A name on a disk, free for a file that is removed at the end.
class ScratchFile {
public:
    ScratchFile();
    ScratchFile(const ScratchFile&) = delete;
    ~ScratchFile();
    [[nodiscard]] std::string contents() const;
    std::string path;
};

Memory blank_dax();

class Served {
public:
    explicit Served(Memory offered, ServerOptions options = {}, int family = AF_INET);

    /// While it is paused, only the driver answers.
    void pause() { thread_ = {}; }
    void resume();
    void stop();
    void restart();
    [[nodiscard]] Connection connect(const ConnectOptions& options = {}) const {
        return Connection(endpoint, options);
    }
    [[nodiscard]] std::string_view text(std::size_t offset, std::size_t length) const {
        return as_text(memory.bytes().subspan(offset, length));
    }

    Memory memory;
    Endpoint endpoint;
    std::optional<Server> server;

private:
    std::jthread thread_;
};

std::string noise(std::size_t length);
inline MutableBytes writable(std::string& text) {
    return std::as_writable_bytes(std::span(text));
}
std::error_code code_of(const std::function<void()>& action);

/// The calls of operator new that this thread has made.
std::size_t allocations();

} // namespace selftest
