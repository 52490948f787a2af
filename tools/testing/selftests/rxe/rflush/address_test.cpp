// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One server on several addresses, some of them read-only.
#include "raw_client.hpp"

namespace selftest {
namespace {

using namespace std::chrono_literals;

TEST(Addresses, AllLeadToOneRegionAndShareTheLimitOfClients) {
    Served served(Memory::ram(4096), {.max_clients = 3});
    const Endpoint six =
        served.listen({address_of_device(peer_device_name(), AF_INET6), served.endpoint.port});
    const Endpoint other_port = served.listen({served.endpoint.host, 0});
    Connection first = served.connect();
    Connection second(six);
    Connection third(other_port);
    first.write(0, as_bytes("a"));
    second.write(1, as_bytes("b"));
    EXPECT_EQ(read_text(third, 0, 2), "ab");
    EXPECT_EQ(code_of([&] { Connection{six}; }), Errc::refused);
}

TEST(Addresses, OneThatIsRefusedLeavesTheOthersServing) {
    Served served(Memory::ram(4096));
    EXPECT_EQ(code_of([&] { served.listen(served.endpoint); }), std::errc::address_in_use);
    EXPECT_EQ(code_of([&] { served.listen({"0.0.0.0", served.endpoint.port}); }),
              std::errc::address_in_use);
    served.resume();
    served.connect().send({});
}

TEST(Addresses, LaterOnesInheritEverySettingButReadOnly) {
    Memory memory = Memory::ram(4096);
    const std::string host = address_of_device(peer_device_name());
    Server server(memory, {host, 0}, {}, {setting::read_only(), setting::max_message(2000)});
    EXPECT_FALSE(server.offers(Placement::global, Method::request));
    const Endpoint first{host, server.port()};
    const Endpoint second{host, server.listen({host, 0})};
    EXPECT_TRUE(server.offers(Placement::global, Method::request));
    const std::jthread serving([&](const std::stop_token& stop) { server.run(stop); });
    EXPECT_TRUE(Connection(first).read_only());
    EXPECT_FALSE(Connection(second).read_only());
    EXPECT_EQ(code_of([&] { Connection(second, {.max_message = 2001}); }), Errc::refused);
}

class ReadOnly : public testing::TestWithParam<bool> {
protected:
    ScratchFile file;
    Served served{GetParam() ? Memory::map(file.path, region_size) : blank_dax()};
    Endpoint for_readers = served.listen({served.endpoint.host, 0}, {setting::read_only()});
};

INSTANTIATE_TEST_SUITE_P(Served, ReadOnly, testing::Bool(),
                         [](const auto& one) { return one.param ? "file" : "dax"; });

TEST_P(ReadOnly, AWriteIsRefusedAtOnceAndTheConnectionStays) {
    Connection reader(for_readers, {.method = Method::native});
    EXPECT_EQ(read_text(reader, 0, 3), std::string(3, '\0'));
    served.connect().durable_write(0, as_bytes("new"));
    EXPECT_TRUE(says(message_of([&] { reader.post_write(0, as_bytes("x")); }), "read-only"));
    EXPECT_EQ(code_of([&] { reader.post_atomic_write({0, 1}); }), Errc::read_only);
    EXPECT_EQ(code_of([&] { reader.post_commit(8, {}, {0, 1}); }), Errc::read_only);
    EXPECT_EQ(code_of([&] { reader.post_flush_region(Placement::global); }), Errc::read_only);
    EXPECT_EQ(code_of([&] { erase_log(reader); }), Errc::read_only);
    EXPECT_EQ(reader.method(Placement::global), std::nullopt);
    reader.send({});
    EXPECT_EQ(read_text(reader, 0, 3), "new");
}

TEST_P(ReadOnly, TheDeviceRefusesAWriteWithEitherKey) {
    RawClient writer(served.endpoint);
    RawClient reader(for_readers);
    EXPECT_EQ(reader.write(reader.key()), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(RawClient(for_readers).write(writer.key()), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(word_at(served.memory, 0), 0U);
    EXPECT_EQ(writer.write(writer.key()), IBV_WC_SUCCESS);
}

TEST_P(ReadOnly, AReaderFollowsTheLogAndCannotFenceItsWriter) {
    using detail::Type;
    Log log({served.endpoint});
    log.append(as_bytes("one"));
    EXPECT_EQ(code_of([&] { Log({for_readers}); }), Errc::read_only);
    constexpr std::uint64_t word = region_size - 8;
    for (const Type type : {Type::flush, Type::store, Type::commit, Type::claim}) {
        EXPECT_EQ(
            RawClient(for_readers)
                .ask({.type = type, .placement = Placement::persistent, .word = word, .value = 1}),
            detail::Status::read_only);
    }
    EXPECT_EQ(word_at(served.memory, word), 0U);
    log.append(as_bytes("two"));
    std::string records;
    LogReader(for_readers).read(1, [&](const Record& record) {
        records += as_text(record.data);
        return true;
    });
    EXPECT_EQ(records, "onetwo");
}

} // namespace
} // namespace selftest
