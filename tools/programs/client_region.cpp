// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "client.hpp"

#include <rflush/bytes.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace rflush::client {
namespace {

using detail::fail;
using program::report;
using Clock = std::chrono::steady_clock;

constexpr std::size_t piece_size = std::size_t{512} << 10;

/// A line on the standard error, once a transfer has taken a second.
class Progress {
public:
    Progress(const Arguments& given, std::optional<std::uint64_t> total)
        : wanted_(given.progress), total_(total) {}
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress() { std::fputs(shown_ ? "\n" : "", stderr); }

    void show(std::uint64_t done) {
        if (wanted_ &&
            (Clock::now() - last_ >= std::chrono::seconds(1) || (shown_ && done == total_))) {
            fmt::print(stderr, "\r{}{} MiB", done >> 20,
                       total_ ? fmt::format(" of {}", *total_ >> 20) : "");
            last_ = Clock::now();
            shown_ = true;
        }
    }

private:
    bool wanted_;
    bool shown_ = false;
    std::optional<std::uint64_t> total_;
    Clock::time_point last_ = Clock::now();
};

/// What is left to read, if that can be known.
std::optional<std::uint64_t> size_of(const detail::Fd& file) {
    struct stat status{};
    if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return std::nullopt;
    }
    return std::max<off_t>(status.st_size - lseek(file.get(), 0, SEEK_CUR), 0);
}

void check_fits(const Connection& connection, const Arguments& given, std::string_view verb,
                std::uint64_t length) {
    if (!detail::fits({given.offset, length}, connection.size())) {
        fail(Errc::out_of_range,
             "cannot {} {}: {} bytes at offset {} go past the end of the region, which has {}; "
             "start the server with a larger --size",
             verb, given.file, length, given.offset, connection.size());
    }
}

std::string method_name(const Connection& connection, Placement placement) {
    const auto method = connection.method(placement);
    return std::string(method ? to_string(*method) : "none");
}

void report_flush(const Connection& connection, const std::string& what, Range range,
                  Placement placement) {
    const std::string method = method_name(connection, placement);
    report(fmt::format("{}: {} ({} flush)", what,
                       placement == Placement::persistent ? "persistent"
                                                          : "globally visible, but not persistent",
                       method),
           {{"offset", range.offset},
            {"bytes", range.length},
            {"placement", std::string(to_string(placement))},
            {"method", method}});
}

} // namespace

detail::Fd open_input(const std::string& path) {
    const bool standard = path.empty() || path == "-";
    return {standard ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC), "open", path};
}

Exit exchange(const Arguments& given) {
    Connection connection(given.servers[0], given.connection);
    const Placement placement =
        connection.method(Placement::persistent) ? Placement::persistent : Placement::global;
    Bytes greeting = as_bytes("hello from rdma_flush_client");
    greeting = greeting.first(std::min(greeting.size(), connection.size()));
    const std::vector<std::byte> zeros(greeting.size());
    std::vector<std::byte> found(greeting.size());
    connection.read(0, found);
    if (found != zeros) {
        connection.flush({0, found.size()}, placement);
        report_flush(
            connection,
            fmt::format("the region is in use, so only read and flushed {} bytes", found.size()),
            {0, 0}, placement);
        return Exit::ok;
    }
    connection.durable_write(0, greeting, placement);
    connection.read(0, found);
    connection.durable_write(0, zeros, placement);
    if (!std::ranges::equal(found, greeting)) {
        fail(Errc::damaged,
             "what was read back is not what was written; is another client writing?");
    }
    report_flush(connection, fmt::format("wrote, flushed and read back {} bytes", found.size()),
                 {0, found.size()}, placement);
    return Exit::ok;
}

Exit info(const Arguments& given) {
    Connection connection(given.servers[0], given.connection);
    const std::string global = method_name(connection, Placement::global);
    const std::string persistent = method_name(connection, Placement::persistent);
    const bool log = holds_log(connection);
    report(fmt::format("{} bytes{}; global flush: {}; persistent flush: {}", connection.size(),
                       log ? ", holding a log" : "", global, persistent),
           {{"size", connection.size()},
            {"log", log},
            {"global", global},
            {"persistent", persistent}});
    return Exit::ok;
}

Exit put(const Arguments& given) {
    const detail::Fd input = open_input(given.file);
    const detail::Pages buffer(2 * piece_size);
    Connection connection(given.servers[0], given.connection);
    try {
        connection.require(given.placement);
    } catch (const Error& problem) {
        fail(problem.code(), "{}{}", problem.what(),
             problem.code() == Errc::not_persistent ? ", or settle for --placement global" : "");
    }
    const auto total = size_of(input);
    check_fits(connection, given, "put", total.value_or(0));
    if (!given.force && holds_log(connection)) {
        fail(Errc::foreign_region, "cannot put {}: the region holds a log; --force overwrites it",
             given.file);
    }
    const Registration registration = connection.register_buffer(buffer.bytes());
    std::uint64_t done = 0;
    {
        // One half of the buffer is filled while the other travels.
        Progress progress(given, total);
        std::array<Ticket, 2> tickets;
        for (std::size_t half = 0, length = piece_size; length == piece_size; half ^= 1) {
            connection.wait(tickets.at(half));
            const MutableBytes room = buffer.bytes().subspan(half * piece_size, piece_size);
            length = detail::read_fully(input.get(), room, given.file);
            check_fits(connection, given, "put", done + length);
            tickets.at(half) = given.whole_region
                                   ? connection.post_write(given.offset + done, room.first(length))
                                   : connection.post_durable_write(
                                         given.offset + done, room.first(length), given.placement);
            progress.show(done += length);
        }
        for (const Ticket ticket : tickets) {
            connection.wait(ticket);
        }
        if (given.whole_region) {
            connection.flush_region(given.placement);
        }
    }
    report_flush(connection, fmt::format("wrote {} bytes at offset {}", done, given.offset),
                 {given.offset, done}, given.placement);
    return Exit::ok;
}

Exit get(const Arguments& given) {
    Connection connection(given.servers[0], given.connection);
    const std::uint64_t total =
        given.length.value_or(connection.size() - std::min(connection.size(), given.offset));
    check_fits(connection, given, "get", total);
    const detail::Pages buffer(piece_size);
    const Registration registration = connection.register_buffer(buffer.bytes());
    const bool standard = given.file == "-";
    const detail::Fd output(
        standard ? dup(STDOUT_FILENO)
                 : open(given.file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE),
        "create", given.file);
    {
        Progress progress(given, total);
        for (std::uint64_t done = 0; done < total;) {
            const MutableBytes piece = buffer.bytes().first(std::min(piece_size, total - done));
            connection.read(given.offset + done, piece);
            detail::write_fully(output.get(), piece, given.file);
            progress.show(done += piece.size());
        }
    }
    if (!standard) {
        report(fmt::format("read {} bytes at offset {}", total, given.offset),
               {{"offset", given.offset}, {"bytes", total}});
    }
    return Exit::ok;
}

Exit verify_file(const Arguments& given) {
    const detail::Fd input = open_input(given.file);
    const detail::Pages buffer(piece_size);
    Connection connection(given.servers[0], given.connection);
    const auto total = size_of(input);
    check_fits(connection, given, "verify", total.value_or(0));
    const Registration registration = connection.register_buffer(buffer.bytes());
    std::vector<std::byte> expected(piece_size);
    std::uint64_t done = 0;
    {
        Progress progress(given, total);
        while (const std::size_t length = detail::read_fully(input.get(), expected, given.file)) {
            check_fits(connection, given, "verify", done + length);
            const MutableBytes found = buffer.bytes().first(length);
            connection.read(given.offset + done, found);
            if (const auto at = std::ranges::mismatch(found, expected).in1; at != found.end()) {
                fail(Errc::damaged, "the region differs from {}, first at offset {} of the file",
                     given.file, done + static_cast<std::uint64_t>(at - found.begin()));
            }
            progress.show(done += length);
        }
    }
    report(fmt::format("the {} bytes at offset {} match", done, given.offset),
           {{"offset", given.offset}, {"bytes", done}});
    return Exit::ok;
}

} // namespace rflush::client
