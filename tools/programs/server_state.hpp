// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <string>

namespace rflush::program {

/// What a server remembers from one run to the next, so that a restart cannot hide a loss.
class ServerState {
public:
    /// Keeps it in `file`, about the memory at `path`. If either is empty, it does nothing.
    ServerState(std::string file, const std::string& path);

    /// Throws if an earlier run lost data, or served more than is there now.
    void require_whole() const;
    /// These return once the note is on the disk.
    void note_serving(std::uint64_t size);
    void note_loss(std::string why) const;

private:
    void write(const std::string& loss) const;

    std::string file_;
    std::string path_;
    std::uint64_t size_ = 0;
};

} // namespace rflush::program
