// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "thrown.hpp"

#include <rflush/server/access_control.hpp>

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace rflush::detail {
namespace {

Gid address(const std::string& text) {
    Gid gid{};
    const std::string six = text.find(':') == std::string::npos ? "::ffff:" + text : text;
    EXPECT_EQ(inet_pton(AF_INET6, six.c_str(), gid.data()), 1) << text;
    return gid;
}

bool admits(const std::string& entry, const std::string& client) {
    return AllowList({entry}).contains(address(client));
}

TEST(AllowList, TakesWhatPeopleType) {
    for (const char* entry : {"192.0.2.7", "192.0.2.1/24", "192.0.2.6/31", "Any", "0.0.0.0/0",
                              "::FFFF:192.0.2.7", "10.0.0.0/8, 192.0.2.7", " 192.0.2.7\r\n"}) {
        EXPECT_TRUE(admits(entry, "192.0.2.7")) << entry;
    }
    for (const char* entry : {"2001:DB8::7", "[2001:db8::7]", "2001:db8::/33", "any", "::/0"}) {
        EXPECT_TRUE(admits(entry, "2001:db8::7")) << entry;
    }
    EXPECT_TRUE(admits("localhost", "127.0.0.1"));
}

TEST(AllowList, AdmitsNoMoreThanItNames) {
    for (const char* entry : {"192.0.2.6", "192.0.2.8/29", "::/0", "localhost"}) {
        EXPECT_FALSE(admits(entry, "192.0.2.7")) << entry;
    }
    EXPECT_FALSE(admits("0.0.0.0/0", "2001:db8::7"));
}

TEST(AllowList, RefusesWhatIsUnclear) {
    for (const char* entry : {"", " , ", "10/8", "10.1", "010.0.0.1", "0x7f000001", "192.0.2.256",
                              "192.0.2.0/33", "192.0.2.0/", "192.0.2.0/-1", "192.0.2.*", "::/129",
                              "192.0.2.1:7471", "192.0.2.0/255.255.255.0", "192.0.2.1-9", "a/8"}) {
        EXPECT_EQ(thrown::code_of([&] { AllowList({entry}); }), std::errc::invalid_argument)
            << entry;
    }
}

TEST(AllowList, APrefixComparesExactlyItsBits) {
    EXPECT_TRUE(rc::check([](std::uint32_t network) {
        const unsigned int bits = *rc::gen::inRange(0U, 33U);
        const unsigned int flipped = *rc::gen::inRange(0U, 32U);
        const auto text = [](std::uint32_t value) -> std::string {
            return inet_ntoa({htonl(value)});
        };
        RC_ASSERT(admits(text(network) + "/" + std::to_string(bits),
                         text(network ^ (0x80000000U >> flipped))) == (flipped >= bits));
    }));
}

class Challenges : public testing::Test {
protected:
    Hello answer(const Path& signed_for) {
        const Challenge challenge = control.judge({}, path, now).challenge;
        Hello hello{.serial = challenge.serial};
        hello.proof = proof_for(options.key, hello, challenge.nonce, signed_for);
        return hello;
    }
    Status judge(const Hello& hello) { return control.judge(hello, path, now).status; }

    ServerOptions options{.key = Key(as_bytes("sixteen bytes, or more"))};
    AccessControl control{options, false};
    Path path{address("192.0.2.1"), address("192.0.2.2"), default_port};
    AccessControl::Time now{};
};

TEST_F(Challenges, AreAnsweredOnceAndInAnyOrder) {
    const Hello first = answer(path);
    const Hello second = answer(path);
    EXPECT_EQ(judge(second), Status::ok);
    EXPECT_EQ(judge(first), Status::ok);
    for (int tenths = 0; tenths < 12; ++tenths, now += std::chrono::seconds(6)) {
        EXPECT_EQ(judge(first), Status::key_needed);
    }
}

TEST_F(Challenges, ExpireAndDoNotOutliveTheirServer) {
    const Hello hello = answer(path);
    EXPECT_EQ(AccessControl(options, false).judge(hello, path, now).status, Status::key_needed);
    now += AccessControl::challenge_lifetime + std::chrono::seconds(1);
    EXPECT_EQ(judge(hello), Status::key_needed);
}

TEST_F(Challenges, CannotBeRelayedByAnotherServer) {
    const Gid other = address("192.0.2.3");
    for (const Path& wrong :
         {Path{other, path.server, path.port}, Path{path.client, other, path.port},
          Path{path.client, path.server, 1}}) {
        EXPECT_EQ(judge(answer(wrong)), Status::wrong_key);
    }
}

} // namespace
} // namespace rflush::detail
