// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "program.hpp"

#include <rflush/common/fail.hpp>
#include <rflush/common/system.hpp>
#include <rflush/log.hpp>

/// The commands of rdma_flush_client.
namespace rflush::client {

using program::Exit;

struct Arguments {
    std::vector<Endpoint> servers; ///< several only for append, trim and verify_log
    ConnectOptions connection;
    std::string file; ///< "-" is the standard input or output
    std::uint64_t offset = 0;
    std::optional<std::uint64_t> length;
    Placement placement = Placement::persistent;
    bool whole_region = false;
    bool force = false;
    bool progress = false;
    std::uint64_t epoch = 0;
    std::uint64_t batch = 1024;
    Sequence sequence = 0;
};

detail::Fd open_input(const std::string& path);

Exit exchange(const Arguments& given);
Exit info(const Arguments& given);
Exit put(const Arguments& given);
Exit get(const Arguments& given);
Exit verify_file(const Arguments& given);

Exit append(const Arguments& given);
Exit read(const Arguments& given);
Exit trim(const Arguments& given);
Exit erase(const Arguments& given);
Exit verify_log(const Arguments& given);

} // namespace rflush::client
