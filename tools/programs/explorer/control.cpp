// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control.hpp"

#include <rflush/common/device.hpp>
#include <rflush/common/fail.hpp>

#include <fcntl.h>
#include <rdma/rxe_powercut.h>

namespace rflush::program {

detail::Fd open_driver_file(const char* path) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT) {
        return {fd, "open", path};
    }
    if (!detail::is_our_driver()) {
        detail::fail(Errc::no_device,
                     "cannot reach the driver: rxe-flush is not loaded; see rflush-doctor");
    }
    detail::fail(Errc::unsupported,
                 "cannot reach the driver: there is no {}; the driver is of another version, or "
                 "was built with RXE_LAB=n",
                 path);
}

detail::Fd open_lab() {
    return open_driver_file(RXE_OWNER_FILE);
}

} // namespace rflush::program
