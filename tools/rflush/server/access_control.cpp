// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "access_control.hpp"

namespace rflush::detail {

// The shift keeps serial numbers from wrapping around.
AccessControl::AccessControl(const ServerOptions& options, bool is_scratch, IsLocal is_local)
    : allowed_(options.allow), key_(options.key), is_scratch_(is_scratch), is_local_(is_local),
      secret_(key_ ? Key(bytes_of(random_value<Tag>())) : Key()),
      offset_(key_ ? random_value<std::uint64_t>() >> 1 : 0) {}

Welcome AccessControl::judge(const Hello& hello, const Path& path, Time now) {
    if (hello.magic != protocol_magic || hello.max_message > message_limit) {
        return {.status = Status::invalid};
    }
    if (hello.version != protocol_version) {
        return {.status = Status::version};
    }
    Welcome answer{.status = judge_address(path)};
    if (answer.status != Status::ok || !key_) {
        return answer;
    }
    const auto since_boot = std::chrono::nanoseconds(now.time_since_epoch());
    last_serial_ =
        std::max(last_serial_ + 1, offset_ + static_cast<std::uint64_t>(since_boot.count()));
    answer.status = judge_proof(hello, path, last_serial_);
    if (answer.status == Status::key_needed) {
        answer.challenge = {last_serial_, nonce_for(last_serial_)};
    }
    return answer;
}

Status AccessControl::judge_address(const Path& path) const {
    const bool listed = allowed_.empty() ? key_ || is_scratch_ : allowed_.contains(path.client);
    if (listed || is_local_(path)) {
        return Status::ok;
    }
    return allowed_.empty() ? Status::local_only : Status::not_allowed;
}

Status AccessControl::judge_proof(const Hello& hello, const Path& path, std::uint64_t now) {
    constexpr auto lifetime =
        static_cast<std::uint64_t>(std::chrono::nanoseconds(challenge_lifetime).count());
    const std::uint64_t oldest = now - std::min(now - 1, lifetime);
    answered_.erase(answered_.begin(), answered_.lower_bound(oldest));
    if (hello.serial < oldest || hello.serial >= now || answered_.contains(hello.serial)) {
        return Status::key_needed;
    }
    if (!same_tag(hello.proof, proof_for(key_, hello, nonce_for(hello.serial), path))) {
        return Status::wrong_key;
    }
    answered_.insert(hello.serial);
    return Status::ok;
}

Tag AccessControl::nonce_for(std::uint64_t serial) const noexcept {
    return Signer::sign(secret_, bytes_of(serial));
}

} // namespace rflush::detail
