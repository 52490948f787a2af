// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "source.hpp"

#include "../client/connection_impl.hpp"
#include "../client/options.hpp"

namespace rflush::detail {
namespace {

class RemoteSource final : public Source {
public:
    RemoteSource(const Endpoint& replica, const ConnectOptions& options,
                 const std::stop_token& stop)
        : connection_(replica, for_reading(options), stop), impl_(ConnectionImpl::of(connection_)) {
    }

    [[nodiscard]] std::string name() const override { return impl_.name(); }
    [[nodiscard]] std::uint64_t size() const override { return connection_.size(); }
    [[nodiscard]] std::uint64_t instance() const override {
        return impl_.dialed().welcome.instance;
    }
    void read(std::uint64_t offset, MutableBytes data) override { connection_.read(offset, data); }

private:
    Connection connection_;
    const ConnectionImpl& impl_;
};

bool starts_with_zeros(Source& source) {
    std::vector<std::byte> start(std::min(source.size(), blank_size));
    source.read(0, start);
    return is_all_zero(start);
}

} // namespace

std::unique_ptr<Source> open_source(const Endpoint& replica, const ConnectOptions& options,
                                    const std::stop_token& stop) {
    return std::make_unique<RemoteSource>(replica, options, stop);
}

// A read can overlap a writer's update, so only what reads the same twice counts as wrong.
LogHeader read_header(Source& source) {
    const std::string name = source.name();
    check_region_size(source.size(), name);
    std::optional<std::array<std::byte, header_size>> before;
    for (std::array<std::byte, header_size> bytes{};; before = bytes) {
        source.read(0, bytes);
        LogHeader header;
        std::optional<Error> problem =
            problem_of([&] { header = decode_header(bytes, source.size(), name); });
        if (!problem && header.magic == 0 && !starts_with_zeros(source)) {
            problem = not_a_log(name);
        }
        if (!problem) {
            return header;
        }
        if (bytes == before) {
            throw Error(*problem);
        }
    }
}

LogHeader read_log_header(Source& source) {
    const LogHeader header = read_header(source);
    if (header.is_blank()) {
        throw blank_region(source.name());
    }
    return header;
}

void read_ring(Source& source, std::uint64_t capacity, std::uint64_t position, MutableBytes data) {
    for (const Range range : ring_ranges(capacity, position, data.size())) {
        if (range.length != 0) {
            source.read(range.offset, data.first(range.length));
            data = data.subspan(range.length);
        }
    }
}

std::optional<CommitIndex> read_commit_index(Source& source, std::uint64_t log_id) {
    std::array<std::byte, sizeof(StoredCommitIndex)> stored{};
    source.read(commit_index_offset, stored);
    return decode_commit_index(stored, log_id);
}

// A busy writer often overlaps a read of the hints, and the price of giving up is a longer scan.
Place place_before(Source& source, const LogHeader& header, Sequence sequence) {
    std::array<std::byte, hints_end> start{};
    std::vector<Place> places;
    for (int tries = 0;
         tries < 4 && places.size() < 2 &&
         (tries == 0 || header.state.tail - header.state.head.position > 2 * RecordIndex::spacing);
         ++tries) {
        source.read(0, start);
        places = hinted_places(start, header);
    }
    const auto after = std::ranges::upper_bound(places, sequence, {}, &Place::sequence);
    return after != places.begin() ? *std::prev(after) : header.state.head;
}

} // namespace rflush::detail
