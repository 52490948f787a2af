// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "lab.hpp"

#include <filesystem>

namespace selftest {
namespace {

/// Also clears what a killed test has left.
void dismantle() {
    sh(R"(for path in /sys/class/infiniband/lab*; do
              [ ! -e "$path" ] || rdma link delete "${path##*/}" || :
          done
          for space in lab0 lab1; do
              [ ! -e /run/netns/$space ] || ip netns delete $space
          done)");
}

} // namespace

std::string sh(const std::string& commands) {
    return run_program({"sh", "-ec", commands});
}

Lab::Lab() {
    need_scratch();
    dismantle();
    sh(R"(printf '%s\n' 'netns add lab0' 'netns add lab1' \
              'link add wire netns lab0 type veth peer name wire netns lab1' | ip -batch -
          for end in 1 2; do
              printf '%s\n' "address add 198.51.100.$end/24 dev wire" 'link set lo up' \
                  "address add 2001:db8:5::$end/64 dev wire nodad" 'link set wire up' |
                  ip -n lab$((end - 1)) -batch -
          done)");
}

Lab::~Lab() {
    EXPECT_NO_THROW(dismantle());
}

void Lab::add_link(const std::string& space, const std::string& name, const std::string& netdev) {
    run_program({"nsenter", "--net=/run/netns/" + space, "rdma", "link", "add", name, "type", "rxe",
                 "netdev", netdev});
}

Pair Lab::add_pair(Ip version) {
    add_link("lab0", "lab0", "wire");
    add_link("lab1", "lab1", "wire");
    return pair_at(version == Ip::v4 ? "198.51.100." : "2001:db8:5::");
}

Pair Lab::pair_at(const std::string& prefix) {
    run_program({"nsenter", "--net=/run/netns/lab0", "ping", "-c1", "-i0.1", "-w60", prefix + '2'});
    return {Host("lab0", prefix + '1'), Host("lab1", prefix + '2')};
}

bool Lab::has_device(const std::string& name) {
    return std::filesystem::exists("/sys/class/infiniband/" + name);
}

bool Lab::port_is_open(const std::string& space) {
    return !run_program({"ss", "-N", space, "-Huln", "sport", "=", ":4791"}).empty();
}

testing::AssertionResult carries_data(const Pair& pair, const Endpoint& requester) {
    static uint64_t seed = 100;
    const auto out = pair.local.first(Pair::memory_size / 2);
    const auto back = pair.local.from(out.length);
    out.fill(seed++);
    const auto ran = requester.run_all(
        {Work::write(out, pair.remote), Work::flush(pair.remote), Work::read(back, pair.remote)});
    return ran ? same_bytes(out, back) : ran;
}

testing::AssertionResult carries_data(const Pair& pair) {
    const auto [sender, receiver] = pair.connect({.type = IBV_QPT_UD});
    const auto path = pair.near.ah_to(pair.far.gid());
    receiver.receive(pair.remote);
    sender.post(Work::send(pair.local.first(200)).to(path, receiver.number()));
    if (const auto got = receiver.received(); got.byte_len != grh_size + 200) {
        return testing::AssertionFailure() << "a datagram of " << got.byte_len << " bytes came";
    }
    return carries_data(pair, pair.connect().requester);
}

} // namespace selftest
