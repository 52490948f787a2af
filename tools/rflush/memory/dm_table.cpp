// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "dm_table.hpp"

#include "../common/system.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/dm-ioctl.h>
#include <sys/ioctl.h>

#include <cstring>
#include <vector>

namespace rflush::detail {
namespace {

std::string format_table(const dm_ioctl& head, const char* targets) {
    std::string table;
    dm_target_spec target{};
    for (std::uint32_t i = 0; i < head.target_count; ++i) {
        const char* start = targets + target.next;
        std::memcpy(&target, start, sizeof(target));
        const std::string_view type = target.target_type;
        const bool holds_key = type == "crypt" || type == "integrity";
        table += fmt::format("{} {} {} {}\n", target.sector_start, target.length, type,
                             holds_key ? "" : start + sizeof(target));
    }
    return table;
}

} // namespace

std::string read_dm_table(dev_t device) {
    const int fd = open("/dev/" DM_DIR "/" DM_CONTROL_NODE, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return {};
    }
    const Fd control(fd, "open");
    constexpr std::uint32_t least = 16 << 10;
    constexpr std::uint32_t most = 16 << 20;
    std::string table;
    for (std::uint32_t size = least; size <= most; size *= 2) {
        dm_ioctl head{};
        head.version[0] = DM_VERSION_MAJOR;
        head.data_size = size;
        head.data_start = sizeof(head);
        head.flags = DM_STATUS_TABLE_FLAG | DM_SECURE_DATA_FLAG;
        head.dev = device;
        std::vector<char> buffer(size);
        std::memcpy(buffer.data(), &head, sizeof(head));
        if (ioctl(fd, DM_TABLE_STATUS, buffer.data()) != 0) {
            break;
        }
        std::memcpy(&head, buffer.data(), sizeof(head));
        const bool is_whole = (head.flags & DM_BUFFER_FULL_FLAG) == 0;
        if (is_whole) {
            table = format_table(head, buffer.data() + head.data_start);
        }
        explicit_bzero(buffer.data(), buffer.size());
        if (is_whole) {
            break;
        }
    }
    return table;
}

} // namespace rflush::detail
