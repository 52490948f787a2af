// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <programs/common/program.hpp>
#include <rflush/client/options.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/common/system.hpp>
#include <rflush/log_admin.hpp>

#include <algorithm>

/// The commands of rdma_flush_client.
namespace rflush::client {

using program::Exit;

struct Arguments {
    std::vector<Endpoint> servers; ///< several only for a command on a log
    ConnectOptions connection;
    std::shared_ptr<Coordinator> coordinator; ///< only with --etcd
    ClusterOptions cluster;
    std::string file; ///< "-" is the standard input or output
    std::uint64_t offset = 0;
    std::optional<std::uint64_t> length;
    Placement placement = Placement::persistent;
    bool whole_region = false;
    bool force = false;
    bool progress = false;
    bool follow = false;
    bool base64 = false;
    std::uint64_t epoch = 0;
    std::uint64_t batch = 1024;
    Sequence sequence = 0;
};

detail::Fd open_input(const std::string& path);
std::span<const Bytes> first_batch(std::span<const Bytes> lines, const Arguments& given);

/// One line of output, as text and as the fields of --json.
struct Description {
    std::string text;
    std::vector<program::Field> fields;
};

Description describe_region(Connection& connection, bool holds_log);
Description describe_replica(const ReplicaStatus& replica);
std::string extent(std::string_view verb, Sequence first, Sequence last);
void report_extent(std::string_view verb, Sequence first, Sequence last);
void report_writer(std::uint64_t epoch, Sequence next);
void report_acknowledged(Sequence last);
void report_adoption(const LogStatus& status);

Exit exchange(const Arguments& given);
Exit info(const Arguments& given);
Exit put(const Arguments& given);
Exit get(const Arguments& given);
Exit verify_file(const Arguments& given);

Exit append(const Arguments& given);
Exit read(const Arguments& given);
Exit trim(const Arguments& given);
Exit adopt(const Arguments& given);
Exit erase(const Arguments& given);
Exit verify_log(const Arguments& given);

/// With --etcd.
namespace cluster {
Exit info(const Arguments& given);
Exit append(const Arguments& given);
Exit read(const Arguments& given);
Exit trim(const Arguments& given);
Exit move(const Arguments& given);
Exit adopt(const Arguments& given);
Exit verify(const Arguments& given);
} // namespace cluster

} // namespace rflush::client
