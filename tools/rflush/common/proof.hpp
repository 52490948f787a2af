// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "protocol.hpp"

#include <rflush/key.hpp>

/// How a client shows that it has a key. Documentation/storage/rflush-protocol.md describes it.
namespace rflush::detail {

struct Signer {
    /// The key must not be empty.
    static Tag sign(const Key& key, Bytes message) noexcept;
};

/// The client's answer to the challenge with this nonce. The signature covers the path and every
/// field of `hello` except `proof`, so it cannot be reused for another client, server or request.
Tag proof_for(const Key& key, Hello hello, const Tag& nonce, const Path& path) noexcept;

/// Compares in constant time.
bool same_tag(const Tag& one, const Tag& other) noexcept;

void fill_randomly(MutableBytes bytes);

template <class T>
T random_value() {
    T value{};
    fill_randomly(std::as_writable_bytes(std::span(&value, 1)));
    return value;
}

} // namespace rflush::detail
