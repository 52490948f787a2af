// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the simulator holds the log to. It looks only at the regions and at what writers have said.
#pragma once

#include "../model.hpp"

#include <set>

namespace simulator {

using namespace rflush;

struct Violation : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Each record that any writer has been given has a number of its own.
using RecordId = std::size_t;
using History = std::map<Sequence, RecordId>;

struct Contents {
    detail::Snapshot snapshot;
    History records;
    std::vector<Sequence> damaged{};
};

class Checker {
public:
    RecordId offer(detail::Place place, Bytes encoded);
    /// A flipped bit does not hide which record a region holds. Throws if it holds an unknown one.
    [[nodiscard]] Contents read(const model::Image& image) const;

    /// A writer has gone on from this history, and `seen` are the regions that it had looked at.
    /// The first `known` acknowledgements came before it started.
    void check_takeover(const History& history, Sequence first, const std::set<std::string>& seen,
                        std::size_t known);
    /// A writer has acknowledged the record, and counts on these regions for it.
    void acknowledge(Sequence sequence, RecordId record, const std::set<std::string>& regions);
    void allow_trim(RecordId record) { trimmed_.insert(record); }
    /// Throws if the region has lost a record that was acknowledged on it.
    void check_region(const std::string& name, const model::Image& durable);
    [[nodiscard]] bool has_acknowledged_records(const std::string& name) const {
        return promises_.contains(name) && !promises_.at(name).empty();
    }
    [[nodiscard]] bool is_acknowledged(RecordId record) const {
        return std::ranges::count(order_, record) != 0;
    }
    /// The operator has put other contents there.
    void forget(const std::string& name) { promises_.erase(name); }

    [[nodiscard]] std::size_t acknowledgements() const noexcept { return order_.size(); }
    /// Whether a writer has lost records because all that it could reach had been rolled back.
    [[nodiscard]] bool has_forked() const noexcept { return has_forked_; }

    bool allows_old_etcd = false;
    /// Against an old copy of a replica, only what a commit index covers can be defended.
    bool allows_old_copies = false;

private:
    struct Offered {
        detail::Place place;
        model::Image bytes;
    };

    struct Promise {
        bool is_defensible = false;
        std::size_t since = 0; ///< the count of acknowledgements when it became so
    };

    void excuse_fork(const std::string& what);

    std::vector<Offered> offered_;
    std::multimap<std::uint64_t, RecordId> by_position_;
    History acknowledged_;
    std::vector<RecordId> order_;
    std::set<RecordId> trimmed_;
    std::map<std::string, std::map<RecordId, Promise>> promises_;
    bool has_forked_ = false;
};

} // namespace simulator
