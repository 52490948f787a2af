// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "file.hpp"
#include "reports.hpp"

#include <rflush/memory.hpp>

#include <rdma/rdma_cma.h>
#include <rdma/rxe_refusal.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <set>

namespace rflush::detail {

class DiskWorker;

/// The part of a client's state that all servers of the same memory may access.
struct Claimant {
    rdma_cm_id* connection = nullptr;
    /// The client was cut off or has left. Store nothing more for it, and do not use `connection`.
    std::atomic<bool> fenced = false;
    /// The client's address, for messages to other clients.
    Gid gid{};
};

/// What the next run of a server has to know of the writers.
struct LastWriter {
    std::uint64_t hold = 0;      ///< 0 if it asked for none
    std::optional<Gid> holder{}; ///< its address, while it still holds the region

    bool operator==(const LastWriter&) const = default;
};

/// The connections that may write to a memory, through any of its servers. See server/writers.hpp.
struct Writers {
    std::set<Claimant*> connected;
    /// Not 0 while the one connected writer holds the region exclusively.
    std::uint64_t hold = 0;
    /// The hold of the last writer that was admitted, or 0 if it asked for none.
    std::optional<std::uint64_t> last_hold;
    /// Until that time, the holder from an earlier run counts as connected.
    Gid reserved_for{};
    std::chrono::steady_clock::time_point reserved_until{};
    /// Whether this process has admitted any writer.
    bool have_come = false;
};

/// The part of a Memory that its servers share, from any threads.
struct Backing {
    Backing() = default;
    Backing(const Backing&) = delete;
    Backing& operator=(const Backing&) = delete;
    virtual ~Backing() = default;

    static Backing& of(const Memory& memory) noexcept;

    /// The first data loss, or null if there was none. It is never cleared.
    [[nodiscard]] const Loss* loss() const noexcept { return lost_ ? &*loss_ : nullptr; }
    void record(const Loss& loss);
    /// Looks for a loss now, and returns as loss() does.
    const Loss* look_for_loss();
    /// Looks for a loss now, and throws if there is one.
    void require_whole();
    /// Records a write-back error that another caller's sync has met, such as a native FLUSH's.
    virtual void look_for_failed_write_back() = 0;
    /// Throws unless the range can be persisted. It does not wait for the disk.
    virtual void check_persistable(Range range) const = 0;
    /// Persists checked ranges of a file with one sync. There must be at least one.
    virtual void sync_file(std::span<const Range> ranges) = 0;
    /// Call it before touching a word of the memory. It throws where that would raise SIGBUS.
    void prepare_store(void* word);
    /// For a program that could not start to serve: undoes the creation or extension of the file.
    /// The memory must not be touched afterwards.
    void restore_file() const noexcept {
        if (file) {
            file->restore();
        }
    }

    Fd descriptor;
    std::optional<ServedFile> file;
    OwnerReports reports;
    /// Becomes readable at the first loss, and stays so.
    Fd loss_event = make_event();
    /// The loss's message. Read it only once loss() has returned one.
    std::string why_lost;

    /// Makes the last writer known to the next run, or throws. A server calls it before it lets a
    /// writer in, and after a client has left, whether or not anything has changed.
    std::function<void(const LastWriter&)> keep_last_writer;

    /// Whether writing the CPU's caches back is enough to make the memory durable.
    bool caches_suffice = false;
    /// The verdict on the medium, in the codes that the driver uses.
    rxe_refusal refusal = RXE_REFUSAL_RAM;

    /// Whether touching or persisting the memory may wait for a disk.
    bool may_stall = false;

    /// Held while a request stores a word, which may wait for the disk. Taken before `fencing`.
    std::mutex turn;
    /// Guards the next three members, and is never held across a wait for the disk.
    std::mutex fencing;
    Writers writers;
    Claimant* claimant = nullptr;
    std::weak_ptr<DiskWorker> worker;

private:
    std::once_flag recording_;
    std::optional<Loss> loss_;
    std::atomic<bool> lost_ = false;
};

} // namespace rflush::detail
