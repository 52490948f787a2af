// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <rflush/error.hpp>

namespace rflush {
namespace {

class Category final : public std::error_category {
public:
    [[nodiscard]] const char* name() const noexcept override { return "rflush"; }

    [[nodiscard]] std::string message(int value) const override {
        switch (static_cast<Errc>(value)) {
        case Errc::no_device:
            return "no RDMA device";
        case Errc::bad_address:
            return "bad address";
        case Errc::refused:
            return "connection refused";
        case Errc::timed_out:
            return "timed out";
        case Errc::peer_lost:
            return "peer lost";
        case Errc::protocol:
            return "protocol error";
        case Errc::not_persistent:
            return "not persistent";
        case Errc::unsupported:
            return "unsupported";
        case Errc::out_of_range:
            return "out of range";
        case Errc::memlock:
            return "memlock limit";
        case Errc::remote_failure:
            return "remote failure";
        case Errc::log_full:
            return "log full";
        case Errc::stale_writer:
            return "stale writer";
        case Errc::foreign_region:
            return "foreign region";
        case Errc::damaged:
            return "damaged";
        case Errc::newer_version:
            return "newer version";
        case Errc::diverged:
            return "diverged";
        case Errc::read_only:
            return "read-only";
        case Errc::no_coordinator:
            return "no coordinator";
        case Errc::no_log:
            return "no such log";
        case Errc::denied:
            return "access denied";
        case Errc::in_use:
            return "region in use";
        }
        return "unknown";
    }
};

} // namespace

const std::error_category& error_category() noexcept {
    static const Category category;
    return category;
}

std::error_code make_error_code(Errc cause) noexcept {
    return {static_cast<int>(cause), error_category()};
}

void throw_errno(int number, const std::string& action) {
    const std::error_code code(number, std::generic_category());
    throw Error(code, "cannot " + action + ": " + code.message());
}

} // namespace rflush
