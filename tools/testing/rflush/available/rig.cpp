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

/// A writer's connection to one of the model's regions.
class Machine::Line final : public detail::Channel {
public:
    Line(Machine& machine, std::string name) : machine_(machine), name_(std::move(name)) {
        const itimerspec each_millisecond{{0, 1'000'000}, {0, 1'000'000}};
        timerfd_settime(timer_.get(), 0, &each_millisecond, nullptr);
        link_ = machine_.rig.with_world([&](model::World& world) { return world.connect(name_); });
    }

    [[nodiscard]] detail::RegionInfo region() const override {
        return machine_.rig.with_world([&](model::World&) { return info_of(link_->region); });
    }
    void post(detail::Operation&& operation) override { queued_.push_back(std::move(operation)); }
    bool arm() override { return false; }
    [[nodiscard]] std::array<pollfd, 2> descriptors() const override {
        return {pollfd{timer_.get(), POLLIN, 0}, pollfd{-1, 0, 0}};
    }
    void take_events(std::span<const pollfd> /*fds*/) override {
        is_due_ |= detail::consume(timer_);
    }
    [[nodiscard]] bool closed_by_peer() const override { return false; }

    // What was posted waits for the timer, so that a fault can come in between.
    void collect(std::vector<detail::Completion>& completions) override {
        const Path path = machine_.path(name_);
        const bool is_due = std::exchange(is_due_, false);
        if (path == Path::dark) {
            return;
        }
        machine_.rig.with_world([&](model::World&) {
            for (; !queued_.empty(); queued_.pop_front()) {
                using Kind = detail::Operation::Kind;
                const detail::Operation& next = queued_.front();
                machine_.commits += next.kind == Kind::commit ? 1 : 0;
                machine_.bytes_read += next.kind == Kind::read ? next.range.length : 0;
                link_->post(next);
            }
            if (is_due &&
                (path == Path::clear || (path == Path::stopped && !link_->has_claim_pending()))) {
                while (link_->is_busy()) {
                    link_->deliver_one();
                }
                link_->collect(completions);
            }
        });
    }

    static detail::RegionInfo info_of(const model::Region& region) {
        return {region.visible.size(), detail::address_of(&region)};
    }

private:
    Machine& machine_;
    std::string name_;
    detail::Fd timer_{timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "make a timer"};
    bool is_due_ = false;
    std::deque<detail::Operation> queued_;
    std::shared_ptr<model::Link> link_;
};

/// A follower's or an operator's.
class Machine::Reader final : public detail::Source {
public:
    Reader(Machine& machine, std::string name, std::chrono::milliseconds timeout,
           std::stop_token stop)
        : machine_(machine), name_(std::move(name)), timeout_(timeout), stop_(std::move(stop)),
          region_(machine.rig.world.regions.at(name_)) {
        machine_.rig.with_world([&](model::World&) {
            boots_ = region_.boots;
            info_ = Line::info_of(region_);
        });
    }

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] std::uint64_t size() const override { return info_.size; }
    [[nodiscard]] std::uint64_t instance() const override { return info_.instance; }
    void read(std::uint64_t offset, MutableBytes data) override {
        machine_.await_path(name_, {Path::clear, Path::stopped}, timeout_, stop_);
        machine_.bytes_read += data.size();
        machine_.rig.with_world([&](model::World&) {
            if (region_.boots != boots_) {
                throw Error(Errc::peer_lost, name_ + " is gone");
            }
            detail::LocalSource(region_.visible).read(offset, data);
        });
    }

private:
    Machine& machine_;
    std::string name_;
    std::chrono::milliseconds timeout_;
    std::stop_token stop_;
    const model::Region& region_;
    int boots_ = 0;
    detail::RegionInfo info_;
};

void Machine::await_path(const std::string& replica, std::initializer_list<Path> paths,
                         std::chrono::milliseconds timeout, const std::stop_token& stop) const {
    for (const detail::Deadline deadline(timeout); std::ranges::count(paths, path(replica)) == 0;
         detail::pause_for(2ms, stop)) {
        if (deadline.left() == 0) {
            throw Error(Errc::timed_out, replica + " does not answer");
        }
    }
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

detail::Network Machine::network() {
    return {
        [this](const Endpoint& replica, const ConnectOptions& how, const std::stop_token& stop) {
            await_path(replica.host, {Path::clear}, how.timeout, stop);
            return std::make_unique<Reader>(*this, replica.host, how.timeout, stop);
        },
        [this](const Endpoint& replica, const ConnectOptions& how, const std::stop_token& stop) {
            await_path(replica.host, {Path::clear}, how.timeout, stop);
            return std::make_unique<Line>(*this, replica.host);
        }};
}

std::unique_ptr<Leader> Machine::lead(Purpose purpose) {
    return std::make_unique<Leader>(coordinator, options, network(), purpose);
}

std::future<std::unique_ptr<Leader>> Machine::stand_by() {
    return std::async(std::launch::async, [this] { return lead(); });
}

Follower Machine::follow() {
    return {coordinator, options, network()};
}

detail::Context Machine::context() {
    return detail::Context(options, network());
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
    world.regions.at(name).replace(model::Image(size));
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
    const Sequence first = leader.first();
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
