// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "format.hpp"

namespace rflush::detail {

/// The writer's hold on one region. Every change goes to space that the commit word does not
/// vouch for, and takes effect when that word is stored.
class Replica {
public:
    /// Reads the header, and changes nothing.
    explicit Replica(std::unique_ptr<Store> store)
        : store_(std::move(store)), header_(read_header(*store_)) {}

    [[nodiscard]] Store& store() const noexcept { return *store_; }
    [[nodiscard]] const LogHeader& header() const noexcept { return header_; }

    /// Reads the header again.
    void refresh() { header_ = read_header(*store_); }

    /// Cuts off the last writer, and persists the epoch and the header as that writer left it.
    /// False if another writer has claimed the region since the header was read. Either way the
    /// header is then up to date.
    bool try_claim(std::uint64_t epoch);
    /// Makes a blank region, once it is claimed, the empty log `id`.
    void create(std::uint64_t id);

    /// Records that no commit word vouches for yet.
    void post_records(std::uint64_t position, Bytes records);
    /// Records at `position`, committed as the end of the log.
    void post_append(std::uint64_t position, Bytes records);
    void post_state(const State& state);

private:
    void post_identity();
    void post_slot();

    std::unique_ptr<Store> store_;
    LogHeader header_;
};

Error stale_writer(const Source& source, std::uint64_t epoch, std::uint64_t claim);

} // namespace rflush::detail
