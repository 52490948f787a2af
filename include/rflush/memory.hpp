// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/error.hpp>
#include <rflush/types.hpp>

#include <memory>

namespace rflush {

namespace detail {
struct Backing;
}

/// Memory for a Server to offer.
class Memory {
public:
    enum class Kind : std::uint8_t {
        ram,       ///< anonymous memory, or a file on tmpfs
        file_copy, ///< a copy in RAM of a file or a block device, to which persist() writes
        file,      ///< a file's or a block device's own pages, faulted in on demand
        dax,       ///< a device-DAX node
    };

    enum class Use : std::uint8_t {
        serve,   ///< fail if another process serves the path, and keep others from it
        inspect, ///< only to look, perhaps beside a server: nothing is created or extended
    };

    /// Zeroed RAM.
    static Memory ram(std::uint64_t size);

    /// The first `size` bytes of a device-DAX node, a block device or a file; with 0, all of it. A
    /// file that is missing or shorter than `size` is created or extended. It is never shortened,
    /// and after a failure it is as it was. A block device that is mounted or in use is refused.
    /// The kind is `file` if every RDMA device here can page on demand, and else `file_copy`.
    static Memory map(const std::string& path, std::uint64_t size = 0, Use use = Use::serve);

    Memory(Memory&&) noexcept;
    Memory& operator=(Memory&&) noexcept;
    ~Memory();

    [[nodiscard]] MutableBytes bytes() const noexcept;
    [[nodiscard]] Kind kind() const noexcept;
    /// The path, or "RAM".
    [[nodiscard]] const std::string& name() const noexcept;

    /// Why persist() would fail, and what to do about it. Empty when it works.
    [[nodiscard]] const std::string& why_not_persistent() const noexcept;

    /// Returns once the range would survive a power cut. Once a write-back has failed, or the file
    /// has been deleted or truncated, every call fails. Any thread may call it.
    void persist(Range range) const;

private:
    friend struct detail::Backing;
    struct Impl;
    explicit Memory(std::unique_ptr<Impl> impl) noexcept;
    std::unique_ptr<Impl> impl_;
};

/// How a server registers it: "pinned", "pinned copy" or "on demand".
std::string_view to_string(Memory::Kind kind) noexcept;

} // namespace rflush
