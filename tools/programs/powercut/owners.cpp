// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "owners.hpp"

#include <rflush/common/fail.hpp>

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

namespace rflush::powercut {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 60s;

/// A thread in an uninterruptible sleep will stop before it runs any code of its own, if it is
/// the only one or another has taken the signal.
bool is_still(int pid) {
    std::string states;
    std::error_code ended;
    for (const auto& thread :
         std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid), ended)) {
        const std::string stat = detail::first_line(thread.path() / "stat");
        if (const std::size_t name_end = stat.rfind(')'); name_end != std::string::npos) {
            states += stat.at(name_end + 2);
        }
    }
    const auto any = [&](const char* some) {
        return states.find_first_of(some) != std::string::npos;
    };
    return !any("RS") && (!any("D") || any("Tt") || states.size() == 1);
}

} // namespace

Owners::~Owners() {
    if (frozen_) {
        signal(SIGCONT);
    }
}

bool Owners::add(const Listing& listing) {
    const std::size_t before = processes_.size();
    for (const rxe_watched_region& region : listing.regions) {
        if (region.owner == 0 || processes_.contains(region.owner)) {
            continue;
        }
        const auto handle = static_cast<int>(syscall(SYS_pidfd_open, region.owner, 0));
        if (handle < 0 && errno == ESRCH) {
            continue;
        }
        Process process{.handle = {handle, "get hold of a region's owner"}, .memory = {}};
        const std::string path = fmt::format("/proc/{}/mem", region.owner);
        const int memory = open(path.c_str(), O_RDWR | O_CLOEXEC);
        if (memory >= 0 || (errno != ESRCH && errno != ENOENT)) {
            process.memory = {memory, "open", path};
        }
        processes_.emplace(region.owner, std::move(process));
    }
    return processes_.size() > before;
}

void Owners::signal(int number) const noexcept {
    for (const auto& [pid, process] : processes_) {
        syscall(SYS_pidfd_send_signal, process.handle.get(), number, nullptr, 0);
    }
}

void Owners::freeze() {
    frozen_ = true;
    signal(SIGSTOP);
    const detail::Deadline deadline(patience);
    for (const auto& [pid, process] : processes_) {
        while (!is_still(pid)) {
            if (deadline.left() == 0) {
                detail::fail(Errc::timed_out, "process {} does not stop; nothing was lost", pid);
            }
            std::this_thread::sleep_for(1ms);
        }
    }
}

void Owners::kill() {
    signal(SIGKILL);
    frozen_ = false;
    const detail::Deadline deadline(patience);
    for (const auto& [pid, process] : processes_) {
        if (!detail::wait_readable(process.handle.get(), deadline)) {
            detail::fail(Errc::timed_out, "process {} does not die; is its disk stalled?", pid);
        }
    }
}

int Owners::memory_of(const rxe_watched_region& region) const noexcept {
    const auto entry = processes_.find(region.owner);
    return entry != processes_.end() ? entry->second.memory.get() : -1;
}

bool Owners::read(const rxe_watched_region& region, std::uint64_t address,
                  MutableBytes bytes) const {
    return std::cmp_equal(
        pread(memory_of(region), bytes.data(), bytes.size(), static_cast<off_t>(address)),
        bytes.size());
}

bool Owners::write(const rxe_watched_region& region, std::uint64_t address, Bytes bytes) const {
    return std::cmp_equal(
        pwrite(memory_of(region), bytes.data(), bytes.size(), static_cast<off_t>(address)),
        bytes.size());
}

} // namespace rflush::powercut
