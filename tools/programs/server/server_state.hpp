// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/memory/backing.hpp>
#include <rflush/memory/health.hpp>

#include <cstdint>
#include <string>

namespace rflush::program {

/// What a server remembers from one run to the next, so that a restart cannot hide a loss.
class ServerState {
public:
    /// Keeps it in `file`, about the memory at `path`. An empty `path` stands for RAM, of
    /// which nothing is kept. With an empty `file`, it does nothing.
    ServerState(std::string file, const std::string& path);

    /// Throws if an earlier run lost data, served another path, or served more than is there now or
    /// than `size` asks for. A `size` of 0 asks for all. It also throws if an NVDIMM beneath the
    /// memory has had an unsafe shutdown since that run.
    void require_whole(std::uint64_t size);
    /// As require_whole() has found it. Nothing if no client has ever held the region.
    [[nodiscard]] const std::optional<detail::LastWriter>& last_writer() const noexcept {
        return last_writer_;
    }

    /// These return once the note is on the disk.
    void note_serving(std::uint64_t size);
    void note_loss(std::string why);
    void note_writer(const detail::LastWriter& writer);

private:
    std::optional<std::uint64_t> parse_first_line(const std::string& line);
    void require_safe_shutdowns() const;
    void write(const std::optional<detail::LastWriter>& writer) const;

    std::string file_;
    std::string path_;
    std::uint64_t size_ = 0;
    std::string loss_;
    detail::ShutdownCounts shutdowns_;
    std::optional<detail::LastWriter> last_writer_;
};

} // namespace rflush::program
