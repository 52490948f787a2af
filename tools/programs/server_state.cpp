// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "server_state.hpp"

#include "number.hpp"

#include <rflush/common/fail.hpp>
#include <rflush/common/system.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

// The file has three lines: the size that was served, the loss or nothing, and the path.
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

void ServerState::require_whole(std::uint64_t size) const {
    if (file_.empty() || (access(file_.c_str(), F_OK) != 0 && errno == ENOENT)) {
        return;
    }
    std::ifstream lines(file_);
    std::string last_size;
    std::string loss;
    std::string path;
    std::getline(std::getline(std::getline(lines, last_size), loss), path, '\0');
    const auto served = parse_count(last_size);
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
}

void ServerState::note_serving(std::uint64_t size) {
    size_ = size;
    write("");
}

void ServerState::note_loss(std::string why) const {
    std::ranges::replace(why, '\n', ' ');
    write(why);
}

void ServerState::write(const std::string& loss) const {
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
    detail::write_fully(output.get(), as_bytes(fmt::format("{}\n{}\n{}\n", size_, loss, path_)),
                        fresh);
    check(fsync(output.get()));
    check(rename(fresh.c_str(), file_.c_str()));
    check(fsync(directory.get()));
}

} // namespace rflush::program
