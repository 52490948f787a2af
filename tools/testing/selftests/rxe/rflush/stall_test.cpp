// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A disk that stalls holds up only those who wait for it.
#include "raw_client.hpp"
#include "test_disk.hpp"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>

namespace selftest {
namespace {

using namespace std::chrono_literals;
using detail::Status;
using detail::Type;

class StalledDisk : public testing::Test {
protected:
    static constexpr std::uint64_t page = 4096;
    /// Pages below this are cached, so that touching them needs no disk.
    static constexpr std::uint64_t cached = 32 * page;

    explicit StalledDisk(Method method = Method::request, std::size_t max_clients = 100)
        : disk_flush(method == Method::native), options{.timeout = 20s, .method = method},
          served(Memory::map(device.node()), {.max_clients = max_clients,
                                              .on_disconnect = [this](ClientId) { ++departures; },
                                              .on_message =
                                                  [this](ClientId, Bytes message) {
                                                      heard += static_cast<int>(message.size());
                                                  }}) {
        read_text(bystander, 0, cached);
    }

    void SetUp() override {
        if (served.memory.kind() != Memory::Kind::file) {
            skip("the server keeps a copy");
        }
    }

    void TearDown() override { device.heal(); }

    [[nodiscard]] Connection connect() const { return served.connect(options); }

    /// Stalls the disk, and returns once the connection's sync is stuck in it.
    Ticket get_stuck(Connection& connection) {
        device.stall();
        const Ticket ticket = connection.post_durable_write(cached - page, as_bytes("stuck"));
        await_write_back(device.node());
        return ticket;
    }

    /// Returns once the server has seen every request that its device had before.
    void catch_up() { bystander.send({}); }

    void expect_others_to_be_served() {
        const int before = departures;
        {
            Connection newcomer = served.connect({.timeout = 20s, .method = Method::request});
            newcomer.durable_write(page, as_bytes("seen"), Placement::global);
            newcomer.send({});
            EXPECT_EQ(read_text(bystander, page, 4), "seen");
        }
        wait_until([&] { return departures > before; }, "a client to be let go");
    }

    static detail::Header commit_of(std::uint64_t word) {
        return {.type = Type::commit,
                .placement = Placement::persistent,
                .length = page,
                .word = word,
                .value = 1};
    }

    DiskFlush disk_flush;
    TestDevice device;
    ConnectOptions options;
    std::atomic<int> departures = 0;
    std::atomic<int> heard = 0;
    Served served;
    Connection bystander = connect();
};

TEST_F(StalledDisk, ASyncHoldsUpOnlyItsOwnClientsLaterRequests) {
    Connection writer = connect();
    const Ticket flush = get_stuck(writer);
    const Ticket message = writer.post_send(as_bytes("x"));
    expect_others_to_be_served();
    writer.progress();
    EXPECT_FALSE(writer.done(flush));
    EXPECT_EQ(heard, 0);
    device.heal();
    writer.wait(message);
    EXPECT_EQ(heard, 1);
    EXPECT_EQ(device.stored(cached - page, 5), "stuck");
}

TEST_F(StalledDisk, AWordWhosePageMustBeReadHoldsUpNobodyElse) {
    constexpr std::uint64_t far = TestDevice::sectors * 512 - 8;
    RawClient writer(served.endpoint);
    device.stall();
    writer.post({.type = Type::store, .word = far, .value = 7});
    expect_others_to_be_served();
    device.heal();
    EXPECT_EQ(writer.reply(), Status::ok);
    EXPECT_EQ(word_at(served.memory, far), 7U);
}

TEST_F(StalledDisk, WaitingClientsShareTheirSyncs) {
    constexpr std::size_t clients = 6;
    // Only the last has more behind its first. Several such would race for the next sync.
    constexpr std::size_t writes = clients + 3;
    const auto writer_of = [&](std::size_t i) { return std::min(i, clients - 1); };
    Connection first = connect();
    std::vector<Connection> writers;
    while (writers.size() < clients) {
        writers.push_back(connect());
    }
    const std::uint64_t flushes = device.flushes();
    get_stuck(first);
    std::vector<Ticket> tickets(clients);
    for (std::size_t i = 0; i < writes; ++i) {
        tickets[writer_of(i)] =
            writers[writer_of(i)].post_durable_write(i * page, as_bytes("kept"));
    }
    catch_up();
    device.heal();
    for (std::size_t i = 0; i < writes; ++i) {
        writers[writer_of(i)].wait(tickets[writer_of(i)]);
        EXPECT_EQ(device.stored(i * page, 4), "kept") << i;
    }
    // The one that was stuck, one for the clients' first flushes, and one for the others.
    EXPECT_LE(device.flushes() - flushes, 3U);
}

TEST_F(StalledDisk, ASharedSyncThatFailsFailsAllWhoWaited) {
    Connection first = connect();
    RawClient unlucky(served.endpoint);
    RawClient other(served.endpoint);
    get_stuck(first);
    unlucky.write(unlucky.key());
    other.post({.type = Type::flush, .placement = Placement::persistent, .length = 8});
    unlucky.post(commit_of(8 * page));
    catch_up();
    device.fail_at(0);
    EXPECT_EQ(other.reply(), Status::write_back_failed);
    EXPECT_EQ(unlucky.reply(), Status::write_back_failed);
    EXPECT_EQ(word_at(served.memory, 8 * page), 0U);
}

TEST_F(StalledDisk, NoWordOfTheOldClaimantIsStoredAfterAClaim) {
    RawClient older(served.endpoint);
    RawClient newer(served.endpoint);
    ASSERT_EQ(older.ask({.type = Type::claim, .word = page, .value = 1}), Status::ok);
    device.stall();
    older.write(older.key());
    older.post(commit_of(2 * page));
    older.post(commit_of(3 * page));
    await_write_back(device.node());
    newer.post({.type = Type::claim, .word = page, .value = 2, .expected = 1});
    catch_up();
    device.heal();
    ASSERT_EQ(newer.reply(), Status::ok);
    const std::uint64_t at_the_claim = word_at(served.memory, 2 * page);
    wait_until([&] { return departures == 1; }, "the old claimant to be let go");
    ASSERT_EQ(newer.ask(commit_of(4 * page)), Status::ok);
    EXPECT_EQ(word_at(served.memory, 2 * page), at_the_claim);
    EXPECT_EQ(word_at(served.memory, 3 * page), 0U);
}

// Once it has left, no claim could fence it.
TEST_F(StalledDisk, TheCommitOfAClientThatHasLeftIsDropped) {
    {
        Connection writer = connect();
        device.stall();
        writer.post_commit(0, as_bytes("data"), {page, 1});
        await_write_back(device.node());
    }
    wait_until([&] { return departures == 1; }, "the writer to be let go");
    device.heal();
    bystander.commit(0, {}, {2 * page, 1});
    EXPECT_EQ(word_at(served.memory, page), 0U);
}

TEST_F(StalledDisk, AServerMayEndInTheMiddleOfASync) {
    Connection writer = connect();
    const Ticket ticket = get_stuck(writer);
    auto stopping = std::async(std::launch::async, [&] { served.stop(); });
    EXPECT_EQ(code_of([&] { writer.wait(ticket); }), Errc::peer_lost);
    device.heal();
    stopping.get();
    served.restart();
    connect().durable_write(0, as_bytes("again"));
}

TEST(StalledFile, OtherClientsAreServed) {
    TestDisk disk(true);
    const Served served(Memory::map(disk.file(), 8192));
    Connection writer = served.connect({.method = Method::request});
    writer.durable_write(0, as_bytes("first"));
    writer.write(0, as_bytes("stuck"));
    disk.stall();
    const Ticket ticket = writer.post_flush({0, 5});
    {
        const auto heal = [](TestDisk* stalled) { stalled->heal(); };
        const std::unique_ptr<TestDisk, decltype(heal)> healer(&disk);
        await_write_back(disk.file());
        Connection newcomer = served.connect({.timeout = 20s, .method = Method::request});
        EXPECT_EQ(read_text(newcomer, 0, 5), "stuck");
        newcomer.send({});
    }
    writer.wait(ticket);
}

class StalledNativeFlush : public StalledDisk {
protected:
    static constexpr std::size_t max_clients = 4;

    StalledNativeFlush() : StalledDisk(Method::native, max_clients) {}
};

TEST_F(StalledNativeFlush, AClientThatGivesUpHoldsUpNobody) {
    {
        Connection writer = connect();
        get_stuck(writer);
    }
    wait_until([&] { return departures == 1; }, "the writer to be let go");
    expect_others_to_be_served();
}

TEST_F(StalledNativeFlush, ThoseWhoGaveUpDoNotPileUpForEver) {
    const auto is_refused = [&] { return code_of([&] { (void)connect(); }) == Errc::refused; };
    get_stuck(bystander);
    int gave_up = 0;
    const std::error_code end = code_of([&] {
        while (gave_up < 100) {
            {
                Connection writer = connect();
                writer.post_durable_write(cached - page, as_bytes("stuck"));
                writer.receive({}, 100ms); // for its FLUSH to begin
            }
            ++gave_up;
            wait_until([&] { return departures == gave_up; }, "the writer to be let go");
        }
    });
    EXPECT_EQ(end, Errc::refused);
    EXPECT_GT(gave_up, max_clients);
    device.heal();
    wait_until([&] { return !is_refused(); }, "room for a client");
}

TEST(DiskThreads, TakeNoSignalsAndCallNoCallbacks) {
    const ScratchFile file;
    Memory memory = Memory::map(file.path, 4096);
    const std::string host = address_of_device(peer_device_name());
    std::vector<std::thread::id> callers;
    const auto note = [&](auto&&...) { callers.push_back(std::this_thread::get_id()); };
    Server server(memory, {host, 0}, {.on_disconnect = note, .on_message = note});
    auto client = std::async(std::launch::async, [&] {
        Connection connection({host, server.port()}, {.method = Method::request});
        connection.post_commit(8, as_bytes("x"), {0, 1});
        connection.send({});
    });
    wait_until(
        [&] {
            server.poll(100ms);
            return callers.size() == 2;
        },
        "the callbacks");
    client.get();
    EXPECT_EQ(callers, std::vector(2, std::this_thread::get_id()));

    int threads = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        if (read_line(task.path() / "comm").starts_with("rflush-")) {
            std::ifstream status(task.path() / "status");
            for (std::string word; status >> word && word != "SigBlk:";) {
            }
            std::uint64_t blocked = 0;
            status >> std::hex >> blocked;
            for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGRTMAX}) {
                EXPECT_NE(blocked >> (signal - 1) & 1, 0U) << signal;
            }
            ++threads;
        }
    }
    EXPECT_EQ(threads, 2);
}

} // namespace
} // namespace selftest
