// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "store.hpp"

#include "../client/connection_impl.hpp"

namespace rflush::detail {

void LocalSource::read(std::uint64_t offset, MutableBytes data) {
    std::ranges::copy(bytes_.subspan(offset, data.size()), data.begin());
}

std::uint64_t read_word(Connection& connection, std::uint64_t offset) {
    std::array<std::byte, sizeof(Le64)> bytes{};
    connection.read(offset, bytes);
    return load<Le64>(bytes);
}

void RemoteStore::seize(Connection& connection, std::uint64_t offset) {
    while (!connection.impl_->claim({offset, 0}, read_word(connection, offset))) {
    }
}

bool RemoteStore::claim(Word word, std::uint64_t expected) {
    return connection_.impl_->claim(word, expected);
}

// A server that merely fell silent is not asked: that would take a whole time-out.
std::optional<std::uint64_t> RemoteStore::look_again(std::uint64_t offset) {
    if (!connection_.impl_->closed_by_peer()) {
        return std::nullopt;
    }
    try {
        RemoteStore again(endpoint_, for_reading(connection_.impl_->options()),
                          connection_.impl_->stop_token());
        return read_word(again.connection_, offset);
    } catch (const Error&) {
        return std::nullopt;
    }
}

void RemoteStore::start_streaming(std::chrono::milliseconds timeout) {
    connection_.impl_->set_timeout(timeout);
    connection_.impl_->let_writes_pass_commits();
}

std::size_t RemoteStore::take_marks() {
    connection_.progress();
    std::size_t count = 0;
    for (; !marks_.empty() && connection_.done(marks_.front()); ++count) {
        marks_.pop_front();
    }
    return count;
}

} // namespace rflush::detail
