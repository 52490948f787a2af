// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "fail.hpp"
#include "system.hpp"
#include "text.hpp"

#include <rflush/key.hpp>

#include <fcntl.h>
#include <sodium.h>

namespace rflush {
namespace {

constexpr std::size_t shortest_secret = 16;
constexpr std::size_t longest_secret = 4096;

// An attacker who records a handshake can guess the secret offline, so short secrets are refused.
void check_secret(std::size_t length, std::string_view name) {
    if (length < shortest_secret || length > longest_secret) {
        detail::fail(detail::invalid_argument(),
                     "cannot use {} as a key: it is too {}, since a key has {} to {} bytes; make "
                     "one with 'head -c 32 /dev/urandom | base64'",
                     name, length < shortest_secret ? "short" : "long", shortest_secret,
                     longest_secret);
    }
}

} // namespace

Key::Key(Bytes secret) : is_set_(true) {
    check_secret(secret.size(), "the secret");
    if (sodium_init() < 0) {
        detail::fail(Errc::unsupported, "cannot use a key: libsodium does not start");
    }
    crypto_hash_sha256(digest_.data(), reinterpret_cast<const unsigned char*>(secret.data()),
                       secret.size());
}

Key Key::from_file(const std::string& path) {
    const std::string name = "'" + path + "'";
    const detail::Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open the key file", name);
    std::string contents(2 * longest_secret, '\0');
    const std::size_t length =
        detail::read_fully(file.get(), std::as_writable_bytes(std::span(contents)), name);
    const std::string_view secret =
        detail::trimmed(detail::without_byte_order_mark({contents.data(), length}));
    check_secret(length == contents.size() ? length : secret.size(), name);
    return Key(as_bytes(secret));
}

} // namespace rflush
