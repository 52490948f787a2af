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

/// A regular file or a block device behind a Memory. It allocates the file's space, and detects
/// data loss.
class ServedFile {
public:
    /// `fd` must outlive this object. The file's first `size` bytes are served, and `created` says
    /// that the file is new.
    ServedFile(int fd, std::string name, std::uint64_t size, bool created);

    [[nodiscard]] bool was_created() const noexcept { return created_; }
    /// How many bytes the file has grown by, to reach the served size.
    [[nodiscard]] std::uint64_t added() const noexcept {
        return size_ - std::min(size_, first_length_);
    }

    /// Allocates from `start` to the served size.
    void allocate(std::uint64_t start) const;
    /// Removes the file if it was new. Otherwise, restores its original length.
    void restore() const noexcept;
    /// Makes the file and its name durable.
    void settle();
    /// Call it after settle(), for a file on a disk. It makes the page cache match the disk, and
    /// starts to watch for data loss.
    void guard();

    /// Reports a loss if the file has been deleted or truncated.
    [[nodiscard]] std::optional<Loss> inspect() const;
    /// The errno value of a write-back that has failed since guard(), or 0. It is reported here
    /// even if another caller has already seen it.
    [[nodiscard]] int write_back_error() const noexcept;
    /// Whether a write to it needs new blocks, for which its filesystem has no room.
    [[nodiscard]] bool lacks_space() const noexcept;
    [[nodiscard]] Error no_space() const;
    /// An inotify descriptor that becomes readable when inspect() should be called. It is empty if
    /// the inotify limit has been reached.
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
