// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "service.hpp"

namespace rflush {

Server::Server(Memory& memory, const Endpoint& endpoint, ServerOptions options)
    : Server(memory, endpoint, std::move(options), {}) {}

Server::Server(Memory& memory, const Endpoint& endpoint, ServerOptions options,
               const Settings& settings)
    : service_(std::make_unique<detail::Service>(memory, endpoint, std::move(options), settings)) {}

Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

std::uint16_t Server::port() const noexcept {
    return service_->port();
}

bool Server::offers(Placement placement, Method method) const noexcept {
    return service_->offers(placement, method);
}

int Server::fd() const noexcept {
    return service_->fd();
}

void Server::poll(std::chrono::milliseconds timeout) {
    service_->poll(timeout);
}

void Server::run(const std::stop_token& stop) {
    service_->run(stop);
}

bool Server::send(ClientId client, Bytes message) {
    return service_->send(client, message);
}

} // namespace rflush
