// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/proof.hpp"
#include "allow_list.hpp"

#include <rflush/server.hpp>

#include <set>

namespace rflush::detail {

/// Checks a connection request against the allow list and the key. It keeps no state for a refused
/// client, so unauthorised requests cannot use up memory.
class AccessControl {
public:
    using Time = std::chrono::steady_clock::time_point;
    using IsLocal = bool (*)(const Path&);

    static constexpr std::chrono::minutes challenge_lifetime{1};

    /// `is_scratch`: the memory is anonymous RAM, which by default is open to all.
    AccessControl(const ServerOptions& options, bool is_scratch,
                  IsLocal is_local = detail::is_local);

    /// Status::ok admits the client. Any other answer is the private data of the reject.
    Welcome judge(const Hello& hello, const Path& path, Time now);

private:
    [[nodiscard]] Status judge_address(const Path& path) const;
    Status judge_proof(const Hello& hello, const Path& path, std::uint64_t now);
    [[nodiscard]] Tag nonce_for(std::uint64_t serial) const noexcept;

    AllowList allowed_;
    Key key_;
    bool is_scratch_;
    IsLocal is_local_;

    /// Nonces are derived from this secret, so the server need not store its challenges.
    Key secret_;
    /// A challenge's serial number is its time of issue in nanoseconds, plus this random number. So
    /// a challenge from an earlier run of the server looks expired.
    std::uint64_t offset_;
    std::uint64_t last_serial_ = 0;
    /// The challenges that have been answered correctly, and have not yet expired.
    std::set<std::uint64_t> answered_;
};

} // namespace rflush::detail
