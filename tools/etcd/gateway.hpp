// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "http.hpp"

#include <nlohmann/json.hpp>

#include <map>
#include <mutex>

namespace rflush::detail {

/// The v3 JSON gateway of one etcd cluster, through whichever member answers. For any thread.
class Gateway {
public:
    explicit Gateway(EtcdOptions options);

    /// Calls a method such as "kv/range", at one member after another, so it may take effect more
    /// than once. The reply to a call about a lease that does not exist is empty.
    nlohmann::json call(const std::string& method, const nlohmann::json& request,
                        const std::stop_token& stop);

private:
    HttpReply post(const std::string& url, const std::string& body,
                   std::chrono::milliseconds timeout, const std::stop_token& stop);
    void check_cluster(const nlohmann::json& reply);

    const EtcdOptions options_;
    const std::vector<std::string> urls_;

    std::mutex mutex_; ///< for all below; never held during a transfer
    std::vector<std::unique_ptr<HttpClient>> idle_;
    std::size_t preferred_ = 0;
    /// How often each method's time-out is doubled. A slow disk delays writes, and not reads.
    std::map<std::string, int> doublings_;
    nlohmann::json cluster_id_;
};

} // namespace rflush::detail
