// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/coordinator.hpp>

/// In a library of its own: link rflush::etcd, or pkg-config's rflush-etcd.
namespace rflush {

struct EtcdOptions {
    /// Members of one cluster: "http://HOST:PORT", "https://HOST:PORT", or "HOST[:PORT]".
    std::vector<std::string> endpoints{};
    /// PEM files, as etcdctl's --cacert, --cert and --key. Without the first, the system's.
    std::string ca_file{};
    std::string cert_file{};
    std::string key_file{};
    /// The longest wait for one endpoint, before the next is tried.
    std::chrono::milliseconds timeout = std::chrono::seconds(1);
    /// A log's keys start with this and its name.
    std::string prefix = "/rflush/";
};

/// The coordinator of the log `name`. It checks the options, and does not call etcd yet.
std::shared_ptr<Coordinator> etcd_coordinator(const std::string& name, const EtcdOptions& options);

} // namespace rflush
