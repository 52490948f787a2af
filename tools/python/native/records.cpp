// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "records.hpp"

namespace rflush::python {
namespace {

class Batch {
public:
    /// False once there is enough.
    bool add(const Record& record) {
        constexpr std::size_t most_records = 4096;
        constexpr std::size_t most_bytes = std::size_t{1} << 20;
        entries_.push_back({record.sequence, record.epoch, data_.size(), record.data.size()});
        data_.insert(data_.end(), record.data.begin(), record.data.end());
        return entries_.size() < most_records && data_.size() < most_bytes;
    }

    [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

    [[nodiscard]] nb::list records() const {
        const nb::object record = from_values("Record");
        nb::list list;
        for (const Entry& entry : entries_) {
            list.append(record(entry.sequence, entry.epoch,
                               make_bytes(data_.data() + entry.offset, entry.length)));
        }
        return list;
    }

private:
    struct Entry {
        Sequence sequence;
        std::uint64_t epoch;
        std::size_t offset;
        std::size_t length;
    };

    std::vector<Entry> entries_;
    std::vector<std::byte> data_;
};

} // namespace

Views::Views(const Buffers& records) {
    for (const nb::handle record : records) {
        bytes_.emplace_back(views_.emplace_back(record).bytes());
    }
}

Records iterate(Sequence from, std::function<void(Sequence, const RecordVisitor&)> read) {
    const auto fetch = [read = std::move(read)](Sequence start) {
        Batch batch;
        bool at_end = true;
        try {
            read(start, [&](const Record& record) { return at_end = batch.add(record); });
        } catch (const Error&) {
            if (batch.empty()) {
                throw;
            }
            at_end = false; // The good records come first, and the next batch fails again.
        }
        return nb::make_tuple(batch.records(), at_end);
    };
    return nb::borrow<Records>(from_values("in_batches")(nb::cpp_function(fetch), from));
}

} // namespace rflush::python
