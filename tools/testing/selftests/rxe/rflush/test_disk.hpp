// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An ext4 filesystem on a disk that can be made to fail.
#pragma once

#include "served.hpp"

namespace selftest {

class TestDisk {
public:
    TestDisk();
    TestDisk(const TestDisk&) = delete;
    ~TestDisk();

    [[nodiscard]] std::string file() const { return folder_ + "/file"; }
    /// Fails every access to the first blocks of file(), and only to those.
    void fail();
    void heal() { load(linear(0, sectors)); }

private:
    static constexpr std::uint64_t sectors = 16384;

    [[nodiscard]] std::string linear(std::uint64_t start, std::uint64_t end) const;
    void load(const std::string& table);

    ScratchFile image_;
    std::string name_;
    std::string folder_;
    std::string loop_;
};

} // namespace selftest
