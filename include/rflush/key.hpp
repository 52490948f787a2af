// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/types.hpp>

#include <array>

namespace rflush {

namespace detail {
struct Signer;
}

/// A secret that a server shares with its clients. It never crosses the wire.
class Key {
public:
    /// No key.
    Key() = default;

    /// The secret has 16 to 4096 bytes.
    explicit Key(Bytes secret);

    /// The secret is the file's contents, less a byte order mark and any white space at its ends.
    static Key from_file(const std::string& path);

    explicit operator bool() const noexcept { return is_set_; }

private:
    friend struct detail::Signer;
    std::array<unsigned char, 32> digest_{}; ///< of the secret
    bool is_set_ = false;
};

} // namespace rflush
