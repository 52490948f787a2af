// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rig.hpp"

#include <rflush/etcd.hpp>

#include <sys/timerfd.h>

namespace rig {

/// The way from one machine to etcd.
class Machine::Gate final : public Coordinator {
public:
    explicit Gate(Machine& machine) : machine_(machine), etcd_(machine.rig.coordinator()) {}

    [[nodiscard]] std::string log_name() const override { return etcd_->log_name(); }
    LogFacts load(const std::stop_token& stop) override { return etcd().load(stop); }
    std::string holder(const std::stop_token& stop) override { return etcd().holder(stop); }

    bool store(const LogFacts& facts, const std::stop_token& stop) override {
        const Stores fate = machine_.stores;
        const bool stored = fate != Stores::delayed && etcd().store(facts, stop);
        if (const std::scoped_lock lock(machine_.mutex_);
            fate == Stores::delayed && !machine_.delayed_) {
            machine_.delayed_ = facts;
        }
        ++machine_.stores_tried;
        if (fate != Stores::answered) {
            throw Error(Errc::no_coordinator, "etcd's answer is lost");
        }
        return stored;
    }

    std::string hold(const std::string& candidate, std::chrono::seconds time,
                     const std::stop_token& stop) override {
        return etcd().hold(candidate, time, stop);
    }

    void release(const std::string& candidate, const std::stop_token& stop) override {
        etcd().release(candidate, stop);
    }

private:
    Coordinator& etcd() {
        if (!machine_.reaches_etcd) {
            throw Error(Errc::no_coordinator, "etcd is out of reach");
        }
        return *etcd_;
    }

    Machine& machine_;
    std::shared_ptr<Coordinator> etcd_;
};

/// A connection of the model's, for a thread of the log's.
class Machine::Line final : public detail::Stream {
public:
    Line(Machine& machine, std::string name, std::chrono::milliseconds timeout,
         std::stop_token stop)
        : machine_(machine), name_(std::move(name)), timeout_(timeout), stop_(std::move(stop)) {
        await({Path::clear});
        const itimerspec each_millisecond{{0, 1'000'000}, {0, 1'000'000}};
        timerfd_settime(timer_.get(), 0, &each_millisecond, nullptr);
        inner_ = machine_.rig.with_world([&](model::World& world) { return world.connect(name_); });
    }
    Line(const Line&) = delete;
    Line& operator=(const Line&) = delete;
    ~Line() override {
        machine_.rig.with_world([&](model::World&) { inner_.reset(); });
    }

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] std::uint64_t size() const override {
        return machine_.rig.with_world([&](model::World&) { return inner_->size(); });
    }
    void read(std::uint64_t offset, MutableBytes data) override {
        machine_.bytes_read += data.size();
        answered([&] { inner_->read(offset, data); });
    }
    void flush(Range range) override {
        answered([&] { inner_->flush(range); });
    }
    void wait() override {
        answered([&] { inner_->wait(); });
    }
    void post_write(std::uint64_t offset, Bytes data) override {
        posted([&] { inner_->post_write(offset, data); });
    }
    void post_durable_write(std::uint64_t offset, Bytes data) override {
        posted([&] { inner_->post_durable_write(offset, data); });
    }
    void post_commit(std::uint64_t offset, Bytes data, Word word) override {
        posted([&] { inner_->post_commit(offset, data, word); });
        ++machine_.commits;
    }
    bool claim(Word word, std::uint64_t expected) override {
        await({Path::clear});
        return machine_.rig.with_world(
            [&](model::World&) { return inner_->claim(word, expected); });
    }
    std::optional<std::uint64_t> look_again(std::uint64_t offset) override {
        return machine_.rig.with_world([&](model::World&) {
            return machine_.path(name_) == Path::clear ? inner_->look_again(offset) : std::nullopt;
        });
    }
    void start_streaming(std::chrono::milliseconds timeout) override { timeout_ = timeout; }
    void mark() override { inner_->mark(); }
    int fd() override { return timer_.get(); }

    // What was posted waits for a while, so that a fault can come in between.
    std::size_t take_marks() override {
        const Path path = machine_.path(name_);
        if (!detail::consume(timer_) || path == Path::dark || path == Path::mute) {
            return 0;
        }
        return machine_.rig.with_world([&](model::World&) { return inner_->take_marks(); });
    }

private:
    void await(std::initializer_list<Path> paths) const {
        for (const detail::Deadline deadline(timeout_);
             std::ranges::count(paths, machine_.path(name_)) == 0; detail::pause_for(2ms, stop_)) {
            if (deadline.left() == 0) {
                throw Error(Errc::timed_out, name_ + " does not answer");
            }
        }
    }
    void answered(const std::function<void()>& step) const {
        await({Path::clear, Path::stopped});
        machine_.rig.with_world([&](model::World&) { step(); });
    }
    void posted(const std::function<void()>& step) const {
        await({Path::clear, Path::stopped, Path::mute});
        machine_.rig.with_world([&](model::World&) { step(); });
    }

    Machine& machine_;
    std::string name_;
    std::chrono::milliseconds timeout_;
    std::stop_token stop_;
    detail::Fd timer_{timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "make a timer"};
    std::unique_ptr<detail::Stream> inner_;
};

std::vector<Endpoint> endpoints(const Names& names) {
    std::vector<Endpoint> all(names.size());
    std::ranges::transform(names, all.begin(), [](const auto& name) { return Endpoint{name}; });
    return all;
}

bool eventually(const std::function<bool()>& condition) {
    for (const detail::Deadline deadline(40s); !condition(); std::this_thread::sleep_for(5ms)) {
        if (deadline.left() == 0) {
            return false;
        }
    }
    return true;
}

Machine::Machine(Rig& rig)
    : rig(rig),
      options{.replicas = endpoints({"a", "b", "c"}), .replica_timeout = 300ms, .lease = 2s},
      coordinator(std::make_shared<Gate>(*this)) {
    options.on_notice = [this](const std::string& text) {
        const std::scoped_lock lock(mutex_);
        notices_.push_back(text);
    };
}

detail::Dial Machine::dial() {
    return [this](const Endpoint& replica, const ConnectOptions& how, const std::stop_token& stop) {
        return std::make_unique<Line>(*this, replica.host, how.timeout, stop);
    };
}

std::unique_ptr<Leader> Machine::lead() {
    return std::make_unique<Leader>(coordinator, options, dial());
}

std::future<std::unique_ptr<Leader>> Machine::stand_by() {
    return std::async(std::launch::async, [this] { return lead(); });
}

Follower Machine::follow() {
    return {coordinator, options, dial()};
}

detail::Context Machine::context() {
    return {options, dial()};
}

void Machine::set_path(const std::string& replica, Path path) {
    const std::scoped_lock lock(mutex_);
    paths_[replica] = path;
}

Path Machine::path(const std::string& replica) const {
    const std::scoped_lock lock(mutex_);
    return paths_.contains(replica) ? paths_.at(replica) : Path::clear;
}

bool Machine::deliver_store() {
    const std::scoped_lock lock(mutex_);
    return rig.coordinator()->store(delayed_.value(), {});
}

bool Machine::was_told(const std::string& text) const {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(
        notices_, [&](const std::string& one) { return one.find(text) != std::string::npos; });
}

void Rig::replace(const std::string& name, std::size_t size) {
    const std::scoped_lock lock(mutex);
    model::Region& region = world.regions.at(name);
    region = {
        .visible = model::Image(size), .durable = model::Image(size), .boots = region.boots + 1};
}

void Rig::cut_power(const std::string& name) {
    const std::scoped_lock lock(mutex);
    world.regions.at(name).cut_power(world.random);
}

Records Rig::records_on(const std::string& name) {
    const std::scoped_lock lock(mutex);
    return model::records_of(world.regions.at(name).durable);
}

Names Rig::in_sync() {
    Names names;
    for (const Endpoint& replica : coordinator()->load({}).in_sync) {
        names.push_back(replica.host);
    }
    std::ranges::sort(names);
    return names;
}

void Rig::await_in_sync(const Names& names) {
    ASSERT_TRUE(eventually([&] { return in_sync() == names; }))
        << testing::PrintToString(in_sync());
}

std::shared_ptr<Coordinator> Rig::coordinator(const std::string& name) {
    return etcd_coordinator(name, {.endpoints = {etcd.url()}, .timeout = 5s});
}

Sequence append(Leader& leader, const std::string& text) {
    const AppendTicket ticket = post(leader, text);
    EXPECT_TRUE(leader.wait(ticket, 40s)) << leader.why_waiting();
    return ticket.sequence;
}

AppendTicket post(Leader& leader, const std::string& text) {
    return leader.post_append(std::array{as_bytes(text)});
}

namespace {

RecordVisitor into(Records& records) {
    return [&](const Record& record) {
        return records.emplace(record.sequence, as_text(record.data)).second;
    };
}

} // namespace

Records records_of(Leader& leader) {
    Records records;
    const Sequence first = leader.term().lock().backlog.history().head().sequence;
    leader.read(first, into(records));
    return records;
}

Records records_of(Follower& follower, Sequence from) {
    Records records;
    const Sequence next = follower.read(from, into(records));
    EXPECT_EQ(next, from + records.size());
    return records;
}

Records numbered(const Names& texts) {
    Records records;
    for (const std::string& text : texts) {
        records.emplace(records.size() + 1, text);
    }
    return records;
}

} // namespace rig
