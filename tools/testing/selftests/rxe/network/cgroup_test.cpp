// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A cgroup's rules for packets apply to the QPs that were created in it.
#include "lab.hpp"

#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

namespace selftest {
namespace {

/// A cgroup that lasts for one test, in a hierarchy that is mounted for it.
class Cgroup {
public:
    Cgroup(const char* filesystem, const char* controllers) {
        need_scratch();
        std::filesystem::create_directory(root_);
        check(mount("none", root_.c_str(), filesystem, 0, controllers), "mount the cgroups");
        std::filesystem::create_directory(folder_);
    }
    Cgroup(const Cgroup&) = delete;
    Cgroup& operator=(const Cgroup&) = delete;
    ~Cgroup() {
        rmdir(folder_.c_str());
        umount(root_.c_str());
        rmdir(root_.c_str());
    }

    void set(const std::string& file, const std::string& value) const {
        write_to(folder_ / file, value);
    }

    /// This process is in the cgroup only while it creates the QP.
    [[nodiscard]] Endpoint create_qp(const Host& host, const QpOptions& options) const {
        set("cgroup.procs", "0");
        Endpoint endpoint(host, options);
        write_to(root_ / "cgroup.procs", "0");
        return endpoint;
    }

    /// Runs shell commands in the cgroup.
    void run(const std::string& commands) const {
        sh("echo 0 >" + (folder_ / "cgroup.procs").string() + "; " + commands);
    }

    /// Attaches a filter like one of the two of systemd's IPAddressDeny=any.
    void drop_all(bpf_attach_type direction) const { filter(direction, false); }

    void filter(bpf_attach_type direction, bool admits) const {
        std::array<bpf_insn, 2> code{};
        code[0].code = BPF_ALU64 | BPF_MOV | BPF_K;
        code[0].imm = admits ? 1 : 0;
        code[1].code = BPF_JMP | BPF_EXIT;
        bpf_attr load{};
        load.prog_type = BPF_PROG_TYPE_CGROUP_SKB;
        load.insn_cnt = code.size();
        load.insns = reinterpret_cast<uintptr_t>(code.data());
        load.license = reinterpret_cast<uintptr_t>("GPL");
        const Descriptor program(bpf(BPF_PROG_LOAD, load), "load a filter");

        const Descriptor folder(open(folder_.c_str(), O_RDONLY | O_CLOEXEC), "open the cgroup");
        bpf_attr attach{};
        attach.target_fd = folder.get();
        attach.attach_bpf_fd = program.get();
        attach.attach_type = direction;
        check(bpf(BPF_PROG_ATTACH, attach), "attach a filter");
    }

private:
    static int bpf(bpf_cmd command, bpf_attr& attributes) {
        return static_cast<int>(syscall(SYS_bpf, command, &attributes, sizeof(attributes)));
    }

    static void write_to(const std::filesystem::path& file, const std::string& value) {
        if (!(std::ofstream(file) << value << std::flush)) {
            throw std::runtime_error("cannot write to " + file.string());
        }
    }

    std::filesystem::path root_ = "/run/rxe-selftest-cgroups";
    std::filesystem::path folder_ = root_ / "rxe-selftest-packets";
};

constexpr QpOptions hasty{.timeout = 14, .retries = 1};
constexpr QpOptions datagrams{.type = IBV_QPT_UD};

void join(const Endpoint& one, const Endpoint& other) {
    one.connect(other.address());
    other.connect(one.address());
}

struct EgressFilter : DataPath {
    Cgroup cgroup{"cgroup2", ""};
};

INSTANTIATE_TEST_SUITE_P(, EgressFilter, testing::Values(two_devices, ipv6, one_device),
                         testing::PrintToStringParamName());

TEST_P(EgressFilter, StopsTheRequestsOfItsOwnQpsAlone) {
    const auto earlier = connect();
    const auto inside = cgroup.create_qp(near, hasty);
    const Endpoint peer(far);
    join(inside, peer);
    cgroup.drop_all(BPF_CGROUP_INET_EGRESS);

    EXPECT_EQ(inside.run(Work::write(local, remote)), IBV_WC_RETRY_EXC_ERR);
    EXPECT_TRUE(all_zero(remote));
    EXPECT_TRUE(carries_data(*this, earlier.requester));
}

TEST_P(EgressFilter, StopsAcksAndResponses) {
    cgroup.drop_all(BPF_CGROUP_INET_EGRESS);
    for (const auto& work : {Work::write(local.first(8), remote), Work::flush(remote),
                             Work::read(local.first(8), remote)}) {
        const auto inside = cgroup.create_qp(far, {});
        const Endpoint peer(near, hasty);
        join(inside, peer);
        EXPECT_EQ(peer.run(work), IBV_WC_RETRY_EXC_ERR) << work.opcode;
        EXPECT_TRUE(carries_data(*this, connect().requester));
    }
}

TEST_P(EgressFilter, StopsDatagrams) {
    cgroup.drop_all(BPF_CGROUP_INET_EGRESS);
    const auto inside = cgroup.create_qp(near, datagrams);
    const auto [outside, receiver] = connect(datagrams);
    const auto path = near.ah_to(far.gid());
    const auto datagram = Work::send(local.first(8)).to(path, receiver.number());
    for (int round = 0; round < 3; round++) {
        receiver.receive(remote);
        inside.post(datagram);
        std::ignore = inside.sent();
        EXPECT_EQ(outside.run(datagram), IBV_WC_SUCCESS);
        EXPECT_EQ(receiver.received().src_qp, outside.number());
    }
}

struct IngressFilter : EgressFilter {};

INSTANTIATE_TEST_SUITE_P(, IngressFilter, testing::Values(two_devices, ipv6, one_device),
                         testing::PrintToStringParamName());

TEST_P(IngressFilter, KeepsWritesFromItsOwnQpsAlone) {
    const auto inside = cgroup.create_qp(far, {});
    const Endpoint peer(near, hasty);
    join(inside, peer);
    cgroup.drop_all(BPF_CGROUP_INET_INGRESS);

    local.fill(1);
    EXPECT_EQ(peer.run(Work::write(local, remote)), IBV_WC_RETRY_EXC_ERR);
    EXPECT_TRUE(all_zero(remote));
    EXPECT_TRUE(carries_data(*this, connect().requester));
}

TEST_P(IngressFilter, WhatItAdmitsArrivesWhole) {
    cgroup.filter(BPF_CGROUP_INET_INGRESS, true);
    const auto inside = cgroup.create_qp(far, {});
    const auto peer = cgroup.create_qp(near, {});
    join(inside, peer);
    EXPECT_TRUE(carries_data(*this, peer));
}

struct LinksCreator : testing::Test, Lab {
    Cgroup cgroup{"cgroup2", ""};
};

TEST_F(LinksCreator, ItsFilterStopsNobodyElse) {
    cgroup.drop_all(BPF_CGROUP_INET_INGRESS);
    cgroup.run("for lab in lab0 lab1; do "
               "nsenter --net=/run/netns/$lab rdma link add $lab type rxe netdev wire; done");
    EXPECT_TRUE(carries_data(pair_at("198.51.100.")));
    EXPECT_TRUE(carries_data(pair_at("2001:db8:5::")));
}

/// Its rules see the packets that `near` sends, just before the qdisc does.
struct ClassAndPriority : testing::Test, Pair {
    ~ClassAndPriority() override { sh("nft delete table netdev rxe_selftest || :"); }

    void drop(const std::string& match) const {
        sh("nft 'table netdev rxe_selftest {}; flush table netdev rxe_selftest;"
           "table netdev rxe_selftest { chain out { type filter hook egress device " +
           netdev + " priority 0; udp dport 4791 " + match + " drop; }; }'");
    }

    Cgroup cgroup{"cgroup", "net_cls,net_prio"};
    std::string netdev = read_line(near.sysfs("parent"));
};

TEST_F(ClassAndPriority, EachQpBearsThoseOfItsOwnCgroup) {
    if (near.name() == far.name()) {
        skip("RXE_PEER_DEV names no second device");
    }
    cgroup.set("net_cls.classid", "7");
    cgroup.set("net_prio.ifpriomap", netdev + " 5");
    const QpOptions options{.timeout = 16, .retries = 1};
    const auto inside = cgroup.create_qp(near, options);
    const Endpoint peer(far, options);
    join(inside, peer);
    const auto outside = connect(options);
    const auto expect_traffic = [&](const Endpoint& requester, const Endpoint& responder) {
        // The first makes the QP on `near` send nothing but an ACK.
        EXPECT_EQ(responder.run(Work::write(remote.first(8), local)), IBV_WC_SUCCESS);
        EXPECT_TRUE(carries_data(*this, requester));
    };

    drop("meta priority != 0:5");
    expect_traffic(inside, peer);
    drop("meta cgroup != 7");
    expect_traffic(inside, peer);
    drop("meta priority 0:5");
    expect_traffic(outside.requester, outside.responder);
    drop("meta cgroup 7");
    expect_traffic(outside.requester, outside.responder);
    EXPECT_EQ(inside.run(Work::write(local.first(8), remote)), IBV_WC_RETRY_EXC_ERR);
}

} // namespace
} // namespace selftest
