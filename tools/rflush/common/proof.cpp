// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "proof.hpp"

#include <rflush/verbs.hpp>

#include <sodium.h>
#include <unistd.h>

namespace rflush::detail {

Tag Signer::sign(const Key& key, Bytes message) noexcept {
    std::array<unsigned char, crypto_auth_hmacsha256_BYTES> whole{};
    crypto_auth_hmacsha256(whole.data(), reinterpret_cast<const unsigned char*>(message.data()),
                           message.size(), key.digest_.data());
    return load<Tag>(bytes_of(whole));
}

Tag proof_for(const Key& key, Hello hello, const Tag& nonce, const Path& path) noexcept {
    struct Signed {
        Hello hello;
        Tag nonce;
        Gid client;
        Gid server;
        Le<std::uint16_t> port;
    };
    hello.proof = {};
    return Signer::sign(key, bytes_of(Signed{hello, nonce, path.client, path.server, path.port}));
}

bool same_tag(const Tag& one, const Tag& other) noexcept {
    return crypto_verify_16(one.data(), other.data()) == 0;
}

void fill_randomly(MutableBytes bytes) {
    verbs::check(getentropy(bytes.data(), bytes.size()), "get random bytes");
}

} // namespace rflush::detail
