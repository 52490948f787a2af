// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "client.hpp"

#include "output_file.hpp"

#include <rflush/common/bytes.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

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

void check_put(const Connection& connection, const Arguments& given, const detail::Fd& input) {
    try {
        connection.require(given.placement);
    } catch (const Error& problem) {
        fail(problem.code(), "{}{}", problem.what(),
             problem.code() == Errc::not_persistent ? ", or settle for --placement global"
             : problem.code() == Errc::in_use       ? ", or cut it off with --force"
                                                    : "");
    }
    check_fits(connection, given, "put", size_of(input).value_or(0));
}

/// How far a `put` has come, for whichever thread has to say so.
struct Outcome {
    std::uint64_t offset = 0;
    Placement placement{};
    std::atomic<bool> started = false;
    std::atomic<std::uint64_t> flushed = 0;

    [[nodiscard]] std::string text() const {
        if (!started) {
            return "nothing was written";
        }
        return fmt::format("the first {} bytes at offset {} are {}, and any after them may be old "
                           "or new",
                           flushed.load(), offset,
                           placement == Placement::persistent ? "durable" : "globally visible");
    }
};

/// As read_fully(), but calls `idle` whenever the input is about to keep it waiting.
std::size_t fill(const detail::Fd& input, MutableBytes room, const std::string& name,
                 const std::function<void()>& idle) {
    std::size_t length = 0;
    while (length < room.size()) {
        if (!detail::wait_readable(input.get(), detail::Deadline(std::chrono::milliseconds(20)))) {
            idle();
        }
        const ssize_t count = ::read(input.get(), &room[length], room.size() - length);
        if (count < 0) {
            const int number = errno;
            throw_errno(number, "read " + name);
        }
        if (count == 0) {
            break;
        }
        length += static_cast<std::size_t>(count);
    }
    return length;
}

/// One half of the buffer is filled while the other travels. Returns the input's length.
std::uint64_t send_input(Connection& connection, const Arguments& given, const detail::Fd& input,
                         Outcome& outcome) {
    const detail::Pages buffer(2 * piece_size);
    const Registration registration = connection.register_buffer(buffer.bytes());
    Progress progress(given, size_of(input));
    std::array<std::pair<Ticket, std::uint64_t>, 2> sent{}; // each with the length up to its end
    const auto await = [&](std::size_t half) {
        connection.wait(sent.at(half).first);
        if (!given.whole_region) {
            outcome.flushed = std::max(outcome.flushed.load(), sent.at(half).second);
        }
    };
    std::uint64_t done = 0;
    std::size_t half = 0;
    for (std::size_t length = piece_size; length == piece_size; half ^= 1) {
        await(half);
        const MutableBytes room = buffer.bytes().subspan(half * piece_size, piece_size);
        length = fill(input, room, given.file, [&] { await(half ^ 1); });
        check_fits(connection, given, "put", done + length);
        // Ctrl-C also ends a pipe's writer, which must not pass for the end of the input.
        program::yield_to_interrupt();
        outcome.started = true;
        program::yield_to_interrupt(); // it may have been told that nothing had started
        const Ticket ticket =
            given.whole_region ? connection.post_write(given.offset + done, room.first(length))
                               : connection.post_durable_write(given.offset + done,
                                                               room.first(length), given.placement);
        sent.at(half) = {ticket, done += length};
        progress.show(done);
    }
    await(half);
    await(half ^ 1);
    if (given.whole_region) {
        connection.flush_region(given.placement);
    }
    return outcome.flushed = done;
}

/// Holds back the signals that would end the program, for as long as it lives.
class Uninterrupted {
public:
    Uninterrupted() {
        sigset_t all{};
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before_);
    }
    Uninterrupted(const Uninterrupted&) = delete;
    Uninterrupted& operator=(const Uninterrupted&) = delete;
    ~Uninterrupted() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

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
    if (connection.read_only()) {
        report(fmt::format("the region is {}, so only read {} bytes",
                           connection.holder() ? "held by another client" : "read-only",
                           found.size()),
               {{"read_only", true}});
        return Exit::ok;
    }
    if (found != zeros) {
        connection.flush({0, found.size()}, placement);
        report_flush(
            connection,
            fmt::format("the region is in use, so only read and flushed {} bytes", found.size()),
            {0, 0}, placement);
        return Exit::ok;
    }
    const Uninterrupted until_it_is_cleared;
    connection.durable_write(0, greeting, placement);
    connection.read(0, found);
    if (!std::ranges::equal(found, greeting)) {
        fail(Errc::damaged,
             "what was read back is not what was written; is another client writing?");
    }
    connection.durable_write(0, zeros, placement);
    report_flush(connection, fmt::format("wrote, flushed and read back {} bytes", found.size()),
                 {0, found.size()}, placement);
    return Exit::ok;
}

Description describe_region(Connection& connection, bool holds_log) {
    const std::string global = method_name(connection, Placement::global);
    const std::string persistent = method_name(connection, Placement::persistent);
    const std::optional<std::string> holder = connection.holder();
    const std::optional<std::size_t> others = connection.other_clients();
    Description line{
        fmt::format("{} bytes{}{}; {}", connection.size(), holds_log ? ", holding a log" : "",
                    holder ? ", held by a client at " + *holder : "",
                    connection.read_only() ? "read-only"
                                           : fmt::format("global flush: {}; persistent flush: {}",
                                                         global, persistent)),
        {{"size", connection.size()},
         {"log", holds_log},
         {"global", global},
         {"persistent", persistent},
         {"read_only", connection.read_only()},
         {"holder", holder.value_or("")}}};
    if (others) {
        line.text += fmt::format("; {} other client{}", *others, others == 1 ? "" : "s");
        line.fields.push_back({"clients", std::uint64_t{*others}});
    }
    return line;
}

Exit put(const Arguments& given) {
    const auto outcome = std::make_shared<Outcome>(given.offset, given.placement);
    program::on_interrupt([outcome] { return "interrupted: " + outcome->text(); });
    const detail::Fd input = open_input(given.file);
    Connection connection(given.servers[0], given.connection);
    if (given.force && connection.holder()) {
        // A put that cannot succeed is no reason to stop the holder.
        check_put(Connection(given.servers[0], detail::for_reading(given.connection)), given,
                  input);
        ConnectOptions forcing = given.connection;
        forcing.force = true;
        connection = Connection(given.servers[0], forcing);
    }
    check_put(connection, given, input);
    if (!given.force && holds_log(connection)) {
        fail(Errc::foreign_region, "cannot put {}: the region holds a log; --force overwrites it",
             given.file);
    }
    std::uint64_t done = 0;
    try {
        done = send_input(connection, given, input, *outcome);
    } catch (const Error& problem) {
        fail(problem.code(), "{}; {}", problem.what(), outcome->text());
    }
    report_flush(connection, fmt::format("wrote {} bytes at offset {}", done, given.offset),
                 {given.offset, done}, given.placement);
    return Exit::ok;
}

Exit get(const Arguments& given) {
    const auto output = std::make_shared<OutputFile>(given.file);
    program::on_interrupt([output] { return "interrupted: " + output->abandon(); });
    Connection connection(given.servers[0], detail::for_reading(given.connection));
    const std::uint64_t total =
        given.length.value_or(connection.size() - std::min(connection.size(), given.offset));
    check_fits(connection, given, "get", total);
    const detail::Pages buffer(piece_size);
    const Registration registration = connection.register_buffer(buffer.bytes());
    try {
        output->open();
        Progress progress(given, total);
        for (std::uint64_t done = 0; done < total;) {
            const MutableBytes piece = buffer.bytes().first(std::min(piece_size, total - done));
            connection.read(given.offset + done, piece);
            output->write(piece);
            progress.show(done += piece.size());
        }
        output->finish();
    } catch (const Error& problem) {
        fail(problem.code(), "{}; {}", problem.what(), output->abandon());
    }
    if (given.file != "-") {
        report(fmt::format("read {} bytes at offset {}", total, given.offset),
               {{"offset", given.offset}, {"bytes", total}});
    }
    return Exit::ok;
}

Exit verify_file(const Arguments& given) {
    const detail::Fd input = open_input(given.file);
    const detail::Pages buffer(piece_size);
    Connection connection(given.servers[0], detail::for_reading(given.connection));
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
