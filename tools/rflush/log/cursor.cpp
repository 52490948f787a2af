// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "cursor.hpp"

namespace rflush::detail {

void Cursor::damaged() const {
    throw damaged_record(source_.name(), place_.sequence);
}

// The window doubles, so that one record costs a short read and a scan costs few.
Bytes Cursor::fetch(std::uint64_t length) {
    constexpr std::uint64_t least = 4096;
    constexpr std::uint64_t most = std::uint64_t{256} << 10;
    const std::uint64_t left = tail_ - place_.position;
    if (length > left) {
        damaged();
    }
    if (length > ahead_.size()) {
        const std::uint64_t wanted = std::clamp<std::uint64_t>(2 * window_.size(), least, most);
        window_.resize(std::min(left, std::max(length, wanted)));
        read_ring(source_, capacity_, place_.position, window_);
        ++reads_;
        ahead_ = window_;
    }
    return ahead_.first(length);
}

Record Cursor::next() {
    const auto header = load<RecordHeader>(fetch(sizeof(RecordHeader)));
    if (header.sequence != place_.sequence || header.length > record_limit) {
        damaged();
    }
    // This may read the record's header anew, and a writer may have been there in between.
    const Bytes bytes = fetch(record_size(header.length));
    if (!is_intact(bytes) || std::memcmp(bytes.data(), &header, sizeof(header)) != 0) {
        damaged();
    }
    last_header_ = header;
    ahead_ = ahead_.subspan(bytes.size());
    place_ = {place_.position + bytes.size(), place_.sequence + 1};
    return {header.sequence, header.epoch, bytes.subspan(sizeof(header), header.length)};
}

} // namespace rflush::detail
