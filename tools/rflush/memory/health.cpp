// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "health.hpp"

#include "../common/fail.hpp"
#include "disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

namespace rflush::detail {
namespace {

namespace fs = std::filesystem;

fs::path dax_folder(dev_t device) {
    return fmt::format("/sys/dev/char/{}:{}", major(device), minor(device));
}

/// The folder of the libnvdimm region that holds the device with this folder; empty if none does.
fs::path region_folder(const fs::path& device) {
    std::error_code absent;
    for (fs::path folder = fs::canonical(device, absent); folder.has_filename();
         folder = folder.parent_path()) {
        if (first_line(folder / "devtype") == "nd_pmem") {
            return folder;
        }
    }
    return {};
}

std::optional<std::uint64_t> number_in(const fs::path& file) {
    const std::string text = first_line(file);
    return text.empty() ? std::nullopt
                        : std::optional<std::uint64_t>(std::strtoull(text.c_str(), nullptr, 0));
}

void add_shutdown_counts(const fs::path& device, ShutdownCounts& counts) {
    const fs::path region = region_folder(device);
    for (int i = 0; !region.empty(); ++i) {
        // A mapping reads "nmem0,0,1073741824,0".
        const std::string mapping = first_line(region / fmt::format("mapping{}", i));
        if (mapping.empty()) {
            break;
        }
        const fs::path dimm = region.parent_path() / mapping.substr(0, mapping.find(','));
        for (const char* firmware : {"nfit", "papr"}) {
            if (const auto count = number_in(dimm / firmware / "dirty_shutdown")) {
                const std::string id = first_line(dimm / firmware / "id");
                counts[id.empty() ? dimm.filename().string() : id] = *count;
            }
        }
    }
}

} // namespace

BadBlocks::BadBlocks(dev_t device, std::uint64_t size) {
    const fs::path region = region_folder(dax_folder(device));
    if (region.empty()) {
        return;
    }
    const std::string list = region / "badblocks";
    list_ = Fd(open(list.c_str(), O_RDONLY | O_CLOEXEC), "open", list);
    const auto address = number_in(dax_folder(device) / "resource");
    const auto region_address = number_in(region / "resource");
    if (address && region_address) {
        start_ = *address - *region_address;
        end_ = start_ + (size != 0 ? size : number_in(dax_folder(device) / "size").value());
    }
    read_list();
}

// Each line has a first sector and a count, in ascending order.
void BadBlocks::read_list() {
    constexpr std::uint64_t sector = 512;
    constexpr std::size_t longest_line = 32;
    std::string text(static_cast<std::size_t>(getpagesize()), '\0');
    const ssize_t length = pread(list_.get(), text.data(), text.size(), 0);
    bool bad = length < 0;
    std::istringstream lines(text);
    std::uint64_t last_start = 0;
    for (std::uint64_t first = 0, count = 0; lines >> first >> count;) {
        last_start = first * sector;
        bad |= last_start < end_ && last_start + count * sector > start_;
    }
    const bool may_be_cut_short = std::cmp_greater(length, text.size() - longest_line);
    if (bad || (may_be_cut_short && last_start < end_)) {
        found_ = true;
    }
}

// The list is polled at most once per clock tick, since a system call costs far more than a cache
// write-back. Reading the coarse clock needs no system call.
bool BadBlocks::found() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    const std::int64_t tick = now.tv_sec * std::nano::den + now.tv_nsec;
    if (list_.get() >= 0 && polled_at_ != tick) {
        const std::scoped_lock lock(reading_);
        if (pollfd changed{list_.get(), POLLPRI, 0}; poll(&changed, 1, 0) > 0) {
            read_list();
        }
        polled_at_ = tick;
    }
    return found_;
}

ShutdownCounts unsafe_shutdowns(const std::string& path) {
    ShutdownCounts counts;
    struct stat status{};
    if (stat(path.c_str(), &status) == 0 && S_ISCHR(status.st_mode)) {
        add_shutdown_counts(dax_folder(status.st_rdev), counts);
    } else if (const int fd = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC); fd >= 0) {
        const Fd file(fd, "open");
        for (const std::string& device : disk_of(fd).devices) {
            add_shutdown_counts("/sys/class/block/" + device, counts);
        }
    }
    return counts;
}

} // namespace rflush::detail
