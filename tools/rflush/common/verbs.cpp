// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <rflush/verbs.hpp>

#include <span>
#include <string>

namespace rflush::verbs {

Context open_device(std::string_view name) {
    int count = 0;
    const DeviceList list(ibv_get_device_list(&count));
    for (ibv_device* device : std::span(list.get(), list ? static_cast<size_t>(count) : 0)) {
        if (name == ibv_get_device_name(device)) {
            return own<Context>(ibv_open_device(device), "open the RDMA device");
        }
    }
    throw Error(Errc::no_device, "cannot open " + std::string(name) +
                                     ": there is no such RDMA device; 'rdma link' lists them");
}

} // namespace rflush::verbs
