// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/system.hpp"

namespace rflush::detail {

/// Tells rflush-powercut what this process stores and persists by itself. While no device is
/// watched, or with another driver, a call does nothing. Any thread may call it.
class OwnerReports {
public:
    OwnerReports();

    [[nodiscard]] bool is_watched() const noexcept;

    /// Call it just before the store. During a simulated cut, these wait until it is over.
    void will_store(const std::uint64_t& word, std::uint64_t value) const noexcept;
    void persisted(Bytes range) const noexcept;

private:
    void send(std::uint64_t what, Bytes range, std::uint64_t value) const noexcept;

    Fd file_;
    MappedWord watched_;
};

} // namespace rflush::detail
