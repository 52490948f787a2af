// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "server_state.hpp"

#include <programs/common/number.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/common/system.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

// The file has three lines: the size that was served, the loss or nothing, and the path.
// After the size, each NVDIMM that counts its unsafe shutdowns has a word: IDENTIFIER=COUNT.
// Once a client has held the region, hold=NUMBER follows, with 0 if the last writer asked for no
// hold, and at=ADDRESS for as long as that writer holds the region.
namespace rflush::program {

using detail::fail;

namespace {

/// std::filesystem::equivalent() refuses to compare devices.
bool is_same_file(const std::string& one, const std::string& other) {
    struct stat first{};
    struct stat second{};
    return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

} // namespace

/// Returns the size, and takes in the other words. Nothing if the line is malformed.
std::optional<std::uint64_t> ServerState::parse_first_line(const std::string& line) {
    std::istringstream words(line);
    std::string size;
    words >> size;
    for (std::string word; words >> word;) {
        const std::size_t sign = word.find('=');
        const std::string name = word.substr(0, sign);
        const std::string value = word.substr(sign + 1);
        const auto number = parse_count(value);
        if (const auto address = detail::parse_gid(value);
            name == "at" && address && last_writer_) {
            last_writer_->holder = address;
        } else if (sign == std::string::npos || !number) {
            return std::nullopt;
        } else if (name == "hold") {
            last_writer_ = {*number};
        } else {
            shutdowns_[name] = *number;
        }
    }
    return parse_count(size);
}

ServerState::ServerState(std::string file, const std::string& path) : file_(std::move(file)) {
    if (!file_.empty() && !path.empty()) {
        path_ = std::filesystem::absolute(path).lexically_normal();
        std::error_code problem;
        const auto state =
            std::filesystem::weakly_canonical(std::filesystem::absolute(file_), problem);
        if (!problem && state == std::filesystem::weakly_canonical(path_, problem)) {
            fail(detail::invalid_argument(),
                 "cannot keep the state in {}: it is the memory; give --state another name", file_);
        }
    }
}

void ServerState::require_whole(std::uint64_t size) {
    if (file_.empty() || (access(file_.c_str(), F_OK) != 0 && errno == ENOENT)) {
        return;
    }
    std::ifstream lines(file_);
    std::string first;
    std::string loss;
    std::string path;
    std::getline(std::getline(std::getline(lines, first), loss), path, '\0');
    const auto served = parse_first_line(first);
    if (!lines || !served || !path.ends_with('\n')) {
        fail(detail::invalid_argument(),
             "cannot use {}: it is unreadable, or not a server's state; give --state another name",
             file_);
    }
    path.pop_back();
    if (path != path_ && !is_same_file(path, path_)) {
        fail(detail::invalid_argument(),
             "cannot serve {}: the last run served '{}'; correct the memory setting, or if the "
             "change is meant, remove {}",
             path_.empty() ? "RAM" : "'" + path_ + "'", path, file_);
    }
    if (!loss.empty()) {
        fail(Errc::damaged,
             "cannot serve {} again: an earlier run lost data ({}); to serve what is there now, "
             "remove {}",
             path_, loss, file_);
    }
    if (size != 0 && size < *served) {
        fail(detail::invalid_argument(),
             "cannot serve only {} bytes of {}: the last run served {}; correct the size setting, "
             "or if the change is meant, remove {}",
             size, path_, *served, file_);
    }
    struct stat status{};
    if (stat(path_.c_str(), &status) != 0) {
        if (errno == ENOENT) { // not Errc::damaged: its disk may only be late
            fail(std::make_error_code(std::errc::no_such_file_or_directory),
                 "cannot serve {} again: it is gone; mount or restore it, or to start blank, "
                 "remove {}",
                 path_, file_);
        }
    } else if (S_ISREG(status.st_mode) && std::cmp_less(status.st_size, *served)) {
        fail(Errc::damaged,
             "cannot serve {} again: it has {} of the {} bytes that were served; restore it, or to "
             "serve what is there now, remove {}",
             path_, status.st_size, *served, file_);
    }
    require_safe_shutdowns();
}

void ServerState::require_safe_shutdowns() const {
    for (const auto& [dimm, count] : detail::unsafe_shutdowns(path_)) {
        if (const auto last = shutdowns_.find(dimm);
            last != shutdowns_.end() && last->second != count) {
            fail(Errc::damaged,
                 "cannot serve {} again: the unsafe-shutdown count of its NVDIMM {} has gone from "
                 "{} to {}, so flushed data may be lost; restore it, or to serve what is there "
                 "now, remove {}",
                 path_, dimm, last->second, count, file_);
        }
    }
}

void ServerState::note_serving(std::uint64_t size) {
    size_ = size;
    // A count that cannot be read at this boot is kept, for a later one to compare.
    if (!file_.empty()) {
        shutdowns_.merge(detail::unsafe_shutdowns(path_));
    }
    write(last_writer_);
}

void ServerState::note_loss(std::string why) {
    loss_ = std::move(why);
    std::ranges::replace(loss_, '\n', ' ');
    write(last_writer_);
}

// Where no client ever holds the region, as with a log, this never waits for the disk.
void ServerState::note_writer(const detail::LastWriter& writer) {
    if (writer != last_writer_.value_or(detail::LastWriter{})) {
        write(writer);
        last_writer_ = writer;
    }
}

void ServerState::write(const std::optional<detail::LastWriter>& writer) const {
    if (file_.empty() || path_.empty()) {
        return;
    }
    const auto check = [&](int result) {
        if (const int number = errno; result != 0) {
            throw_errno(number, "write " + file_);
        }
    };
    const std::string fresh = file_ + ".new";
    const std::string parent = std::filesystem::absolute(file_).parent_path();
    const detail::Fd directory(open(parent.c_str(), O_RDONLY | O_CLOEXEC), "open", parent);
    const detail::Fd output(
        open(fresh.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE),
        "create", fresh);
    std::string first = std::to_string(size_);
    for (const auto& [dimm, count] : shutdowns_) {
        first += fmt::format(" {}={}", dimm, count);
    }
    if (writer) {
        first += fmt::format(" hold={}", writer->hold);
        first += writer->holder ? " at=" + detail::text_of(*writer->holder) : "";
    }
    detail::write_fully(output.get(), as_bytes(fmt::format("{}\n{}\n{}\n", first, loss_, path_)),
                        fresh);
    check(fsync(output.get()));
    check(rename(fresh.c_str(), file_.c_str()));
    check(fsync(directory.get()));
}

} // namespace rflush::program
