// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The log's own threads and the real etcd, over the model's regions and a network that can fail.
#pragma once

#include "../../waiting.hpp"
#include "../etcd_server.hpp"
#include "../model.hpp"

#include <gtest/gtest.h>
#include <rflush/cluster/admin.hpp>
#include <rflush/cluster/follower.hpp>
#include <rflush/cluster/leader.hpp>

#include <future>

namespace rig {

using namespace rflush;
using namespace std::chrono_literals;
using detail::Follower;
using detail::Leader;
using model::code_of;
using model::endpoints;
using model::message_of;
using model::Records;
using waiting::eventually;
using Purpose = detail::EngineOptions::Purpose;
using Names = std::vector<std::string>;

/// How one machine sees a replica.
enum class Path {
    clear,
    dark,    ///< nothing gets through, either way
    stopped, ///< as with a stopped server: no new connection and no claim, but writes go on
    mute,    ///< what is posted is taken, but not answered
};

/// What becomes of a machine's stores to etcd.
enum class Stores {
    answered,
    unanswered, ///< they take effect, and the answer is lost
    delayed,    ///< they fail, and the first takes effect at deliver_store()
};

class Rig;

/// A writer's, a follower's or an operator's own view of the network. It must outlive them.
class Machine {
public:
    explicit Machine(Rig& rig);

    std::unique_ptr<Leader> lead(Purpose purpose = Purpose::write);
    std::future<std::unique_ptr<Leader>> stand_by();
    Follower follow();
    detail::Context context();

    void set_path(const std::string& replica, Path path);
    [[nodiscard]] Path path(const std::string& replica) const;
    /// Whether the delayed store took effect.
    bool deliver_store();
    [[nodiscard]] bool was_told(const std::string& text) const;

    Rig& rig;
    ClusterOptions options;
    std::shared_ptr<Coordinator> coordinator;
    std::atomic<bool> reaches_etcd = true;
    std::atomic<Stores> stores = Stores::answered;
    std::atomic<int> stores_tried = 0;
    std::atomic<int> commits = 0;
    std::atomic<std::uint64_t> bytes_read = 0;

private:
    class Gate;
    class Line;
    class Reader;
    detail::Network network();
    void await_path(const std::string& replica, std::initializer_list<Path> paths,
                    std::chrono::milliseconds timeout, const std::stop_token& stop) const;

    mutable std::mutex mutex_;
    std::map<std::string, Path> paths_;
    Names notices_;
    std::optional<LogFacts> delayed_;
};

class Rig : public testing::Test {
public:
    /// Runs `action` while no connection does anything.
    template <class Action>
    auto with_world(Action action) {
        const std::scoped_lock lock(mutex);
        return action(world);
    }

    /// Makes the region blank, and ends its connections.
    void replace(const std::string& name, std::size_t size = region_size);
    void cut_power(const std::string& name);
    Records records_on(const std::string& name);
    /// What etcd has, sorted.
    Names in_sync();
    void await_in_sync(const Names& names);
    std::shared_ptr<Coordinator> coordinator(const std::string& name = "log");

    static constexpr std::size_t region_size = 64 << 10;
    fixture::EtcdServer etcd;
    std::mutex mutex;
    model::World world{{"a", "b", "c", "d", "e", "f"}, region_size};
    Machine one{*this};
    Machine two{*this};
};

Sequence append(Leader& leader, const std::string& text);
AppendTicket post(Leader& leader, const std::string& text);
Records records_of(Leader& leader);
Records records_of(Follower& follower, Sequence from);
/// The texts, as the records from 1 on.
Records numbered(const Names& texts);

} // namespace rig
