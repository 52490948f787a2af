// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "listener.hpp"

#include "../common/fail.hpp"

namespace rflush::detail {
namespace {

constexpr int backlog = 1024;

[[noreturn]] void explain_bind(const Endpoint& endpoint, int number) {
    const std::string name = to_string(endpoint);
    if (number == EADDRINUSE) {
        fail(std::make_error_code(std::errc::address_in_use),
             "cannot listen on {}: the port is in use; stop the other server, or choose another "
             "port",
             name);
    }
    if (number == EADDRNOTAVAIL) {
        fail(Errc::bad_address,
             "cannot listen on {}: this machine does not have that address; rflush-doctor lists "
             "the usable ones",
             name);
    }
    if (number == ENODEV || number == ENOENT) {
        fail(Errc::no_device,
             "cannot listen on {}: no RDMA device has that address; pick one that rflush-doctor "
             "lists, or add a device with '{}'",
             name, add_link_command);
    }
    throw_errno(number, "listen on " + name);
}

/// rdma_cm returns EADDRNOTAVAIL both for an address that this machine lacks, and for a port that
/// is taken when either bind is to a wildcard. Binding any other port tells the two apart.
bool has_free_port(rdma_event_channel* events, const std::string& host) {
    return std::ranges::any_of(resolve({host, 0}), [&](Address address) {
        return rdma_bind_addr(make_id(events).get(), address.get()) == 0;
    });
}

void apply_setting(ListenerPolicy& policy, const Setting& setting) {
    switch (setting.name) {
    case Setting::Name::max_message:
        if (setting.value > message_limit) {
            fail(invalid_argument(),
                 "cannot allow messages of {} bytes: the protocol's limit is {}", setting.value,
                 message_limit);
        }
        policy.max_message = setting.value;
        return;
    case Setting::Name::benchmark_target:
        policy.is_benchmark_target = setting.value != 0;
        return;
    case Setting::Name::read_only:
        policy.access = setting.value != 0 ? Access::read_only : Access::read_write;
        return;
    }
}

} // namespace

ListenerPolicy ListenerPolicy::with(const Settings& settings) const {
    ListenerPolicy changed = *this;
    for (const Setting& setting : settings) {
        apply_setting(changed, setting);
    }
    return changed;
}

Listener::Listener(rdma_event_channel* events, const Endpoint& endpoint,
                   const ListenerPolicy& policy)
    : endpoint_(endpoint), policy_(policy) {
    int problem = 0;
    for (Address& address : resolve(endpoint)) {
        id_ = make_id(events);
        if (rdma_bind_addr(id_.get(), address.get()) == 0) {
            return;
        }
        problem = errno;
    }
    const bool taken = problem == EADDRNOTAVAIL && has_free_port(events, endpoint.host);
    explain_bind(endpoint, taken ? EADDRINUSE : problem);
}

void Listener::start() {
    if (rdma_listen(id_.get(), backlog) != 0) {
        explain_bind(endpoint_, errno);
    }
}

std::uint16_t Listener::port() const noexcept {
    return be16toh(rdma_get_src_port(id_.get()));
}

std::vector<ibv_context*> Listener::devices() const {
    if (id_->verbs != nullptr) {
        return {id_->verbs};
    }
    int count = 0;
    const auto all = verbs::own<verbs::Owner<ibv_context*, rdma_free_devices>>(
        rdma_get_devices(&count), "list the RDMA devices");
    return {all.get(), all.get() + count};
}

} // namespace rflush::detail
