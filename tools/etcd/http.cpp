// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "http.hpp"

#include "rflush/common/fail.hpp"

#include <ranges>

namespace rflush::detail {
namespace {

constexpr std::uint16_t etcd_port = 2379;
constexpr std::size_t longest_body = 4 << 20;

std::string member_url(std::string_view text, bool has_tls_files) {
    std::string_view scheme = has_tls_files ? "https" : "http";
    std::string_view address = text;
    if (const std::size_t end = text.find("://"); end != std::string_view::npos) {
        scheme = text.substr(0, end);
        address.remove_prefix(end + 3);
    }
    if (address.ends_with('/')) {
        address.remove_suffix(1);
    }
    if ((scheme != "http" && scheme != "https") || address.empty() ||
        address.find_first_of("/?#@ ") != std::string_view::npos) {
        fail(Errc::bad_address,
             "cannot read the etcd endpoint '{}': write http://HOST:PORT, https://HOST:PORT or "
             "HOST:PORT",
             text);
    }
    if (scheme == "http" && has_tls_files) {
        fail(invalid_argument(), "cannot use certificates with the etcd at {}: write https://",
             text);
    }
    return fmt::format("{}://{}", scheme, to_string(parse_endpoint(address, etcd_port)));
}

std::size_t collect_body(char* data, std::size_t /*one*/, std::size_t size, void* destination) {
    auto& body = *static_cast<std::string*>(destination);
    return body.append(data, size).size() <= longest_body ? size : 0;
}

template <class Handle>
Handle* allocated(Handle* handle) {
    if (handle == nullptr) {
        throw_errno(ENOMEM, "set up libcurl");
    }
    return handle;
}

void check_multi(CURLMcode result) {
    if (result != CURLM_OK) {
        fail(Errc::no_coordinator, "cannot call etcd: {}", curl_multi_strerror(result));
    }
}

} // namespace

std::vector<std::string> member_urls(const EtcdOptions& options) {
    const bool has_tls_files = !options.ca_file.empty() || !options.cert_file.empty();
    std::vector<std::string> urls;
    for (const std::string& list : options.endpoints) {
        for (const auto text : std::views::split(list, ',')) {
            urls.push_back(member_url({text.begin(), text.end()}, has_tls_files));
        }
    }
    return urls;
}

template <class Value>
void HttpClient::set(CURLoption option, Value value) {
    if (const CURLcode result = curl_easy_setopt(easy_.get(), option, value); result != CURLE_OK) {
        fail(Errc::unsupported, "cannot set libcurl's option {}: {}", static_cast<int>(option),
             curl_easy_strerror(result));
    }
}

HttpClient::HttpClient(const EtcdOptions& options)
    // With this header, a member that has no leader says so at once.
    : headers_(allocated(curl_slist_append(nullptr, "Grpc-Metadata-Hasleader: true")),
               curl_slist_free_all),
      multi_(nullptr, curl_multi_cleanup), easy_(allocated(curl_easy_init()), curl_easy_cleanup) {
    // Only now, since curl_easy_init() is what initialises libcurl.
    multi_.reset(allocated(curl_multi_init()));
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_WRITEFUNCTION, collect_body);
    set(CURLOPT_WRITEDATA, &body_);
    set(CURLOPT_ERRORBUFFER, problem_.data());
    // A time-out then closes the connection, where HTTP/2 would use a dead one again.
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_PROXY, "");
    // Leaves the process's signal handlers alone. libcurl sends with MSG_NOSIGNAL.
    set(CURLOPT_NOSIGNAL, 1L);
    // Neither a time-out nor a stop waits for a name server.
    set(CURLOPT_QUICK_EXIT, 1L);
    if (!options.ca_file.empty()) {
        set(CURLOPT_CAINFO, options.ca_file.c_str());
        set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    if (!options.cert_file.empty()) {
        set(CURLOPT_SSLCERT, options.cert_file.c_str());
        set(CURLOPT_SSLKEY, options.key_file.c_str());
        // Or OpenSSL would ask at the terminal for the password of an encrypted key.
        set(CURLOPT_KEYPASSWD, "");
    }
}

CURLcode HttpClient::transfer(const std::stop_token& stop) {
    check_multi(curl_multi_add_handle(multi_.get(), easy_.get()));
    const auto remove = [this](CURL* easy) { curl_multi_remove_handle(multi_.get(), easy); };
    const std::unique_ptr<CURL, decltype(remove)> added(easy_.get(), remove);
    const std::stop_callback wake(stop, [this] { curl_multi_wakeup(multi_.get()); });
    while (!stop.stop_requested()) {
        int count = 0;
        check_multi(curl_multi_perform(multi_.get(), &count));
        if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) {
            return done->data.result;
        }
        check_multi(curl_multi_poll(multi_.get(), nullptr, 0, 1000, nullptr));
    }
    throw_errno(ECANCELED, "call etcd");
}

HttpReply HttpClient::post(const std::string& url, const std::string& body,
                           std::chrono::milliseconds timeout, const std::stop_token& stop) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_COPYPOSTFIELDS, body.c_str());
    set(CURLOPT_TIMEOUT_MS, long{timeout.count()});
    body_.clear();
    HttpReply reply{.result = transfer(stop)};
    if (reply.result == CURLE_OK) {
        curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &reply.status);
        reply.text = body_;
    } else {
        reply.text = problem_[0] != 0 ? problem_.data() : curl_easy_strerror(reply.result);
    }
    return reply;
}

} // namespace rflush::detail
