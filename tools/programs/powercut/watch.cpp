// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "watch.hpp"

#include <programs/explorer/control.hpp>
#include <rflush/common/bytes.hpp>
#include <rflush/common/fail.hpp>

#include <sys/ioctl.h>

namespace rflush::powercut {
namespace {

using detail::fail;

[[noreturn]] void explain(int number, const std::string& device) {
    const std::error_code code(number, std::generic_category());
    switch (number) {
    case ENODEV:
        fail(Errc::no_device, "there is no rxe-flush device {}; 'rdma link' lists them", device);
    case ENODATA:
        fail(code, "{0} is not watched; run 'rflush-powercut watch {0}' first", device);
    case EBUSY:
        fail(code, "another rflush-powercut is at work on {}; wait for it to end", device);
    case EPERM:
        fail(code,
             "cannot reach the driver: this needs root, with CAP_SYS_ADMIN; run it with sudo");
    case ENOTTY:
        fail(Errc::unsupported, "the driver and this program are of different versions");
    default:
        throw_errno(number, "command the watch on " + device);
    }
}

Listing parse(Bytes bytes) {
    Listing listing;
    while (!bytes.empty()) {
        const auto entry = detail::load<rxe_watch_entry>(bytes);
        const Bytes before = bytes.subspan(sizeof(entry), entry.piece.length);
        const Bytes after = bytes.subspan(sizeof(entry) + before.size(), before.size());
        bytes = bytes.subspan(sizeof(entry) + 2 * before.size());
        if (before.empty()) {
            listing.regions.push_back(entry.region);
        } else {
            listing.pieces.push_back({.region = entry.region,
                                      .is = entry.piece,
                                      .before = {before.begin(), before.end()},
                                      .after = {after.begin(), after.end()}});
        }
    }
    return listing;
}

} // namespace

Range Piece::bytes_in(unsigned int word) const noexcept {
    const std::uint64_t start = is.position % RXE_WATCH_BLOCK;
    const std::uint64_t first = std::max(start, std::uint64_t{word} * RXE_WATCH_WORD);
    const std::uint64_t end =
        std::min(start + is.length, (std::uint64_t{word} + 1) * RXE_WATCH_WORD);
    return {first - start, end - first};
}

Watch::Watch(std::string device) : device_(std::move(device)), control_(program::open_lab()) {}

rxe_watch_command Watch::run(unsigned long number, std::uint64_t argument, void* buffer) const {
    rxe_watch_command command{};
    command.argument = argument;
    command.buffer = detail::address_of(buffer);
    device_.copy(command.device, sizeof(command.device));
    if (ioctl(control_.get(), number, &command) != 0) {
        explain(errno, device_);
    }
    return command;
}

Listing Watch::list() const {
    for (std::size_t size = status().used + (std::size_t{64} << 10);; size *= 2) {
        const detail::Pages buffer(size);
        try {
            return parse(buffer.bytes().first(
                run(RXE_WATCH_LIST, size, buffer.bytes().data()).listing_size));
        } catch (const Error& problem) {
            if (problem.code() != std::errc::no_space_on_device) {
                throw;
            }
        }
    }
}

} // namespace rflush::powercut
