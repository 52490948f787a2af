// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "session.hpp"

#include <programs/explorer/control.hpp>
#include <rflush/common/fail.hpp>

#include <sys/ioctl.h>

namespace rflush::lab {
namespace {

using detail::fail;

[[noreturn]] void explain(int number, const char* if_missing) {
    const std::error_code code(number, std::generic_category());
    switch (number) {
    case EPERM:
        fail(code, "cannot order faults or checks: this needs root; run it with sudo, and the "
                   "command still runs as you");
    case EBUSY:
        fail(code, "another rxe-lab is running with --all; wait for it to end");
    case ESRCH:
        fail(code, "{}", if_missing);
    case ENOTTY:
        fail(Errc::no_device, "the driver has been unloaded, or is of another version");
    default:
        throw_errno(number, "command the driver");
    }
}

} // namespace

Session::Session(const rxe_plan& plan) : control_(program::open_lab()) {
    if (ioctl(control_.get(), RXE_LAB_START, &plan) != 0) {
        explain(errno, "there is no process with that --pid");
    }
}

rxe_progress Session::progress() const {
    rxe_progress progress{};
    if (ioctl(control_.get(), RXE_LAB_PROGRESS, &progress) != 0) {
        explain(errno, "the session has ended");
    }
    return progress;
}

std::uint64_t release_holds() {
    const detail::Fd control = program::open_lab();
    const int held = ioctl(control.get(), RXE_LAB_RELEASE);
    if (held < 0) {
        explain(errno, "there is nothing to release: no 'rxe-lab run' of yours is running");
    }
    return static_cast<std::uint64_t>(held);
}

} // namespace rflush::lab
