// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A server on the peer device, with a thread of its own.
#pragma once

#include "../../../rflush/thrown.hpp"

#include <fixtures/machine.hpp>
#include <gtest/gtest.h>
#include <rflush/rflush.hpp>

#include <linux/fiemap.h>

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
    /// Whether the block at `offset` is allocated, but has never been written to the disk.
    [[nodiscard]] bool is_unwritten(std::uint64_t offset) const;
    std::string path;
};

/// Where the file's block at `offset` lies, as the filesystem has it without a sync.
fiemap_extent extent_at(const std::string& path, std::uint64_t offset);

Memory blank_dax();
std::uint64_t word_at(const Memory& memory, std::size_t offset);

class Served {
public:
    explicit Served(Memory offered, ServerOptions options = {}, int family = AF_INET);

    /// While it is paused, only the driver answers.
    void pause() { thread_ = {}; }
    void resume();
    void stop();
    void restart();
    /// Adds an address, and returns it with its port.
    Endpoint listen(Endpoint address, const Settings& settings = {});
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
std::string read_text(Connection& connection, std::uint64_t offset, std::size_t length);
inline MutableBytes writable(std::string& text) {
    return std::as_writable_bytes(std::span(text));
}
/// Whether the message has those words. It is printed, for a reader of the log.
bool says(const std::string& message, std::string_view words);
using thrown::code_of;
using thrown::message_of;

/// What this process has given libpmem2 to persist since the last call.
std::vector<Bytes> take_persisted();

/// The calls of operator new that this thread has made.
std::size_t allocations();

} // namespace selftest
