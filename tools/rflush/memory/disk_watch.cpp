// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "disk_watch.hpp"

#include "disk.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <sstream>

namespace rflush::detail {
namespace {

using std::chrono::steady_clock;

struct FailureCounts {
    std::mutex mutex;
    std::map<std::string, std::uint64_t> of_disk;
};

/// The counts are never destroyed, since a server's thread may outlive the static objects.
FailureCounts& failure_counts() {
    static auto& counts = *new FailureCounts;
    return counts;
}

Fd open_if_present(const char* path) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? Fd(fd, "open", path) : Fd();
}

} // namespace

DiskWatch::DiskWatch(int fd, std::vector<std::string> disks)
    : fd_(fd), disks_(std::move(disks)),
      driver_list_(open_if_present("/sys/module/rdma_rxe/parameters/failed_caches")),
      own_failures_(count_own_failures()), driver_failures_(ask_driver()),
      mount_table_(open_if_present("/proc/self/mountinfo")) {}

// The error does not say which disk of the stack failed. The driver knows that. Without the driver,
// every disk counts as failed.
void DiskWatch::report_failure() const {
    FailureCounts& counts = failure_counts();
    const std::scoped_lock lock(counts.mutex);
    for (const std::string& disk : disks_) {
        ++counts.of_disk[disk];
        if (!driver_failures_.empty()) {
            break;
        }
    }
}

std::vector<std::uint64_t> DiskWatch::count_own_failures() const {
    std::vector<std::uint64_t> numbers(disks_.size());
    FailureCounts& counts = failure_counts();
    const std::scoped_lock lock(counts.mutex);
    std::ranges::transform(disks_, numbers.begin(),
                           [&](const std::string& disk) { return counts.of_disk[disk]; });
    return numbers;
}

// A line has a disk and the number of its latest failure. The first may be "*", for all the others.
std::vector<std::uint64_t> DiskWatch::ask_driver() const {
    std::array<char, 4096> text;
    const ssize_t length =
        driver_list_.get() < 0 ? -1 : pread(driver_list_.get(), text.data(), text.size(), 0);
    std::vector<std::uint64_t> numbers(length < 0 ? 0 : disks_.size());
    if (length > 0) {
        std::istringstream lines(std::string(text.data(), static_cast<std::size_t>(length)));
        std::string name;
        for (std::uint64_t number = 0; lines >> name >> number;) {
            for (std::size_t i = 0; i < disks_.size(); ++i) {
                numbers[i] = name == "*" || name == disks_[i] ? number : numbers[i];
            }
        }
    }
    return numbers;
}

const std::string* DiskWatch::failed_disk() const {
    const std::vector<std::uint64_t> own = count_own_failures();
    const std::vector<std::uint64_t> drivers = ask_driver();
    const bool has_driver = !drivers.empty() && !driver_failures_.empty();
    for (std::size_t i = 0; i < disks_.size(); ++i) {
        if (own[i] != own_failures_[i] || (has_driver && drivers[i] != driver_failures_[i])) {
            return &disks_[i];
        }
    }
    return nullptr;
}

// Judging the disk costs more than a sync, so that is done when the kernel reports a remount. A
// remount in another mount namespace is not reported, so the disk is also judged once a second.
bool DiskWatch::lacks_barriers() {
    pollfd table{mount_table_.get(), POLLPRI, 0};
    const steady_clock::time_point now = steady_clock::now();
    if (poll(&table, 1, 0) != 0 || lacks_barriers_ || now - judged_at_ >= std::chrono::seconds(1)) {
        lacks_barriers_ = disk_of(fd_).refusal == RXE_REFUSAL_NO_BARRIER;
        judged_at_ = now;
    }
    return lacks_barriers_;
}

} // namespace rflush::detail
