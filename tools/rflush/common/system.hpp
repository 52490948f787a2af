// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/types.hpp>

#include <poll.h>

#include <chrono>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

/// Descriptors, mappings and deadlines.
namespace rflush::detail {

class Fd {
public:
    Fd() = default;
    /// Takes the result of a call that returns -1 and sets errno.
    Fd(int fd, std::string_view action, std::string_view object = {});
    Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd();

    [[nodiscard]] int get() const noexcept { return fd_; }

private:
    int fd_ = -1;
};

/// Page-aligned memory: zeroed RAM, or a shared mapping of `fd`.
class Pages {
public:
    Pages() = default;
    explicit Pages(std::size_t size, int fd = -1);
    Pages(Pages&& other) noexcept
        : bytes_(std::exchange(other.bytes_, {})), synchronous_(other.synchronous_) {}
    Pages& operator=(Pages&& other) noexcept {
        std::swap(bytes_, other.bytes_);
        std::swap(synchronous_, other.synchronous_);
        return *this;
    }
    ~Pages();

    [[nodiscard]] MutableBytes bytes() const noexcept { return bytes_; }
    /// Whether the file granted MAP_SYNC.
    [[nodiscard]] bool synchronous() const noexcept { return synchronous_; }

private:
    MutableBytes bytes_;
    bool synchronous_ = false;
};

struct UnmapWord {
    void operator()(std::uint32_t* word) const noexcept;
};
/// The first word of a mapping of one page.
using MappedWord = std::unique_ptr<std::uint32_t, UnmapWord>;

/// Faults in the page at `address` for writing. False where a store would raise SIGBUS.
bool make_writable(void* address) noexcept;

class Deadline {
public:
    explicit Deadline(std::chrono::milliseconds timeout);
    /// The time left in milliseconds, for poll().
    [[nodiscard]] int left() const;

private:
    std::chrono::steady_clock::time_point end_;
};

/// Calls poll(), and retries after signals. False when the deadline has passed.
bool wait_for(std::span<pollfd> fds, const Deadline& deadline);
bool wait_readable(int fd, const Deadline& deadline);

void set_nonblocking(int fd);
bool is_block_device(int fd) noexcept;

/// An epoll descriptor, which is readable when any watched descriptor is.
Fd make_watcher();
void watch(const Fd& watcher, int fd);
void unwatch(const Fd& watcher, int fd) noexcept;

/// A descriptor that is readable from eventfd_write() until consume().
Fd make_event();
/// Drains an event, timer or inotify descriptor. False if it was empty.
bool consume(const Fd& source) noexcept;

/// Reads until `data` is full or the input ends; returns how much. `name` is for errors.
std::size_t read_fully(int fd, MutableBytes data, std::string_view name);
void write_fully(int fd, Bytes data, std::string_view name);

/// The first line of a small file, such as one in sysfs; empty if it cannot be read.
std::string first_line(const std::string& path);

/// Starts a thread that receives none of the signals that are sent to the process.
std::thread start_thread(const char* name, std::function<void()> body);

/// The bytes that this process may pin; nothing if there is no limit.
std::optional<std::uint64_t> memlock_limit();

} // namespace rflush::detail
