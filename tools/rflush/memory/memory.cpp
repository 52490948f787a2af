// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "../common/device.hpp"
#include "../common/fail.hpp"
#include "../common/system.hpp"
#include "backing.hpp"
#include "copy.hpp"
#include "disk.hpp"
#include "disk_watch.hpp"
#include "health.hpp"
#include "open.hpp"
#include "pmem.hpp"
#include "refusal.hpp"
#include "rewrite.hpp"

#include <rflush/memory.hpp>
#include <rflush/verbs.hpp>

#include <libpmem2.h>
#include <linux/fs.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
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

struct Memory::Impl final : detail::Backing {
    Kind kind = Kind::ram;
    std::string name = "RAM";
    std::string why_not_persistent = detail::why_not_durable(detail::Medium::volatile_ram);
    /// Held from a sync until its failure is recorded: the kernel tells only one caller.
    std::mutex syncing;
    std::optional<detail::DiskWatch> disks;
    detail::Pages pages;
    Pmem2<pmem2_map, pmem2_map_delete> dax;
    std::optional<detail::BadBlocks> bad_blocks;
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
        check_pmem2(pmem2_source_from_fd(&source, descriptor.get()));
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
        const detail::Medium medium = detail::medium_of(device);
        why_not_persistent = detail::why_not_durable(medium);
        refusal = detail::refusal_of(medium);
        if (bad_blocks.emplace(device, bytes.size()).found() && refusal == RXE_REFUSAL_NONE) {
            refusal = RXE_REFUSAL_BAD_BLOCKS;
            why_not_persistent = detail::explain(refusal);
        }
        caches_suffice = why_not_persistent.empty();
    }

    void require_no_bad_blocks() {
        if (bad_blocks->found()) {
            record({detail::Status::write_back_failed,
                    detail::error(std::make_error_code(std::errc::io_error),
                                  "a block of {} has gone bad, so data there may be lost; 'ndctl "
                                  "list -M' shows where",
                                  name)});
            require_whole();
        }
    }

    void check_block_device(std::uint64_t present, std::uint64_t size) const {
        if (present == 0) {
            fail(Errc::out_of_range, "cannot map {}: the device is empty; lsblk lists the disks",
                 name);
        }
        if (size > present) {
            fail(Errc::out_of_range, "cannot map {} bytes of {}: it has {}; ask for fewer", size,
                 name, present);
        }
        if (int locked = 0; ioctl(descriptor.get(), BLKROGET, &locked) == 0 && locked != 0) {
            fail(std::make_error_code(std::errc::read_only_file_system),
                 "cannot map {}: the device is read-only; see 'blockdev --setrw'", name);
        }
    }

    // A file's own pages cannot be pinned: Linux refuses that or, before 6.5, does not notice what
    // a device writes to them. So without on-demand paging, clients get a copy.
    void map_file(std::uint64_t present, std::uint64_t size, Use use) {
        const int fd = descriptor.get();
        if (!detail::is_ram_file(fd)) {
            kind = detail::all_devices_page_on_demand() ? Kind::file : Kind::file_copy;
            const detail::Disk disk = detail::judge_disk(fd);
            why_not_persistent = disk.why_not_durable;
            refusal = disk.refusal;
            may_stall = true;
            disks.emplace(fd, disk.caches);
        }
        pages = detail::Pages(size, kind == Kind::file_copy ? -1 : fd);
        bytes = pages.bytes();
        caches_suffice = pages.synchronous() && why_not_persistent.empty();
        if (use == Use::serve) {
            // Pinning fills a RAM file's holes anyway, and would not say why it could not.
            file->allocate(kind == Kind::ram ? 0 : present);
            detail::write_unwritten_extents(fd, present, size, name);
        }
        if (kind != Kind::ram && (use == Use::serve || !detail::is_block_device(fd))) {
            file->settle();
        }
        if (kind != Kind::ram && use == Use::serve) {
            file->guard();
        }
        if (kind == Kind::file_copy) {
            detail::read_fully(fd, bytes.first(std::min(size, present)), name);
        }
    }

    /// One call covers all the ranges and what lies between them, since each call would flush the
    /// disk's cache. Returns an errno value, or 0.
    [[nodiscard]] int sync_mapping(std::span<const Range> ranges) const {
        std::uint64_t start = bytes.size();
        std::uint64_t end = 0;
        for (const Range range : ranges) {
            start = std::min(start, range.offset);
            end = std::max(end, range.offset + range.length);
        }
        start -= start % static_cast<std::uint64_t>(getpagesize());
        return msync(bytes.data() + start, end - start, MS_SYNC) != 0 ? errno : 0;
    }

    /// As sync_mapping(), for a copy in RAM. Only the given ranges are written to the file.
    [[nodiscard]] int sync_copy(std::span<const Range> ranges) {
        require_whole(); // the write would hide a truncation
        const int fd = descriptor.get();
        for (const Range range : ranges) {
            detail::write_from_copy(fd, bytes, range, name);
        }
        return fdatasync(fd) != 0 ? errno : 0;
    }

    /// Takes an errno value, or 0 if no write-back failed.
    void record_write_back(int number) {
        if (number != 0) {
            const std::error_code code(number, std::generic_category());
            record({detail::Status::write_back_failed,
                    detail::error(code,
                                  "a write-back of {} failed ({}), so any write that was not yet "
                                  "flushed may be lost; check its disk, and restart the server",
                                  name, code.message())});
        }
    }

    /// Takes the errno value of the sync that has just ended, or 0.
    void record_failures(int sync_error) {
        const int write_error = file->write_back_error();
        // A full disk or a failed write concerns only this file. Any other error may be a failed
        // cache flush, which concerns every file on the disk.
        if (write_error == 0 && sync_error != 0 && sync_error != ENOSPC && sync_error != EDQUOT &&
            sync_error != ENOMEM) {
            disks->report_failure();
        }
        record_write_back(sync_error != 0 ? sync_error : write_error);
        if (const std::string* disk = disks->failed_disk()) {
            record(
                {detail::Status::write_back_failed,
                 detail::error(std::make_error_code(std::errc::io_error),
                               "{}, the disk beneath {}, failed to flush its cache, so any write "
                               "that was not yet flushed may be lost; check the disk, and "
                               "restart the server",
                               *disk, name)});
        }
    }

    void sync_file(std::span<const Range> ranges) override {
        const std::scoped_lock lock(syncing);
        record_failures(kind == Kind::file ? sync_mapping(ranges) : sync_copy(ranges));
        require_whole();
        if (disks->lacks_barriers()) {
            fail(Errc::not_persistent, "cannot persist {}: {}", name,
                 detail::explain(RXE_REFUSAL_NO_BARRIER));
        }
        for (const Range range : ranges) {
            reports.persisted(bytes.subspan(range.offset, range.length));
        }
    }

    void look_for_failed_write_back() override {
        const std::scoped_lock lock(syncing);
        if (disks) {
            record_failures(0);
        }
    }

    void check_persistable(Range range) const override {
        if (const detail::Loss* found = loss()) {
            throw Error(found->error);
        }
        if (!why_not_persistent.empty()) {
            fail(Errc::not_persistent, "cannot persist {}: {}", name, why_not_persistent);
        }
        if (!detail::fits(range, bytes.size())) {
            fail(Errc::out_of_range, "cannot persist {} bytes at offset {}: {} has {}",
                 range.length, range.offset, name, bytes.size());
        }
    }
};

namespace detail {

Backing& Backing::of(const Memory& memory) noexcept {
    return *memory.impl_;
}

void Backing::record(const Loss& loss) {
    std::call_once(recording_, [&] {
        loss_ = loss;
        why_lost = loss.error.what();
        lost_ = true;
        eventfd_write(loss_event.get(), 1);
    });
}

const Loss* Backing::look_for_loss() {
    if (file && !lost_) {
        if (const auto found = file->inspect()) {
            record(*found);
        }
    }
    return loss();
}

void Backing::require_whole() {
    if (const Loss* found = look_for_loss()) {
        throw Error(found->error);
    }
}

void Backing::prepare_store(void* word) {
    require_whole();
    if (!file || make_writable(word)) {
        return;
    }
    require_whole();
    if (file->lacks_space()) {
        throw file->no_space();
    }
    fail(std::make_error_code(std::errc::io_error),
         "cannot store to the served file: the kernel cannot provide its page; check its disk, "
         "its free space and its quota");
}

} // namespace detail

namespace {

bool is_device_dax(const struct stat& status) {
    std::error_code absent;
    const std::string link =
        fmt::format("/sys/dev/char/{}:{}/subsystem", major(status.st_rdev), minor(status.st_rdev));
    return S_ISCHR(status.st_mode) &&
           std::filesystem::read_symlink(link, absent).filename() == "dax";
}

} // namespace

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
    const bool create = size != 0 && use == Use::serve;
    detail::Opened opened = detail::open_to_map(path, use, create);
    impl->descriptor = std::move(opened.descriptor);
    const int fd = impl->descriptor.get();
    struct stat status{};
    impl->check(fstat(fd, &status), "examine");
    if (is_device_dax(status)) {
        impl->map_dax(status.st_rdev, size);
        return Memory(std::move(impl));
    }
    if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
        fail(detail::invalid_argument(),
             "cannot map {}: it is neither a regular file nor a device-DAX node nor a block "
             "device; give one of those",
             path);
    }
    const std::uint64_t present = detail::length_of(fd, path);
    if (S_ISBLK(status.st_mode)) {
        impl->check_block_device(present, size);
    }
    if (!create && (size == 0 || size > present)) {
        size = present;
    }
    if (size == 0) {
        fail(Errc::out_of_range, "cannot map {}: it is empty; give a size", path);
    }
    impl->file.emplace(fd, path, size, opened.created);
    try {
        impl->map_file(present, size, use);
    } catch (...) {
        impl->file->restore();
        throw;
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
    return impl_->loss() != nullptr ? impl_->why_lost : impl_->why_not_persistent;
}

std::string_view to_string(Memory::Kind kind) noexcept {
    if (kind == Memory::Kind::file) {
        return "on demand";
    }
    return kind == Memory::Kind::file_copy ? "pinned copy" : "pinned";
}

void Memory::persist(Range range) const {
    impl_->check_persistable(range);
    if (impl_->dax) {
        pmem2_get_persist_fn(impl_->dax.get())(bytes().data() + range.offset, range.length);
        impl_->require_no_bad_blocks();
        impl_->reports.persisted(bytes().subspan(range.offset, range.length));
    } else {
        impl_->sync_file({&range, 1});
    }
}

} // namespace rflush
