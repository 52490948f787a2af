// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <gtest/gtest.h>
#include <rflush/memory.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

namespace model {
namespace {

TEST(Endpoint, TheUsualSpellingsAreRead) {
    EXPECT_EQ(parse_endpoint("host"), (Endpoint{"host", default_port}));
    EXPECT_EQ(parse_endpoint("192.0.2.1:80"), (Endpoint{"192.0.2.1", 80}));
    EXPECT_EQ(parse_endpoint("2001:db8::1", 9), (Endpoint{"2001:db8::1", 9}));
    EXPECT_EQ(parse_endpoint("[2001:db8::1]", 9), (Endpoint{"2001:db8::1", 9}));
    EXPECT_EQ(to_string(parse_endpoint("[fe80::1%eth0]:65535")), "[fe80::1%eth0]:65535");
    for (const char* text : {"", "host:", "host:65536", "host:-1", "host:1x", "[]:1"}) {
        EXPECT_EQ(code_of([&] { parse_endpoint(text); }), Errc::bad_address) << text;
    }
}

class File : public testing::Test {
protected:
    void TearDown() override { std::filesystem::remove(path); }
    const std::string path = "rflush-test-" + std::to_string(getpid());
};

TEST_F(File, IsCreatedAndExtendedButNeverShortened) {
    EXPECT_EQ(code_of([&] { Memory::map(path); }), std::errc::no_such_file_or_directory);
    EXPECT_EQ(code_of([&] { Memory::map(path, 10, Memory::Use::inspect); }),
              std::errc::no_such_file_or_directory);
    EXPECT_EQ(Memory::map(path, 100).bytes().size(), 100U);
    EXPECT_EQ(Memory::map(path, 5000).bytes().size(), 5000U);
    EXPECT_EQ(Memory::map(path, 10).bytes().size(), 10U);
    EXPECT_EQ(Memory::map(path, 9999, Memory::Use::inspect).bytes().size(), 5000U);
    EXPECT_EQ(std::filesystem::file_size(path), 5000U);
}

TEST_F(File, HasOneServer) {
    const Memory served = Memory::map(path, 100);
    EXPECT_EQ(code_of([&] { Memory::map(path); }), std::errc::device_or_resource_busy);
    EXPECT_EQ(Memory::map(path, 0, Memory::Use::inspect).bytes().size(), 100U);
}

TEST(Memory, RamNeverPassesForPersistent) {
    const int fd = memfd_create("rflush-test", 0);
    for (const Memory& memory :
         {Memory::ram(100), Memory::map("/proc/self/fd/" + std::to_string(fd), 100)}) {
        EXPECT_EQ(code_of([&] { memory.persist({0, 1}); }), Errc::not_persistent);
    }
    close(fd);
}

} // namespace
} // namespace model
