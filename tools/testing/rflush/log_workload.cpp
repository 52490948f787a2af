// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The log's workload and recovery check for `rflush-powercut explore`:
//
//     rflush-log-workload FOLDER MEMORY MEMORY
//
// Under emulation, starting a program takes longer than a whole trial. So this one stays, and
// explore's commands write a line to a FIFO in FOLDER, then read "ok" or a reason from `answers`.
//
//     orders: reset PHASE METHOD   forks two servers and a writer, and leads up to the phase
//     go:     (anything)           runs the phase; the cut then kills that process
//     orders: check                judges what the cut has left
#include <rflush/common/fail.hpp>
#include <rflush/log/source.hpp>
#include <rflush/log/writer.hpp>
#include <rflush/rflush.hpp>
#include <rflush/verbs.hpp>

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>

namespace {

using namespace rflush;
using namespace rflush::detail;

/// The smallest region. Its ring has room for four records, and the fifth wraps.
constexpr std::uint64_t region_size = 2 * ring_offset;
constexpr std::size_t replica_count = 2;
using Memories = std::array<Memory, replica_count>;
using Replicas = std::vector<std::size_t>;

std::string data_of(Sequence sequence) {
    std::string data(860 + sequence, '\0');
    for (std::size_t i = 0; i < data.size(); ++i) {
        data[i] = static_cast<char>(1 + (i * 7 + sequence * 31) % 255);
    }
    return data;
}

/// A value that a call changes: after a cut, it is as last acknowledged or as last asked for.
struct Promise {
    std::uint64_t acknowledged = 0;
    std::uint64_t asked = 0;

    [[nodiscard]] bool allows(std::uint64_t value) const {
        return value == acknowledged || value == asked;
    }
};

/// What the writer knew when it was killed. It is in shared memory, where no cut reaches.
struct Ledger {
    Promise first{1, 1};
    Promise last;
    std::uint64_t epoch = 0;
    std::array<std::uint64_t, 16> epoch_of_record{};
    std::array<bool, replica_count> in_set{};
    std::array<Sequence, replica_count> last_on{};
};

/// Two servers and their writers, whose calls it records in the ledger.
class Cluster {
public:
    Cluster(Memories& memories, Method method, Ledger& ledger)
        : memories_(memories), ledger_(ledger), options_{.method = method, .source = "192.0.2.1"} {
        ledger_ = {};
        for (Memory& memory : memories_) {
            std::ranges::fill(memory.bytes(), std::byte{});
        }
    }

    /// The last writer stays connected, so the takeover has to fence it.
    void open(const Replicas& replicas) {
        std::vector<Endpoint> endpoints;
        for (const std::size_t replica : replicas) {
            endpoints.push_back(endpoint(replica));
        }
        writers_.emplace_back(endpoints, LogOptions{.connection = options_});
        acknowledge();
    }

    void append(std::size_t count) {
        ask_to_append(count);
        acknowledge();
    }

    void trim(Sequence first) {
        ask_to_trim(first);
        acknowledge();
    }

    void add(std::size_t replica) {
        log().add(endpoint(replica));
        acknowledge();
    }

    void drop(std::size_t replica) {
        log().drop(endpoint(replica));
        acknowledge();
    }

    /// Leaves a ring whose records, 3 to 6, go round its end.
    void wrap() {
        append(4 - log().last());
        trim(3);
        append(2);
    }

    // A writer that stops between storing a word and flushing it. Its call is made in full, and
    // the word is taken back behind the servers' backs. store_last_word() stores it on replica 0.
    void stop_in_append() {
        stop_in([&] { ask_to_append(1); });
    }

    void stop_in_trim(Sequence first) {
        stop_in([&] { ask_to_trim(first); });
    }

    void stop_in_creation() {
        writers_.emplace_back(std::vector{endpoint(0)}, LogOptions{.connection = options_});
        take_back(magic_offset, creating_magic);
    }

    void store_last_word() { stopped_->atomic_write(last_word_); }

private:
    Log& log() { return writers_.back(); }

    Endpoint endpoint(std::size_t replica) {
        std::optional<Server>& server = servers_.at(replica);
        if (!server) {
            server.emplace(memories_.at(replica), Endpoint{"192.0.2.2", 0});
            std::thread([&server] { server->run(); }).detach();
        }
        return {"192.0.2.2", server->port()};
    }

    void ask_to_append(std::size_t count) {
        while (count-- > 0) {
            const Sequence sequence = ++ledger_.last.asked;
            ledger_.epoch_of_record.at(sequence) = log().epoch();
            log().stage(as_bytes(data_of(sequence)));
        }
        log().sync();
    }

    void ask_to_trim(Sequence first) {
        ledger_.first.asked = first;
        log().trim(first);
    }

    // Each entry is true by itself, so a cut may come between any two.
    void acknowledge() {
        ledger_.first.acknowledged = log().first();
        ledger_.last.acknowledged = log().last();
        ledger_.epoch = log().epoch();
        for (std::size_t i = 0; i < replica_count; ++i) {
            ledger_.in_set.at(i) =
                servers_.at(i) && std::ranges::count(log().replicas(), endpoint(i)) != 0;
            if (ledger_.in_set.at(i)) {
                ledger_.last_on.at(i) = log().last();
            }
        }
    }

    [[nodiscard]] Le64& word_at(std::size_t replica, std::uint64_t offset) const {
        return *reinterpret_cast<Le64*>(&memories_.at(replica).bytes()[offset]);
    }

    void stop_in(const std::function<void()>& call) {
        const std::array<Le64, 2> before{word_at(0, commit_offset), word_at(1, commit_offset)};
        call();
        take_back(commit_offset, before[0]);
        word_at(1, commit_offset) = before[1];
    }

    void take_back(std::uint64_t offset, std::uint64_t before) {
        last_word_ = {offset, word_at(0, offset)};
        word_at(0, offset) = before;
        stopped_ = std::make_unique<Connection>(endpoint(0), options_);
    }

    Memories& memories_;
    Ledger& ledger_;
    ConnectOptions options_;
    std::array<std::optional<Server>, replica_count> servers_;
    std::vector<Log> writers_;
    std::unique_ptr<Connection> stopped_;
    Word last_word_;
};

/// Only what a phase does after it has called `start` is explored.
using Start = const std::function<void()>&;

void create(Cluster& cluster, Start start) {
    start();
    cluster.open({0});
}

void append(Cluster& cluster, Start start) {
    cluster.open({0, 1});
    start();
    cluster.append(2);
}

void wrap(Cluster& cluster, Start start) {
    cluster.open({0});
    cluster.append(4);
    cluster.trim(3);
    start();
    cluster.append(2);
}

/// The append overwrites what was trimmed.
void trim(Cluster& cluster, Start start) {
    cluster.open({0});
    cluster.wrap();
    start();
    cluster.trim(5);
    cluster.append(1);
}

/// The last record is on one replica, and not safe even there. The takeover copies it.
void take_over(Cluster& cluster, Start start) {
    cluster.open({0, 1});
    cluster.append(1);
    cluster.stop_in_append();
    start();
    cluster.store_last_word();
    cluster.open({0, 1});
}

/// The takeover reuses the slot that the last safe commit word names.
void take_over_a_trim(Cluster& cluster, Start start) {
    cluster.open({0});
    cluster.append(2);
    cluster.stop_in_trim(2);
    start();
    cluster.store_last_word();
    cluster.open({0});
}

void take_over_a_creation(Cluster& cluster, Start start) {
    cluster.stop_in_creation();
    start();
    cluster.store_last_word();
    cluster.open({0});
}

/// The copy overwrites records that the lagging replica has not yet trimmed.
void add_lagging(Cluster& cluster, Start start) {
    cluster.open({0, 1});
    cluster.append(3);
    cluster.drop(1);
    cluster.wrap();
    start();
    cluster.add(1);
}

void add_blank(Cluster& cluster, Start start) {
    cluster.open({0});
    cluster.wrap();
    start();
    cluster.add(1);
}

void play(const std::string& phase, Cluster& cluster, Start start) {
    const std::map<std::string, void (*)(Cluster&, Start)> phases{
        {"create", create},
        {"append", append},
        {"wrap", wrap},
        {"trim", trim},
        {"takeover", take_over},
        {"takeover-of-trim", take_over_a_trim},
        {"takeover-of-creation", take_over_a_creation},
        {"lagging", add_lagging},
        {"blank", add_blank},
    };
    phases.at(phase)(cluster, start);
}

/// A copy of a region, so that each check starts from what the cut left.
class CopyChannel final : public Channel {
public:
    explicit CopyChannel(MutableBytes bytes) : bytes_(bytes) {}

    [[nodiscard]] RegionInfo region() const override { return {bytes_.size()}; }
    void post(Operation&& operation) override {
        const MutableBytes range = bytes_.subspan(operation.range.offset, operation.range.length);
        std::ranges::copy(operation.data.bytes, range.begin());
        if (operation.kind == Operation::Kind::commit || operation.kind == Operation::Kind::claim) {
            std::ranges::copy(bytes_of(Le64(operation.word.value)), &bytes_[operation.word.offset]);
        }
        done_.push_back({{range.begin(), range.end()}});
    }
    void collect(std::vector<Completion>& completions) override {
        completions = std::exchange(done_, {});
    }
    bool arm() override { return true; }
    [[nodiscard]] std::array<pollfd, 2> descriptors() const override { return {}; }
    void take_events(std::span<const pollfd> /*fds*/) override {}
    [[nodiscard]] bool closed_by_peer() const override { return false; }

private:
    MutableBytes bytes_;
    std::vector<Completion> done_;
};

void require(bool holds, std::string_view what, std::uint64_t value) {
    if (!holds) {
        fail(Errc::damaged, "{} {}", what, value);
    }
}

/// A replica outside the set may lag, but has to keep what it had. It is never damaged.
void check_replica(Bytes region, const Ledger& ledger, std::size_t replica) {
    LocalSource source(region);
    const LogHeader header = read_header(source);
    const bool in_set = ledger.in_set.at(replica);
    if (header.is_blank()) {
        require(!in_set && ledger.last_on.at(replica) == 0, "the log is gone from replica",
                replica);
        return;
    }
    const Sequence first = header.state.head.sequence;
    Sequence last = first - 1;
    LogReader(region).read(first, [&](const Record& record) {
        ++last;
        require(record.sequence == last && as_text(record.data) == data_of(last) &&
                    record.epoch == ledger.epoch_of_record.at(last),
                "something else is in place of record", last);
        return true;
    });
    require(last >= ledger.last_on.at(replica), "acknowledged records are lost after", last);
    if (in_set) {
        require(ledger.last.allows(last), "no batch ended with record", last);
        require(ledger.first.allows(first), "a trim does not hold: the first record is", first);
        require(header.claim >= ledger.epoch, "the claim is back at epoch", header.claim);
        require(header.state.epoch >= ledger.epoch, "the state is back at epoch",
                header.state.epoch);
    }
}

/// After a takeover of these replicas, and one more append, each of them must have everything.
void check_takeover(const Memories& memories, Ledger ledger, const Replicas& replicas) {
    std::array<std::vector<std::byte>, replica_count> copies;
    std::vector<Endpoint> endpoints;
    for (const std::size_t replica : replicas) {
        const Bytes bytes = memories.at(replica).bytes();
        copies.at(replica).assign(bytes.begin(), bytes.end());
        endpoints.push_back({"replica", static_cast<std::uint16_t>(replica)});
    }
    Writer writer(
        [&](const Endpoint& at, const ConnectOptions&, const std::stop_token&) {
            return std::make_unique<CopyChannel>(copies.at(at.port));
        },
        {.replicas = endpoints});
    require(writer.epoch() > ledger.epoch, "a takeover reuses epoch", writer.epoch());
    require(ledger.last.allows(writer.last()), "a takeover ends the log at", writer.last());
    const auto check_all = [&] {
        ledger.last = {writer.last(), writer.last()};
        for (const std::size_t replica : replicas) {
            check_replica(copies.at(replica), ledger, replica);
        }
    };
    ledger.in_set.fill(true);
    ledger.epoch = writer.epoch();
    check_all();

    const Sequence next = writer.last() + 1;
    const std::string data = data_of(next);
    writer.trim(next);
    writer.stage(std::array{as_bytes(data)});
    writer.sync();
    ledger.first = {next, next};
    ledger.epoch_of_record.at(next) = writer.epoch();
    check_all();
}

/// Any one replica of the set has to suffice.
void check(const Memories& memories, const Ledger& ledger) {
    for (std::size_t replica = 0; replica < replica_count; ++replica) {
        check_replica(memories.at(replica).bytes(), ledger, replica);
        if (ledger.in_set.at(replica) || ledger.epoch == 0) {
            check_takeover(memories, ledger, {replica});
        }
    }
    check_takeover(memories, ledger, {0, 1});
}

std::string await_line(const char* fifo) {
    std::string line;
    std::getline(std::ifstream(fifo), line);
    return line;
}

void answer(std::string_view text) {
    std::ofstream("answers") << text << '\n';
}

void answer_for(const std::function<void()>& action) {
    try {
        action();
        answer("ok");
    } catch (const std::exception& problem) {
        answer(problem.what());
    }
}

/// The regions must outlive the workload, or the last cut could not reach them.
[[noreturn]] void run(Cluster& cluster, const std::string& phase) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    answer_for([&] {
        play(phase, cluster, [] {
            answer("ok");
            await_line("go");
        });
    });
    for (;;) {
        pause();
    }
}

[[noreturn]] void take_orders(Memories& memories, Ledger& ledger) {
    for (;;) {
        std::string order;
        std::string phase;
        std::string method;
        std::istringstream(await_line("orders")) >> order >> phase >> method;
        if (order == "check") {
            answer_for([&] { check(memories, ledger); });
        } else if (const pid_t child = fork(); child == 0) {
            Cluster cluster(memories, method == "native" ? Method::native : Method::request,
                            ledger);
            run(cluster, phase);
        } else {
            verbs::check(child < 0 ? -1 : 0, "fork");
            waitpid(child, nullptr, 0);
        }
    }
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() != 1 + replica_count) {
        fail(invalid_argument(), "usage: rflush-log-workload FOLDER MEMORY MEMORY");
    }
    Memories memories{Memory::map(words[1], region_size), Memory::map(words[2], region_size)};
    void* shared =
        mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    verbs::check(shared == MAP_FAILED ? -1 : 0, "map the ledger");
    ibv_free_device_list(ibv_get_device_list(nullptr)); // loads the providers, once for all trials
    std::filesystem::create_directory(words[0]);
    std::filesystem::current_path(words[0]);
    for (const char* fifo : {"orders", "go", "answers"}) {
        verbs::check(mkfifo(fifo, S_IRUSR | S_IWUSR), "make a FIFO");
    }
    fmt::print(stderr, "ready\n");
    take_orders(memories, *new (shared) Ledger);
} catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return 1;
}
