// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "system.hpp"

#include "bytes.hpp"
#include "fail.hpp"

#include <rflush/verbs.hpp>

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <fstream>

namespace rflush::detail {
namespace {

[[noreturn]] void throw_errno_for(std::string_view action, std::string_view object) {
    const int number = errno;
    throw_errno(number, fmt::format("{}{}{}", action, object.empty() ? "" : " ", object));
}

} // namespace

Fd::Fd(int fd, std::string_view action, std::string_view object) : fd_(fd) {
    if (fd < 0) {
        throw_errno_for(action, object);
    }
}

Fd::~Fd() {
    if (fd_ >= 0) {
        close(fd_);
    }
}

Pages::Pages(std::size_t size, int fd) {
    const auto map = [&](int flags) {
        return mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    };
    // Where a file grants MAP_SYNC, a FLUSH needs only a write-back, and no call to the filesystem.
    void* start = map(fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED_VALIDATE | MAP_SYNC);
    synchronous_ = start != MAP_FAILED && fd >= 0;
    if (start == MAP_FAILED && fd >= 0) {
        start = map(MAP_SHARED);
    }
    if (start == MAP_FAILED) {
        const int number = errno;
        throw_errno(number, fmt::format("map {} bytes", size));
    }
    bytes_ = {static_cast<std::byte*>(start), size};
}

Pages::~Pages() {
    if (!bytes_.empty()) {
        munmap(bytes_.data(), bytes_.size());
    }
}

// EINVAL means that the kernel, or this kind of mapping, cannot be asked.
void UnmapWord::operator()(std::uint32_t* word) const noexcept {
    munmap(word, sizeof(*word));
}

bool make_writable(void* address) noexcept {
    const auto page = static_cast<std::size_t>(getpagesize());
    std::byte* start = static_cast<std::byte*>(address) - address_of(address) % page;
    return madvise(start, page, MADV_POPULATE_WRITE) == 0 || errno == EINVAL;
}

// The clamp keeps milliseconds::max() from overflowing the clock.
Deadline::Deadline(std::chrono::milliseconds timeout)
    : end_(std::chrono::steady_clock::now() +
           std::clamp<std::chrono::milliseconds>(timeout, {}, std::chrono::years(100))) {}

int Deadline::left() const {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(end_ - std::chrono::steady_clock::now());
    return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
}

bool wait_for(std::span<pollfd> fds, const Deadline& deadline) {
    for (;;) {
        const int left = deadline.left();
        const int ready = poll(fds.data(), fds.size(), left);
        if (ready > 0 || (ready == 0 && left < INT_MAX)) {
            return ready > 0;
        }
        if (ready < 0 && errno != EINTR) {
            throw_errno_for("wait for an event", {});
        }
    }
}

bool wait_readable(int fd, const Deadline& deadline) {
    pollfd entry{.fd = fd, .events = POLLIN, .revents = 0};
    return wait_for({&entry, 1}, deadline);
}

void set_nonblocking(int fd) {
    verbs::check(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "set up a descriptor");
}

bool is_block_device(int fd) noexcept {
    struct stat status{};
    return fstat(fd, &status) == 0 && S_ISBLK(status.st_mode);
}

Fd make_watcher() {
    return {epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor"};
}

void watch(const Fd& watcher, int fd) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    verbs::check(epoll_ctl(watcher.get(), EPOLL_CTL_ADD, fd, &event), "watch a descriptor");
}

void unwatch(const Fd& watcher, int fd) noexcept {
    epoll_ctl(watcher.get(), EPOLL_CTL_DEL, fd, nullptr);
}

Fd make_event() {
    return {eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "create an event descriptor"};
}

bool consume(const Fd& source) noexcept {
    std::array<std::byte, 512> discarded{};
    return read(source.get(), discarded.data(), discarded.size()) > 0;
}

std::size_t read_fully(int fd, MutableBytes data, std::string_view name) {
    std::size_t total = 0;
    while (total < data.size()) {
        const ssize_t count = read(fd, &data[total], data.size() - total);
        if (count == 0) {
            break;
        }
        if (count > 0) {
            total += static_cast<std::size_t>(count);
        } else if (errno != EINTR) {
            throw_errno_for("read", name);
        }
    }
    return total;
}

void write_fully(int fd, Bytes data, std::string_view name) {
    while (!data.empty()) {
        const ssize_t count = write(fd, data.data(), data.size());
        if (count >= 0) {
            data = data.subspan(static_cast<std::size_t>(count));
        } else if (errno != EINTR) {
            throw_errno_for("write", name);
        }
    }
}

std::string first_line(const std::string& path) {
    std::string line;
    std::ifstream file(path);
    std::getline(file, line);
    return line;
}

// The thread inherits the mask, so there is no moment at which it could take a signal.
std::thread start_thread(const char* name, std::function<void()> body) {
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) {
        sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
    const std::unique_ptr<sigset_t, decltype(restore)> restorer(&before);
    try {
        std::thread thread(std::move(body));
        pthread_setname_np(thread.native_handle(), name);
        return thread;
    } catch (const std::system_error& problem) {
        throw_errno(problem.code().value(), "start a thread");
    }
}

std::optional<std::uint64_t> memlock_limit() {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    const bool exempt = syscall(SYS_capget, &header, sets.data()) == 0 &&
                        (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
    rlimit limit{};
    if (exempt || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
        return std::nullopt;
    }
    return limit.rlim_cur;
}

} // namespace rflush::detail
