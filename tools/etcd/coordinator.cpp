// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "facts.hpp"
#include "gateway.hpp"

#include "rflush/common/fail.hpp"

#include <openssl/evp.h>

#include <thread>

namespace rflush {
namespace detail {
namespace {

using nlohmann::json;

std::string recode(int (*coder)(unsigned char*, const unsigned char*, int), std::string_view text) {
    std::string result((2 * text.size()) + 4, '\0');
    const int size =
        coder(reinterpret_cast<unsigned char*>(result.data()),
              reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
    if (size < 0) {
        throw std::invalid_argument("a value is not base64");
    }
    result.resize(size);
    return result;
}

std::string to_base64(std::string_view bytes) {
    return recode(EVP_EncodeBlock, bytes);
}

std::string from_base64(std::string_view text) {
    // EVP_DecodeBlock() turns the padding into zeros.
    const std::string padded = recode(EVP_DecodeBlock, text);
    return padded.substr(0, padded.size() - std::ranges::count(text, '='));
}

/// As in a URL. With no slash in it, one log's keys never start with another's prefix.
std::string escaped(const std::string& name) {
    const std::unique_ptr<char, decltype(&curl_free)> text(
        curl_easy_escape(nullptr, name.data(), static_cast<int>(name.size())), curl_free);
    if (!text) {
        throw_errno(ENOMEM, "make the key of a log");
    }
    return text.get();
}

/// A key's state. The gateway writes 64-bit numbers as strings, and leaves out what is 0 or empty.
struct Entry {
    std::uint64_t revision = 0; ///< 0 if the key is absent
    std::string value{};
    std::string lease{};
};

/// It remembers nothing between calls. So whatever became of a call that timed out, the next one
/// starts from what etcd holds.
class EtcdCoordinator final : public Coordinator {
public:
    EtcdCoordinator(const std::string& name, const EtcdOptions& options)
        : name_(name), facts_key_(options.prefix + escaped(name) + "/facts"),
          writer_key_(options.prefix + escaped(name) + "/writer"), gateway_(options) {}

    [[nodiscard]] std::string log_name() const override { return name_; }

    LogFacts load(const std::stop_token& stop) override {
        const Entry entry = get(facts_key_, stop);
        LogFacts facts =
            entry.revision != 0 ? facts_from_json(entry.value, facts_key_) : LogFacts{};
        facts.revision = entry.revision;
        return facts;
    }

    bool store(const LogFacts& facts, const std::stop_token& stop) override {
        return replace(facts_key_, {facts.revision, facts_to_json(facts), "0"}, stop);
    }

    std::string hold(const std::string& candidate, std::chrono::seconds time,
                     const std::stop_token& stop) override {
        if (candidate.empty() || time.count() <= 0) {
            fail(invalid_argument(), "cannot take a lease with no name, or for no time");
        }
        const Entry writer = get(writer_key_, stop);
        if (writer.revision != 0) {
            if (writer.value != candidate
                    ? !runs_out(writer.lease, stop)
                    : gateway_.call("lease/keepalive", {{"ID", writer.lease}}, stop)
                          .contains("TTL")) {
                return writer.value;
            }
            // The lease has run out, and etcd has yet to remove the key.
            revoke(writer.lease, stop);
        }
        // A lease that gets no key just runs out.
        const json lease = gateway_.call("lease/grant", {{"TTL", time.count()}}, stop);
        if (replace(writer_key_, {0, candidate, lease.value("ID", "")}, stop)) {
            return candidate;
        }
        std::string winner = holder(stop);
        if (winner.empty()) {
            fail(Errc::no_coordinator, "cannot take the lease {}: it ended at once", writer_key_);
        }
        return winner;
    }

    void release(const std::string& candidate, const std::stop_token& stop) override {
        // No two candidates share one of etcd's leases, so this cannot hit a successor.
        const Entry writer = get(writer_key_, stop);
        if (writer.revision != 0 && writer.value == candidate) {
            revoke(writer.lease, stop);
        }
    }

    std::string holder(const std::stop_token& stop) override {
        return get(writer_key_, stop).value;
    }

private:
    /// Linearizable, which is etcd's default: a member without a quorum does not answer.
    Entry get(const std::string& key, const std::stop_token& stop) {
        const json reply = gateway_.call("kv/range", {{"key", to_base64(key)}}, stop);
        if (!reply.contains("kvs")) {
            return {};
        }
        try {
            const json& found = reply["kvs"].at(0);
            return {.revision = std::stoull(found.at("mod_revision").get<std::string>()),
                    .value = from_base64(found.value("value", "")),
                    .lease = found.value("lease", "0")};
        } catch (const std::exception& problem) {
            fail(Errc::protocol, "cannot read etcd's reply about {}: {}", key, problem.what());
        }
    }

    /// Sets the key's value and lease, if it still has the entry's revision.
    bool replace(const std::string& key, const Entry& entry, const std::stop_token& stop) {
        const json unchanged{{"key", to_base64(key)},
                             {"target", "MOD"},
                             {"result", "EQUAL"},
                             {"mod_revision", std::to_string(entry.revision)}};
        const json put{
            {"key", to_base64(key)}, {"value", to_base64(entry.value)}, {"lease", entry.lease}};
        const json transaction{{"compare", json::array({unchanged})},
                               {"success", json::array({{{"request_put", put}}})}};
        return gateway_.call("kv/txn", transaction, stop)["succeeded"] == true;
    }

    /// Waits for the end of a lease that is in its last second. False if it has longer, or is
    /// renewed. etcd itself notices the end up to half a second late.
    bool runs_out(const std::string& lease, const std::stop_token& stop) {
        using namespace std::chrono_literals;
        // etcd counts whole seconds, leaves a 0 out, and says -1 of a lease that is gone.
        const auto seconds_left = [&] {
            const json reply = gateway_.call("lease/timetolive", {{"ID", lease}}, stop);
            return reply.contains("TTL") ? reply["TTL"] : json("0");
        };
        if (lease == "0" || seconds_left() != "0") {
            return false;
        }
        for (const auto end = std::chrono::steady_clock::now() + 1s;;) {
            const auto next = std::min(std::chrono::steady_clock::now() + 250ms, end);
            std::this_thread::sleep_until(next);
            if (const json left = seconds_left(); left != "0" || next == end) {
                return left == "0" || left == "-1";
            }
        }
    }

    void revoke(const std::string& lease, const std::stop_token& stop) {
        gateway_.call("lease/revoke", {{"ID", lease}}, stop);
    }

    const std::string name_;
    const std::string facts_key_;
    const std::string writer_key_;
    Gateway gateway_;
};

} // namespace
} // namespace detail

std::shared_ptr<Coordinator> etcd_coordinator(const std::string& name, const EtcdOptions& options) {
    constexpr std::size_t longest_name = 1024;
    if (name.empty() || name.size() > longest_name) {
        detail::fail(detail::invalid_argument(),
                     "cannot keep a log in etcd: give it a name of 1 to {} bytes", longest_name);
    }
    return std::make_shared<detail::EtcdCoordinator>(name, options);
}

} // namespace rflush
