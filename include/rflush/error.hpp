// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace rflush {

/// The library's own causes of failure. Those of the system keep their errno value.
enum class Errc {
    no_device = 1,  ///< no RDMA device, or none that has or reaches the address
    bad_address,    ///< the host name does not resolve, or the address cannot be used
    refused,        ///< nothing listens on the port, or the server turned the client away
    timed_out,      ///< the peer did not answer in time
    peer_lost,      ///< the connection is gone
    protocol,       ///< the peer does not speak this protocol
    not_persistent, ///< the memory would not survive a power cut
    unsupported,    ///< the guarantee or method asked for is not available
    out_of_range,   ///< a range or size exceeds the region, the buffer or a limit
    memlock,        ///< RLIMIT_MEMLOCK is too low
    remote_failure, ///< the server could not carry out the request
    log_full,       ///< the records do not fit until the log is trimmed
    stale_writer,   ///< a writer with a higher epoch has taken over
    foreign_region, ///< the region holds something other than this log
    damaged,        ///< a checksum does not match
    newer_version,  ///< the format or protocol is newer than this library
    diverged,       ///< two copies of a log hold different records under one number
    read_only,      ///< the server offers its region only for reading at this address
    no_coordinator, ///< etcd does not answer, or has no quorum
    no_log,         ///< the coordinator knows no log of that name
    denied,         ///< the server does not admit this address, or wants another key
    in_use,         ///< another client holds the region, or stands in the way of holding it
};

const std::error_category& error_category() noexcept;
std::error_code make_error_code(Errc cause) noexcept;

/// Every failure. what() is one line: what was tried, why it failed and what to do.
class Error : public std::runtime_error {
public:
    Error(std::error_code code, const std::string& message)
        : std::runtime_error(message), code_(code) {}

    [[nodiscard]] std::error_code code() const noexcept { return code_; }

private:
    std::error_code code_;
};

/// Throws "cannot ACTION: " and the text of the errno value `number`.
[[noreturn]] void throw_errno(int number, const std::string& action);

} // namespace rflush

template <>
struct std::is_error_code_enum<rflush::Errc> : std::true_type {};
