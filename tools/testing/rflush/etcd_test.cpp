// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The coordinator, against the real etcd. etcdctl is the second opinion on what etcd holds.
#include "../waiting.hpp"
#include "etcd_server.hpp"
#include "thrown.hpp"

#include "etcd/http.hpp"
#include "rflush/common/system.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>

namespace {

using namespace rflush;
using namespace std::chrono_literals;
using fixture::EtcdServer;
using testing::HasSubstr;
using thrown::code_of;
using thrown::error_of;

/// Only a fault uses it up.
constexpr auto patience = 60s;
const std::string nobody_listens = "http://127.0.0.1:1";

std::string shell(const std::string& command) {
    FILE* const pipe = popen(command.c_str(), "r"); // NOLINT(cert-env33-c)
    std::string output(1 << 20, '\0');
    output.resize(fread(output.data(), 1, output.size(), pipe));
    EXPECT_EQ(pclose(pipe), 0) << command;
    return output;
}

std::string etcdctl(const EtcdServer& etcd, const std::string& words) {
    return shell(
        fmt::format("etcdctl --dial-timeout={0}s --command-timeout={0}s --endpoints={1} {2}",
                    patience.count(), etcd.url(), words));
}

/// A no_coordinator counts as "not yet".
bool eventually(const std::function<bool()>& condition) {
    return waiting::eventually([&] {
        bool met = false;
        const Error problem = error_of([&] { met = condition(); });
        EXPECT_TRUE(!problem.code() || problem.code() == Errc::no_coordinator) << problem.what();
        return met;
    });
}

std::shared_ptr<Coordinator> at(const std::string& endpoints,
                                std::chrono::milliseconds timeout = patience,
                                const std::string& name = "log") {
    return etcd_coordinator(name, {.endpoints = {endpoints}, .timeout = timeout});
}

void expect_error(const Error& problem, std::error_condition cause, const std::string& words) {
    EXPECT_EQ(problem.code().default_error_condition(), cause) << problem.what();
    EXPECT_THAT(problem.what(), HasSubstr(words));
}

void expect_error(const Error& problem, Errc cause, const std::string& words) {
    expect_error(problem, make_error_code(cause).default_error_condition(), words);
}

Error error_of_load(const EtcdOptions& options) {
    return error_of([&] { etcd_coordinator("log", options)->load({}); });
}

class Etcd : public testing::Test {
protected:
    EtcdServer etcd;
    std::shared_ptr<Coordinator> log = at(etcd.url());
};

TEST_F(Etcd, FactsAreOneReadableKeyAndKeepAllTheirBits) {
    EXPECT_EQ(log->load({}).revision, 0);
    const LogFacts stored{.epoch = UINT64_MAX,
                          .set_epoch = UINT64_MAX - 1,
                          .log_id = (1ULL << 53) + 1,
                          .in_sync = {{"2001:db8::1", 1}},
                          .replicas = {{"b", 2}, {"a", 65535}},
                          .trim = 7,
                          .writer = 11,
                          .set_writer = 12,
                          .set_version = 13,
                          .in_sync_ids = {UINT64_MAX - 2},
                          .damaged = {{{"b", 2}, 14}}};
    ASSERT_TRUE(log->store(stored, {}));
    EXPECT_EQ(etcdctl(etcd, "get --prefix /"),
              "/rflush/log/facts\n"
              R"({"damaged":[{"replica":"b:2","sequence":14}],)"
              R"("epoch":18446744073709551615,"format":2,"in_sync":["[2001:db8::1]:1"],)"
              R"("in_sync_ids":[18446744073709551613],)"
              R"("log_id":9007199254740993,"replicas":["b:2","a:65535"],)"
              R"("set_epoch":18446744073709551614,"set_version":13,"set_writer":12,)"
              R"("trim":7,"writer":11})"
              "\n");
    const auto fields = [](const LogFacts& of) {
        return std::tuple(of.epoch, of.set_epoch, of.log_id, of.in_sync, of.replicas, of.trim,
                          of.writer, of.set_writer, of.set_version, of.in_sync_ids, of.damaged);
    };
    EXPECT_EQ(fields(log->load({})), fields(stored));
}

TEST_F(Etcd, OfTheStoresOnOneRevisionOnlyOneSucceeds) {
    constexpr int threads = 4;
    constexpr int each = 10;
    std::vector<std::future<void>> racers(threads);
    for (auto& racer : racers) {
        racer = std::async(std::launch::async, [&] {
            for (int won = 0; won < each;) {
                LogFacts facts = log->load({});
                ++facts.epoch;
                won += log->store(facts, {}) ? 1 : 0;
            }
        });
    }
    for (auto& racer : racers) {
        racer.get();
    }
    const LogFacts facts = log->load({});
    EXPECT_EQ(facts.epoch, threads * each);
    EXPECT_FALSE(log->store({}, {}));
    EXPECT_TRUE(log->store(facts, {}));
    EXPECT_FALSE(log->store(facts, {})) << "the same value still makes a new revision";
}

TEST_F(Etcd, NewerAndNonsensicalFactsAreRefused) {
    const auto error_with = [&](const std::string& value) {
        etcdctl(etcd, "put /rflush/log/facts '" + value + "'");
        return error_of([&] { log->load({}); });
    };
    expect_error(error_with(R"({"format":3})"), Errc::newer_version, "upgrade");
    const std::string start = R"({"format":1,"set_epoch":1,"log_id":1,"trim":0,"replicas":[],)";
    EXPECT_FALSE(error_with(start + R"("epoch":1,"in_sync":["a:1"]})").code());
    for (const std::string& value :
         {std::string(), std::string("\xff"), start + R"("in_sync":[]})",
          start + R"("epoch":-1,"in_sync":[]})", start + R"("epoch":1,"in_sync":["a:b"]})"}) {
        expect_error(error_with(value), Errc::damaged, "/rflush/log/facts");
    }
}

TEST_F(Etcd, NamesOfAnyBytesDoNotCollide) {
    for (const std::string& name : std::vector<std::string>{
             "a", "a/", "a%2F", "a/facts", {"a\0b", 3}, {"a\0c", 3}, "\xff\"", "\xfe\""}) {
        const auto named = at(etcd.url(), patience, name);
        EXPECT_EQ(named->log_name(), name);
        EXPECT_TRUE(named->store({}, {})) << name;
        EXPECT_EQ(named->hold(name, 600s, {}), name);
        EXPECT_EQ(named->holder({}), name);
    }
    EXPECT_EQ(etcdctl(etcd, "del --prefix /rflush/a/"), "2\n");
}

TEST_F(Etcd, OneCandidateGetsTheLeaseAndOnlyItCanFreeIt) {
    std::vector<std::future<std::string>> answers;
    for (const char* candidate : {"a", "b", "c", "d", "e", "f"}) {
        answers.push_back(std::async(std::launch::async,
                                     [&, candidate] { return log->hold(candidate, 600s, {}); }));
    }
    const std::string winner = answers[0].get();
    for (auto& answer : std::span(answers).subspan(1)) {
        EXPECT_EQ(answer.get(), winner);
    }
    const std::string leases = etcdctl(etcd, "lease list | sort");
    EXPECT_EQ(log->hold("standby", 600s, {}), winner);
    EXPECT_EQ(etcdctl(etcd, "lease list | sort"), leases) << "a standby only reads";
    log->release("standby", {});
    EXPECT_EQ(log->holder({}), winner);
    log->release(winner, {});
    EXPECT_EQ(log->holder({}), "");
    EXPECT_EQ(log->hold("standby", 600s, {}), "standby");
}

TEST_F(Etcd, HoldingRenewsTheLease) {
    const auto seconds_left = [&] {
        const std::string text =
            shell(fmt::format("export ETCDCTL_ENDPOINTS={}; etcdctl lease timetolive "
                              "$(etcdctl lease list | tail -1)",
                              etcd.url()));
        return std::stoi(text.substr(text.rfind('(') + 1));
    };
    log->hold("a", 600s, {});
    ASSERT_TRUE(eventually([&] { return seconds_left() < 598; }));
    EXPECT_TRUE(
        eventually([&] { return log->hold("a", 600s, {}) == "a" && seconds_left() > 597; }));
}

TEST_F(Etcd, ALeaseThatIsNotRenewedEnds) {
    EXPECT_EQ(log->hold("dead", 2s, {}), "dead");
    EXPECT_TRUE(eventually([&] { return log->hold("standby", 600s, {}) == "standby"; }));
    EXPECT_EQ(log->hold("dead", 2s, {}), "standby");
}

TEST_F(Etcd, AStandbyWaitsOutTheLastSecondOfALeaseAndNoLess) {
    const auto start = std::chrono::steady_clock::now();
    log->hold("dead", 2s, {});
    std::this_thread::sleep_for(1100ms);
    EXPECT_EQ(log->hold("standby", 600s, {}), "standby");
    EXPECT_GE(std::chrono::steady_clock::now() - start, 2s);
}

TEST_F(Etcd, ALeaseThatIsRenewedInItsLastSecondLasts) {
    log->hold("late", 3s, {});
    std::this_thread::sleep_for(2100ms);
    auto standby = std::async(std::launch::async, [&] { return log->hold("standby", 600s, {}); });
    std::this_thread::sleep_for(100ms);
    EXPECT_EQ(log->hold("late", 3s, {}), "late");
    EXPECT_EQ(standby.get(), "late");
}

TEST_F(Etcd, ARestartLosesNeitherTheFactsNorTheLease) {
    log->store({.epoch = 5}, {});
    log->hold("a", 600s, {});
    etcd.stop();
    expect_error(error_of([&] { log->load({}); }), Errc::no_coordinator, etcd.url());
    etcd.start();
    EXPECT_EQ(log->load({}).epoch, 5);
    EXPECT_EQ(log->hold("b", 600s, {}), "a");
    EXPECT_EQ(log->hold("a", 600s, {}), "a");
}

TEST_F(Etcd, AStopEndsOneWaitAndNoOther) {
    const auto patient = at(etcd.url(), 1h);
    etcd.pause();
    auto other = std::async(std::launch::async, [&] { patient->load({}); });
    const std::stop_source source;
    auto stopped = std::async(std::launch::async, [&] {
        return code_of([&] { patient->hold("a", 2s, source.get_token()); });
    });
    EXPECT_EQ(stopped.wait_for(200ms), std::future_status::timeout);
    source.request_stop();
    EXPECT_EQ(stopped.wait_for(patience), std::future_status::ready);
    etcd.resume();
    EXPECT_EQ(stopped.get(), std::errc::operation_canceled);
    other.get();
}

TEST_F(Etcd, ASlowEtcdIsGivenMoreTime) {
    const auto hasty = at(etcd.url(), 100ms);
    etcd.pause();
    const auto time_to_fail = [&] {
        const auto start = std::chrono::steady_clock::now();
        EXPECT_EQ(code_of([&] { hasty->load({}); }), Errc::no_coordinator);
        return std::chrono::steady_clock::now() - start;
    };
    time_to_fail();
    EXPECT_GE(time_to_fail(), 190ms);
    EXPECT_GE(time_to_fail(), 390ms);
}

TEST_F(Etcd, ItStaysOnOneConnectionToTheEndpointThatWorks) {
    EtcdServer first;
    first.stop();
    const std::string address = etcd.url().substr(std::size("http://") - 1);
    const auto both = at(first.url() + "," + address);
    // The gateway has a connection of its own to that address.
    const auto connections = [&] {
        return shell(
            fmt::format("ss -Htnp dst {} | awk '/pid={},/ {{print $4}}'", address, getpid()));
    };
    ASSERT_TRUE(both->store({.epoch = 1}, {}));
    const std::string before = connections();
    ASSERT_NE(before, "");
    first.start();
    first.pause();
    auto loaded = std::async(std::launch::async, [&] { return both->load({}).epoch; });
    EXPECT_EQ(loaded.wait_for(patience / 2), std::future_status::ready);
    first.stop();
    EXPECT_EQ(loaded.get(), 1);
    EXPECT_EQ(connections(), before);
}

TEST_F(Etcd, AMemberOfAnotherClusterIsRefused) {
    const EtcdServer other;
    const auto mixed = at(etcd.url() + "," + other.url());
    mixed->load({});
    etcd.stop();
    EXPECT_THAT(error_of([&] { mixed->load({}); }).what(), HasSubstr("another cluster"));
}

TEST_F(Etcd, UsersAndRolesAreALastingError) {
    etcdctl(etcd, "user add root:secret");
    etcdctl(etcd, "auth enable");
    expect_error(error_of([&] { log->load({}); }), std::errc::permission_denied, "users and roles");
}

TEST(EtcdEndpoints, Ipv6WorksAndProxiesAreIgnored) {
    const EtcdServer etcd({.origin = "http://[::1]"});
    setenv("http_proxy", nobody_listens.c_str(), 1);
    EXPECT_FALSE(error_of_load({.endpoints = {etcd.url()}, .timeout = patience}).code());
    unsetenv("http_proxy");
}

TEST(EtcdEndpoints, WhatIsNotTheGatewayIsALastingError) {
    const EtcdServer etcd({.arguments = {"--enable-grpc-gateway=false"}});
    expect_error(error_of([&] { at(etcd.url())->load({}); }), Errc::protocol, "JSON gateway");
    expect_error(error_of([&] { at(etcd.url() + "," + nobody_listens)->load({}); }),
                 Errc::no_coordinator, "JSON gateway");
}

TEST(EtcdEndpoints, TheyAreReadAsEtcdctlReadsThem) {
    EXPECT_THAT(detail::member_urls({.endpoints = {"a,b:1", "https://[::1]:2/", "::1"}}),
                testing::ElementsAre("http://a:2379", "http://b:1", "https://[::1]:2",
                                     "http://[::1]:2379"));
    EXPECT_THAT(detail::member_urls({.endpoints = {"a"}, .ca_file = "ca"}),
                testing::ElementsAre("https://a:2379"));
}

TEST(EtcdEndpoints, WrongOptionsAreRefusedAtOnce) {
    const auto refusal = [](const EtcdOptions& options, const std::string& name = "log") {
        return error_of([&] { etcd_coordinator(name, options); });
    };
    for (const char* wrong : {"ftp://a", "a,,b", "http://", "http://a/v3", "a:99999", "me@a"}) {
        EXPECT_EQ(refusal({.endpoints = {wrong}}).code(), Errc::bad_address) << wrong;
    }
    constexpr auto invalid = std::errc::invalid_argument;
    expect_error(refusal({}), invalid, "endpoint");
    expect_error(refusal({.endpoints = {"a"}}, ""), invalid, "name");
    expect_error(refusal({.endpoints = {"a"}, .timeout = 0s}), invalid, "time-out");
    expect_error(refusal({.endpoints = {"a"}, .cert_file = "c"}), invalid, "its key");
    expect_error(refusal({.endpoints = {"http://a"}, .ca_file = "c"}), invalid, "https://");
    expect_error(refusal({.endpoints = {"a"}, .ca_file = "/none"}),
                 std::errc::no_such_file_or_directory, "/none");
}

TEST(EtcdCluster, ItOutlivesOneMemberAndIsSilentWithoutAQuorum) {
    const auto members = EtcdServer::cluster(3);
    const auto log = at(members[0]->url() + "," + members[1]->url() + "," + members[2]->url(), 1s);
    const auto reaches = [&](std::uint64_t epoch) {
        LogFacts facts = log->load({});
        if (std::exchange(facts.epoch, epoch) != epoch) {
            log->store(facts, {});
            return false;
        }
        return log->hold("a", 600s, {}) == "a";
    };
    ASSERT_TRUE(eventually([&] { return reaches(1); }));
    members[0]->pause();
    ASSERT_TRUE(eventually([&] { return reaches(2); }));
    members[1]->stop();
    const auto alone = at(members[2]->url(), 300ms);
    EXPECT_EQ(code_of([&] { alone->hold("a", 600s, {}); }), Errc::no_coordinator);
    EXPECT_EQ(code_of([&] { alone->load({}); }), Errc::no_coordinator);
    members[0]->resume();
    std::uint64_t epoch = 0;
    EXPECT_TRUE(eventually([&] { return (epoch = at(members[0]->url(), 1s)->load({}).epoch); }));
    EXPECT_EQ(epoch, 2) << "the member that was behind answered from its own copy";
}

TEST(EtcdTls, BothEndsAreCheckedAndTheCauseIsNamed) {
    const fixture::TemporaryFolder pem;
    shell(fmt::format("'{}' '{}' 2>&1", CERTIFICATES, pem / ""));
    EtcdServer etcd(
        {.origin = "https://127.0.0.1",
         .arguments = {"--cert-file", pem / "server.pem", "--key-file", pem / "server.key",
                       "--trusted-ca-file", pem / "ca.pem", "--client-cert-auth"}});
    const auto with = [&](const std::string& ca, const std::string& client) {
        return EtcdOptions{.endpoints = {etcd.url()},
                           .ca_file = ca.empty() ? "" : pem / (ca + ".pem"),
                           .cert_file = client.empty() ? "" : pem / (client + ".pem"),
                           .key_file = client.empty() ? "" : pem / (client + ".key"),
                           .timeout = patience};
    };
    const auto log = etcd_coordinator("log", with("ca", "client"));
    EXPECT_TRUE(log->store({.epoch = 1}, {}));
    EXPECT_EQ(log->hold("a", 600s, {}), "a");
    EXPECT_EQ(log->hold("a", 600s, {}), "a");

    constexpr auto denied = std::errc::permission_denied;
    expect_error(error_of_load(with("", "client")), denied, "not trusted");
    expect_error(error_of_load(with("stranger", "client")), denied, "not trusted");
    expect_error(error_of_load(with("ca", "")), denied, "client certificate");
    expect_error(error_of_load(with("ca", "stranger")), denied, "client certificate");
    EtcdOptions wrong = with("ca", "client");
    wrong.key_file = pem / "stranger.key";
    expect_error(error_of_load(wrong), std::errc::invalid_argument, "key file");
    wrong = with("ca", "client");
    wrong.endpoints[0].replace(std::size("https://") - 1, std::size("127.0.0.1") - 1, "localhost");
    expect_error(error_of_load(wrong), denied, "not trusted");
    expect_error(error_of([&] { at(etcd.url().substr(std::size("https://") - 1))->load({}); }),
                 Errc::no_coordinator, "https://");

    const std::string files = fmt::format("--cacert {} --cert {} --key {} ", pem / "ca.pem",
                                          pem / "client.pem", pem / "client.key");
    etcdctl(etcd, files + "user add root:secret");
    etcdctl(etcd, files + "auth enable");
    expect_error(error_of([&] { log->load({}); }), denied, "common name");

    // Saying goodbye on a dead connection must not raise SIGPIPE.
    etcd.stop();
    EXPECT_EQ(code_of([&] { log->load({}); }), Errc::no_coordinator);
}

} // namespace
