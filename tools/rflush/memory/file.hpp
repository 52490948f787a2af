// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/protocol.hpp"
#include "../common/system.hpp"

#include <rflush/error.hpp>

namespace rflush::detail {

/// Why a file can no longer be trusted with what was written to it.
struct Loss {
    Status status;
    Error error;
};

/// The length of a regular file or a block device. `name` is for errors.
std::uint64_t length_of(int fd, const std::string& name);

/// A regular file or a block device behind a Memory: its room on the disk, and whether it is still
/// whole.
class ServedFile {
public:
    /// `fd` must outlive it. Its first `size` bytes are served; `created` says that it is new.
    ServedFile(int fd, std::string name, std::uint64_t size, bool created);

    [[nodiscard]] bool was_created() const noexcept { return created_; }
    /// How many bytes were added to it, to reach the served size.
    [[nodiscard]] std::uint64_t added() const noexcept {
        return size_ - std::min(size_, first_length_);
    }

    /// Allocates from `start` to the served size.
    void allocate(std::uint64_t start) const;
    /// Removes the file if it was new, and else gives it its first length again.
    void restore() const noexcept;
    /// Makes the file and its name durable.
    void settle();
    /// For a settled file on a disk: starts from what the disk holds, and notices losses after.
    void guard();

    /// Whether it has been deleted or truncated.
    [[nodiscard]] std::optional<Loss> inspect() const;
    /// The errno value of a write-back that failed since guard(), whoever has been told; or 0.
    [[nodiscard]] int write_back_error() const noexcept;
    /// Whether a write to it needs new blocks, for which its filesystem has no room.
    [[nodiscard]] bool lacks_space() const noexcept;
    [[nodiscard]] Error no_space() const;
    /// An inotify descriptor that is readable when inspect() may have news; none if none is left.
    [[nodiscard]] Fd watch_changes() const;

private:
    void plant_canary();

    int fd_;
    std::string name_;
    std::uint64_t size_;
    std::uint64_t first_length_;
    bool created_;
    bool is_device_;
    bool is_settled_ = false;
    Fd witness_;
    MappedWord canary_;
    std::uint32_t canary_value_ = 0;
};

} // namespace rflush::detail
