// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What released versions stored opens whole, and can be appended to.
#include "rig.hpp"

#include <etcd/facts.hpp>

#include <fstream>

namespace rig {
namespace {

std::string sample(const std::string& name) {
    std::ostringstream text;
    text << std::ifstream(SAMPLES + name, std::ios::binary).rdbuf();
    return text.str();
}

/// What that version's client printed. Each sample starts at record 51.
Records printed(const std::string& name) {
    Records records;
    std::istringstream lines(sample(name + ".records"));
    for (std::string line; std::getline(lines, line);) {
        records.emplace(51 + records.size(), line);
    }
    return records;
}

class Samples : public Rig {
protected:
    void put(const std::string& region, const std::string& name) {
        const std::string bytes = sample(name + ".log");
        world.regions.at(region).replace({as_bytes(bytes).begin(), as_bytes(bytes).end()});
        ASSERT_EQ(records_on(region), printed(name));
    }

    void put_log_on_etcd() {
        for (const std::string region : {"a", "b", "c"}) {
            put(region, "a14f936-etcd-" + region);
        }
    }

    void expect_whole_and_continued(Leader& writer, Records expected) {
        ASSERT_EQ(expected.size(), 70U);
        EXPECT_EQ(records_of(writer), expected);
        await_in_sync({"a", "b", "c"});
        EXPECT_EQ(append(writer, expected[121] = "new"), 121U);
        for (const std::string region : {"a", "b", "c"}) {
            EXPECT_EQ(records_on(region), expected);
        }
    }
};

TEST_F(Samples, APlainLogGoesOnWithAndWithoutEtcd) {
    for (const std::string name : {"a194dd9-plain", "a14f936-plain"}) {
        put("d", name);
        model::append_to(world, {"d"}, {"new"});
        Records expected = printed(name);
        expected[121] = "new";
        EXPECT_EQ(records_on("d"), expected);
    }
    put("a", "a194dd9-plain");
    expect_whole_and_continued(*one.lead(), printed("a194dd9-plain"));
}

TEST_F(Samples, ALogOnEtcdGoesOnFromItsStoredValue) {
    put_log_on_etcd();
    LogFacts facts = detail::facts_from_json(sample("a14f936-etcd.json"), "the sample");
    for (std::vector<Endpoint>* list : {&facts.in_sync, &facts.replicas}) {
        for (Endpoint& address : *list) { // the rig's names for ports 7171 to 7173
            address = {std::string(1, static_cast<char>('a' + address.port - 7171))};
        }
    }
    ASSERT_TRUE(coordinator()->store(facts, {}));
    Follower follower = two.follow();
    EXPECT_EQ(records_of(follower, 51), printed("a14f936-etcd"));
    expect_whole_and_continued(*one.lead(), printed("a14f936-etcd"));
}

TEST_F(Samples, ALogWhoseEtcdIsLostHasToBeAdopted) {
    put_log_on_etcd();
    EXPECT_EQ(code_of([&] { one.lead(); }), Errc::foreign_region);
    EXPECT_EQ(code_of([&] { world.open({"a", "b", "c"}); }), Errc::foreign_region);
    expect_whole_and_continued(*one.lead(Purpose::adopt), printed("a14f936-etcd"));
}

} // namespace
} // namespace rig
