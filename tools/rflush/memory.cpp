// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bytes.hpp"
#include "device.hpp"
#include "fail.hpp"
#include "pmem.hpp"
#include "system.hpp"

#include <rflush/memory.hpp>
#include <rflush/verbs.hpp>

#include <fcntl.h>
#include <libpmem2.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>

namespace rflush {

using detail::fail;

template <class T, int (*Delete)(T**)>
void delete_pmem2(T* object) noexcept {
    Delete(&object);
}

template <class T, int (*Delete)(T**)>
using Pmem2 = verbs::Owner<T, delete_pmem2<T, Delete>>;

struct Memory::Impl {
    Kind kind = Kind::ram;
    std::string name = "RAM";
    std::string why_not_persistent = detail::why_not_durable(detail::Medium::volatile_ram);
    detail::Fd file;
    std::mutex file_position;
    detail::Pages pages;
    Pmem2<pmem2_map, pmem2_map_delete> dax;
    MutableBytes bytes;

    void check(int result, const char* action) const {
        if (result != 0) {
            const int number = result > 0 ? result : errno;
            throw_errno(number, fmt::format("{} {}", action, name));
        }
    }

    void check_pmem2(int result) const {
        if (result != 0) {
            fail(detail::invalid_argument(), "cannot map {}: {}; give a device-DAX node or a file",
                 name, pmem2_errormsg());
        }
    }

    void map_dax(dev_t device, std::uint64_t size) {
        pmem2_source* source = nullptr;
        check_pmem2(pmem2_source_from_fd(&source, file.get()));
        const Pmem2<pmem2_source, pmem2_source_delete> source_owner(source);
        pmem2_config* config = nullptr;
        check_pmem2(pmem2_config_new(&config));
        const Pmem2<pmem2_config, pmem2_config_delete> config_owner(config);
        check_pmem2(
            pmem2_config_set_required_store_granularity(config, PMEM2_GRANULARITY_CACHE_LINE));
        pmem2_map* map = nullptr;
        check_pmem2(pmem2_map_new(&map, config, source));
        dax.reset(map);
        bytes = {static_cast<std::byte*>(pmem2_map_get_address(map)), pmem2_map_get_size(map)};
        if (size > bytes.size()) {
            fail(Errc::out_of_range, "cannot map {} bytes of {}: it has {}; ask for fewer", size,
                 name, bytes.size());
        }
        bytes = size != 0 ? bytes.first(size) : bytes;
        kind = Kind::dax;
        why_not_persistent = detail::why_not_durable(detail::medium_of(device));
    }

    // A file's own pages cannot be pinned: Linux refuses that or, before 6.5, does not notice what
    // a device writes to them. So without on-demand paging, clients get a copy.
    void map_file(const struct stat& status, std::uint64_t size) {
        const auto present = static_cast<std::uint64_t>(status.st_size);
        size = size != 0 ? size : present;
        if (size == 0) {
            fail(Errc::out_of_range, "cannot map {}: it is empty; give a size", name);
        }
        struct statfs system{};
        check(fstatfs(file.get(), &system), "examine");
        if (system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC &&
            system.f_type != HUGETLBFS_MAGIC) {
            kind = detail::all_devices_page_on_demand() ? Kind::file : Kind::file_copy;
            // A filesystem asks virtio-pmem's host to flush, as it would ask a disk.
            const auto medium = detail::medium_of_disk(status.st_dev);
            why_not_persistent =
                medium && medium != detail::Medium::virtio ? detail::why_not_durable(*medium) : "";
        }
        pages = detail::Pages(size, kind == Kind::file_copy ? -1 : file.get());
        bytes = pages.bytes();
        if (size > present) {
            check(posix_fallocate(file.get(), status.st_size, static_cast<off_t>(size - present)),
                  "extend");
        }
        if (kind == Kind::file_copy) {
            detail::read_fully(file.get(), bytes.first(std::min(size, present)), name);
        }
        if (kind != Kind::ram) {
            sync_name();
        }
    }

    /// The file's length and its directory entry must outlast a power cut as well.
    void sync_name() const {
        check(fsync(file.get()), "sync");
        std::error_code problem;
        const std::string parent = std::filesystem::canonical(name, problem).parent_path();
        check(problem.value(), "find the directory of");
        const detail::Fd directory(open(parent.c_str(), O_RDONLY | O_CLOEXEC), "open", parent);
        check(fsync(directory.get()), "sync the directory of");
    }
};

Memory::Memory(std::unique_ptr<Impl> impl) noexcept : impl_(std::move(impl)) {}
Memory::Memory(Memory&&) noexcept = default;
Memory& Memory::operator=(Memory&&) noexcept = default;
Memory::~Memory() = default;

Memory Memory::ram(std::uint64_t size) {
    auto impl = std::make_unique<Impl>();
    impl->pages = detail::Pages(size);
    impl->bytes = impl->pages.bytes();
    return Memory(std::move(impl));
}

Memory Memory::map(const std::string& path, std::uint64_t size, Use use) {
    auto impl = std::make_unique<Impl>();
    impl->name = path;
    // A mistyped /dev/dax0.0 must not turn into a file in RAM.
    const bool is_dax = path.starts_with("/dev/dax");
    const bool create = size != 0 && !is_dax && use == Use::serve;
    const int fd =
        open(path.c_str(), O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), S_IRUSR | S_IWUSR);
    if (fd < 0 && errno == ENOENT && !create) {
        fail(std::make_error_code(std::errc::no_such_file_or_directory),
             "cannot open {}: it does not exist; {}", path,
             is_dax ? "rflush-doctor lists the DAX devices" : "give a size to create it");
    }
    impl->file = detail::Fd(fd, "open", path);
    // Two servers could not cut off each other's writers, nor see each other's copy of a file.
    if (use == Use::serve && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        fail(std::make_error_code(std::errc::device_or_resource_busy),
             "cannot map {}: another server has it; stop that one first", path);
    }
    struct stat status{};
    impl->check(fstat(fd, &status), "examine");
    if (S_ISREG(status.st_mode)) {
        impl->map_file(status,
                       create ? size : std::min(size, static_cast<std::uint64_t>(status.st_size)));
    } else {
        impl->map_dax(status.st_rdev, size);
    }
    return Memory(std::move(impl));
}

MutableBytes Memory::bytes() const noexcept {
    return impl_->bytes;
}

Memory::Kind Memory::kind() const noexcept {
    return impl_->kind;
}

const std::string& Memory::name() const noexcept {
    return impl_->name;
}

const std::string& Memory::why_not_persistent() const noexcept {
    return impl_->why_not_persistent;
}

std::string_view to_string(Memory::Kind kind) noexcept {
    if (kind == Memory::Kind::file) {
        return "on demand";
    }
    return kind == Memory::Kind::file_copy ? "pinned copy" : "pinned";
}

void Memory::persist(Range range) const {
    if (!why_not_persistent().empty()) {
        fail(Errc::not_persistent, "cannot persist {}: {}", name(), why_not_persistent());
    }
    if (!detail::fits(range, bytes().size())) {
        fail(Errc::out_of_range, "cannot persist {} bytes at offset {}: {} has {}", range.length,
             range.offset, name(), bytes().size());
    }
    const Bytes part = bytes().subspan(range.offset, range.length);
    if (impl_->dax) {
        pmem2_get_persist_fn(impl_->dax.get())(part.data(), part.size());
        return;
    }
    if (kind() == Kind::file) {
        const std::uint64_t slack = range.offset % static_cast<std::uint64_t>(getpagesize());
        impl_->check(msync(bytes().data() + range.offset - slack, range.length + slack, MS_SYNC),
                     "sync");
        return;
    }
    const std::scoped_lock lock(impl_->file_position);
    const int fd = impl_->file.get();
    impl_->check(lseek(fd, static_cast<off_t>(range.offset), SEEK_SET) < 0 ? -1 : 0, "seek in");
    detail::write_fully(fd, part, name());
    impl_->check(fdatasync(fd), "sync");
}

} // namespace rflush
