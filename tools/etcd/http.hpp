// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/etcd.hpp>

#include <curl/curl.h>

#include <array>

namespace rflush::detail {

struct HttpReply {
    CURLcode result = CURLE_OK;
    long status = 0;
    std::string text{}; ///< the body; or, unless `result` is CURLE_OK, what went wrong
};

/// The URLs of `options.endpoints`, each with its scheme and port. Throws if one is malformed.
std::vector<std::string> member_urls(const EtcdOptions& options);

/// Posts to etcd's members, and keeps the connections open. For one thread at a time.
class HttpClient {
public:
    explicit HttpClient(const EtcdOptions& options);

    /// Throws std::errc::operation_canceled as soon as a stop is requested.
    HttpReply post(const std::string& url, const std::string& body,
                   std::chrono::milliseconds timeout, const std::stop_token& stop);

private:
    template <class Value>
    void set(CURLoption option, Value value);
    CURLcode transfer(const std::stop_token& stop);

    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_;
    std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_;
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_;
    std::string body_;
    std::array<char, CURL_ERROR_SIZE> problem_{};
};

} // namespace rflush::detail
