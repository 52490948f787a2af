// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Datagrams to a group.
#include <fixtures/pair.hpp>

namespace selftest {
namespace {

class Multicast : public DataPath {
protected:
    static constexpr uint32_t every_member = 0xffffff;

    void join(const Endpoint& member) const {
        check(ibv_attach_mcast(member.qp(), &group, 0), "join a group");
    }

    void leave(const Endpoint& member) const {
        check(ibv_detach_mcast(member.qp(), &group, 0), "leave a group");
    }

    /// How many copies of one datagram each QP gets.
    [[nodiscard]] std::vector<int> copies() const {
        for (size_t i = 0; i < members.size(); i++) {
            for (; posted.at(i) < 3; posted.at(i)++) {
                members.at(i).receive(remote.at(i * KiB, KiB));
            }
        }
        remote.clear();
        EXPECT_EQ(sender.run(Work::send(local.first(100)).to(to_group, every_member)),
                  IBV_WC_SUCCESS);
        std::vector<int> counts(members.size());
        for (size_t i = 0; i < members.size(); i++) {
            // An empty datagram to the QP itself marks the end.
            EXPECT_EQ(sender.run(Work::send({}).to(to_host, members.at(i).number())),
                      IBV_WC_SUCCESS);
            for (posted.at(i)--; members.at(i).received().byte_len != grh_size; posted.at(i)--) {
                EXPECT_TRUE(same_bytes(local.first(100), remote.at((i * KiB) + grh_size, 100)));
                counts[i]++;
            }
        }
        return counts;
    }

    ibv_gid group = to_gid(GetParam().version == Ip::v4 ? "239.1.2.4" : "ff0e::1:2");
    Endpoint sender{near, {.type = IBV_QPT_UD}};
    verbs::Ah to_group = near.ah_to(group);
    verbs::Ah to_host = near.ah_to(far.gid());
    std::array<Endpoint, 3> members{Endpoint(far, {.type = IBV_QPT_UD}),
                                    Endpoint(far, {.type = IBV_QPT_UD}),
                                    Endpoint(far, {.type = IBV_QPT_UD})};
    mutable std::array<int, 3> posted{};
};

INSTANTIATE_TEST_SUITE_P(, Multicast, testing::Values(two_devices, one_device, ipv6),
                         testing::PrintToStringParamName());

TEST_P(Multicast, EachMemberGetsEachMessageOnce) {
    std::vector<int> joined(members.size());
    // A Gray code: every set of members, twice, and back to none.
    for (int round = 0; round < 2; round++) {
        for (const size_t next : {0, 1, 0, 2, 0, 1, 0, 2}) {
            joined[next] ^= 1;
            joined[next] != 0 ? join(members.at(next)) : leave(members.at(next));
            EXPECT_EQ(copies(), joined);
        }
    }
}

TEST_P(Multicast, JoiningTwiceIsJoiningOnce) {
    join(members[0]);
    join(members[0]);
    EXPECT_EQ(copies(), (std::vector{1, 0, 0}));
    leave(members[0]);
    EXPECT_EQ(copies(), (std::vector{0, 0, 0}));
    EXPECT_NE(errno_of([&] { leave(members[0]); }), 0);
}

TEST_P(Multicast, EachLidOfAGroupIsLeftByItself) {
    constexpr uint16_t other_lid = 0xc001;
    join(members[0]);
    check(ibv_attach_mcast(members[0].qp(), &group, other_lid), "join under another LID");
    EXPECT_EQ(copies(), (std::vector{1, 0, 0}));
    leave(members[0]);
    EXPECT_EQ(copies(), (std::vector{1, 0, 0}));
    EXPECT_EQ(ibv_detach_mcast(members[0].qp(), &group, other_lid), 0);
    EXPECT_EQ(copies(), (std::vector{0, 0, 0}));
}

} // namespace
} // namespace selftest
