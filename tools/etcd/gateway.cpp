// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "gateway.hpp"

#include "rflush/common/fail.hpp"

#include <unistd.h>

namespace rflush::detail {
namespace {

using nlohmann::json;

constexpr int most_doublings = 2;

/// gRPC's status codes.
enum class Status : std::uint8_t {
    invalid_argument = 3,
    not_found = 5,
    permission_denied = 7,
    unauthenticated = 16,
};

std::error_code denied() noexcept {
    return std::make_error_code(std::errc::permission_denied);
}

bool mentions(const std::string& text, std::string_view words) {
    return text.find(words) != std::string::npos;
}

[[noreturn]] void fail_transfer(const HttpReply& reply) {
    const std::string& text = reply.text;
    if (reply.result == CURLE_PEER_FAILED_VERIFICATION) {
        fail(denied(), "its certificate is not trusted ({}); check the CA file and the host name",
             text);
    }
    if (reply.result == CURLE_SSL_CERTPROBLEM || reply.result == CURLE_SSL_CACERT_BADFILE ||
        reply.result == CURLE_BAD_FUNCTION_ARGUMENT) {
        fail(invalid_argument(), "a certificate or key file is unusable ({})", text);
    }
    // libcurl has no code for the peer's TLS alerts.
    if (mentions(text, " alert ") && (mentions(text, "certificate") || mentions(text, " ca"))) {
        fail(denied(), "it wants a client certificate that its CA has signed ({})", text);
    }
    // etcd hangs up on the wrong scheme, just as it does when it dies.
    if (reply.result == CURLE_GOT_NOTHING || reply.result == CURLE_SSL_CONNECT_ERROR) {
        fail(Errc::no_coordinator, "{}; if that goes on, check http:// against https://", text);
    }
    if (reply.result == CURLE_UNSUPPORTED_PROTOCOL || reply.result == CURLE_WEIRD_SERVER_REPLY ||
        reply.result == CURLE_WRITE_ERROR) {
        fail(Errc::protocol, "it is not etcd ({})", text);
    }
    if (reply.result == CURLE_URL_MALFORMAT) {
        fail(Errc::bad_address, "{}", text);
    }
    fail(Errc::no_coordinator, "{}", text);
}

/// The reply of etcd; or throws why there is none.
json interpret(const HttpReply& reply) {
    if (reply.result != CURLE_OK) {
        fail_transfer(reply);
    }
    json body = json::parse(reply.text, nullptr, false);
    // A streaming method wraps its reply, and its error.
    for (const char* wrapper : {"result", "error"}) {
        if (body.contains(wrapper) && body[wrapper].is_object()) {
            body = json(body[wrapper]);
        }
    }
    if (reply.status == 200 && body.contains("header") && body["header"].contains("cluster_id")) {
        return body;
    }
    const char* const code = body.contains("grpc_code") ? "grpc_code" : "code";
    if (body.contains(code) && body[code].is_number() && body["message"].is_string()) {
        const std::string message = body["message"];
        const auto status = body[code].get<Status>();
        if (status == Status::not_found && mentions(message, "lease not found")) {
            return json::object();
        }
        if (status == Status::permission_denied || status == Status::unauthenticated ||
            mentions(message, "user name is empty")) {
            fail(denied(), "{}; etcd's users and roles are not supported", message);
        }
        const bool lasting = status == Status::invalid_argument || status == Status::not_found;
        fail(lasting ? Errc::protocol : Errc::no_coordinator, "{}", message);
    }
    if (mentions(reply.text, "CommonName")) {
        fail(denied(), "with authentication enabled, its gateway refuses a client certificate "
                       "that has a common name; etcd's users and roles are not supported");
    }
    // A load balancer may answer for a member that is down.
    if (reply.status >= 502 || reply.status == 429) {
        fail(Errc::no_coordinator, "HTTP status {}", reply.status);
    }
    fail(Errc::protocol,
         "it is not etcd's v3 JSON gateway (HTTP status {}); give a member's client URL",
         reply.status);
}

} // namespace

Gateway::Gateway(EtcdOptions options) : options_(std::move(options)), urls_(member_urls(options_)) {
    if (urls_.empty()) {
        fail(invalid_argument(), "cannot use etcd: give at least one endpoint");
    }
    if (options_.timeout.count() <= 0 || options_.timeout > std::chrono::hours(24)) {
        fail(invalid_argument(), "cannot use etcd: give a time-out from 1 ms to a day");
    }
    if (options_.cert_file.empty() != options_.key_file.empty()) {
        fail(invalid_argument(),
             "cannot use etcd: give a client certificate together with its key");
    }
    for (const std::string& file : {options_.ca_file, options_.cert_file, options_.key_file}) {
        if (!file.empty() && access(file.c_str(), R_OK) != 0) {
            const int number = errno;
            throw_errno(number, "read " + file + " for etcd's TLS");
        }
    }
    idle_.push_back(std::make_unique<HttpClient>(options_));
}

HttpReply Gateway::post(const std::string& url, const std::string& body,
                        std::chrono::milliseconds timeout, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
        idle_.push_back(std::make_unique<HttpClient>(options_));
    }
    std::unique_ptr<HttpClient> client = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    HttpReply reply = client->post(url, body, timeout, stop);
    lock.lock();
    idle_.push_back(std::move(client));
    return reply;
}

/// Two clusters would each hand out the same epochs.
void Gateway::check_cluster(const json& reply) {
    if (reply.empty()) {
        return;
    }
    const json& id = reply["header"]["cluster_id"];
    if (cluster_id_.is_null()) {
        cluster_id_ = id;
    } else if (id != cluster_id_) {
        fail(Errc::protocol, "it is of another cluster than the member that answered first");
    }
}

json Gateway::call(const std::string& method, const json& request, const std::stop_token& stop) {
    using Clock = std::chrono::steady_clock;
    std::unique_lock lock(mutex_);
    const std::size_t first = preferred_;
    const int doublings = doublings_[method];
    lock.unlock();

    const auto last_start = Clock::now() + options_.timeout * (1 << most_doublings);
    std::error_code cause;
    std::string reasons;
    bool timed_out = false;
    for (std::size_t tried = 0; tried < urls_.size(); ++tried) {
        const auto start = Clock::now();
        if (start >= last_start) {
            cause = Errc::no_coordinator;
            break;
        }
        const std::size_t member = (first + tried) % urls_.size();
        const HttpReply reply = post(urls_[member] + "/v3/" + method, request.dump(),
                                     options_.timeout * (1 << doublings), stop);
        timed_out |= reply.result == CURLE_OPERATION_TIMEDOUT;
        const std::lock_guard guard(mutex_);
        try {
            json answer = interpret(reply);
            check_cluster(answer);
            preferred_ = member;
            if (Clock::now() - start < options_.timeout / 2) {
                doublings_[method] = 0;
            }
            return answer;
        } catch (const Error& problem) {
            if (preferred_ == member) {
                preferred_ = (member + 1) % urls_.size();
            }
            // Trying again may help if it may at any one member.
            if (cause != Errc::no_coordinator) {
                cause = problem.code();
            }
            reasons +=
                fmt::format("{}at {}: {}", tried != 0 ? "; " : "", urls_[member], problem.what());
        }
    }
    if (timed_out) {
        lock.lock();
        doublings_[method] = std::min(doublings + 1, most_doublings);
    }
    fail(cause, "cannot use etcd {}", reasons);
}

} // namespace rflush::detail
