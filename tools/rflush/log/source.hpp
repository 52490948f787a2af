// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "core/hints.hpp"

/// Reading a region, for those who are not its writer.
namespace rflush::detail {

class Source {
public:
    Source() = default;
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() = default;

    [[nodiscard]] virtual std::string name() const = 0;
    [[nodiscard]] virtual std::uint64_t size() const = 0;
    /// As RegionInfo::instance.
    [[nodiscard]] virtual std::uint64_t instance() const { return 0; }
    virtual void read(std::uint64_t offset, MutableBytes data) = 0;
};

class LocalSource final : public Source {
public:
    explicit LocalSource(Bytes bytes) : bytes_(bytes) {}

    [[nodiscard]] std::string name() const override { return "the local region"; }
    [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }
    void read(std::uint64_t offset, MutableBytes data) override {
        std::ranges::copy(bytes_.subspan(offset, data.size()), data.begin());
    }

private:
    Bytes bytes_;
};

/// A connection that only reads. A stop ends any wait, and the connection with it.
std::unique_ptr<Source> open_source(const Endpoint& replica, const ConnectOptions& options,
                                    const std::stop_token& stop);

/// Reads the header of a log or of a blank region, and throws on anything else.
LogHeader read_header(Source& source);
/// The same, but throws on a blank region too.
LogHeader read_log_header(Source& source);

void read_ring(Source& source, std::uint64_t capacity, std::uint64_t position, MutableBytes data);

/// Nothing if there is none, or it is being written.
std::optional<CommitIndex> read_commit_index(Source& source, std::uint64_t log_id);
/// The newest place that the hints know at or before the record `sequence`, or else the head.
Place place_before(Source& source, const LogHeader& header, Sequence sequence);

} // namespace rflush::detail
