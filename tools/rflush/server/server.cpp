// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "server_impl.hpp"

namespace rflush {

Server::Server(Memory& memory, const Endpoint& endpoint, ServerOptions options,
               const Settings& settings)
    : impl_(std::make_unique<detail::ServerImpl>(memory, endpoint, std::move(options), settings)) {}

Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

std::uint16_t Server::listen(const Endpoint& endpoint, const Settings& settings) {
    return impl_->listen(endpoint, settings);
}

std::uint16_t Server::port() const noexcept {
    return impl_->port();
}

bool Server::offers(Placement placement, Method method) const noexcept {
    return impl_->offers(placement, method);
}

int Server::fd() const noexcept {
    return impl_->fd();
}

void Server::poll(std::chrono::milliseconds timeout) {
    impl_->poll(timeout);
}

void Server::run(const std::stop_token& stop) {
    impl_->run(stop);
}

void Server::shut_down() {
    impl_->shut_down();
}

bool Server::send(ClientId client, Bytes message) {
    return impl_->send(client, message);
}

} // namespace rflush
