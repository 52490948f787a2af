// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Mistakes that software RDMA usually forgives and a NIC does not, each with its mended form.
//
//   example_mistakes MISTAKE [BYTES] [mended] [wr]     with wr, it posts through ibv_wr_*()
#include "end.hpp"

#include <algorithm>
#include <atomic>
#include <iostream>
#include <map>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr auto patience = 60s;

struct Form {
    std::string mistake;
    std::size_t size = 4096;
    bool is_mended = false;
    bool posts_wr = false;

    [[nodiscard]] bool has(std::string_view name) const { return mistake == name && !is_mended; }
};

void require(bool holds, const std::string& problem) {
    if (!holds) {
        throw std::runtime_error(problem);
    }
}

/// A client whose buffer is full of 'c', and a server whose buffer is full of 's'.
struct Pair {
    explicit Pair(Form given) : form(std::move(given)) {
        std::ranges::fill(local, 'c');
        std::ranges::fill(remote, 's');
        const ibv_mtu mtu = form.has("big-mtu") ? IBV_MTU_4096 : IBV_MTU_1024;
        const std::uint32_t number = server.qp->qp_num;
        client.connect(server, form.has("short-qpn") ? number & 0xffff : number, mtu);
        server.connect(client, client.qp->qp_num, mtu);
        rkey = form.has("short-key") ? remote_region->rkey & 0x7fffffff : remote_region->rkey;
    }

    static ibv_mr* enrol(const End& end, std::span<char> bytes, unsigned int more = 0) {
        return made(ibv_reg_mr(end.pd, bytes.data(), bytes.size(), End::all_rights | more),
                    "ibv_reg_mr");
    }

    [[nodiscard]] int try_post(ibv_wr_opcode opcode, unsigned int flags) {
        ibv_sge piece{address_of(local.data()), static_cast<std::uint32_t>(form.size),
                      local_region->lkey};
        if (!form.posts_wr) {
            ibv_send_wr request{};
            request.wr_id = ++posted;
            request.sg_list = &piece;
            request.num_sge = 1;
            request.opcode = opcode;
            request.send_flags = flags;
            request.wr.rdma = {address_of(remote.data()), rkey};
            ibv_send_wr* refused = nullptr;
            return ibv_post_send(client.qp, &request, &refused);
        }
        ibv_qp_ex* qp = ibv_qp_to_qp_ex(client.qp);
        ibv_wr_start(qp);
        qp->wr_id = ++posted;
        qp->wr_flags = flags;
        if (opcode == IBV_WR_SEND) {
            ibv_wr_send(qp);
        } else if (opcode == IBV_WR_RDMA_READ) {
            ibv_wr_rdma_read(qp, rkey, address_of(remote.data()));
        } else {
            ibv_wr_rdma_write(qp, rkey, address_of(remote.data()));
        }
        ibv_wr_set_sge(qp, piece.lkey, piece.addr, piece.length);
        return ibv_wr_complete(qp);
    }

    void post(ibv_wr_opcode opcode, unsigned int flags = IBV_SEND_SIGNALED) {
        done(try_post(opcode, flags), "post a request");
    }

    static void await(const End& end) {
        const std::optional<ibv_wc> completion = end.poll(patience);
        const ibv_wc_status status = completion ? completion->status : IBV_WC_RESP_TIMEOUT_ERR;
        require(status == IBV_WC_SUCCESS, ibv_wc_status_str(status));
    }

    /// Volatile, as in any program that looks at a buffer while a device may write to it.
    static void expect(std::span<const volatile char> bytes, char letter) {
        require(bytes.front() == letter && bytes.back() == letter, "wrong data");
    }

    Form form;
    End client{"RXE_DEV", form.has("small-cq") ? 1 : 64};
    End server{"RXE_PEER_DEV"};
    std::span<char> local = map_pages(form.size);
    std::span<char> remote = map_pages(form.size);
    ibv_mr* local_region = enrol(client, local);
    ibv_mr* remote_region =
        enrol(server, remote, form.mistake == "last-byte" ? IBV_ACCESS_RELAXED_ORDERING : 0);
    std::uint32_t rkey = 0;
    std::uint64_t posted = 0;
};

void reuse_send(Pair& pair) {
    pair.post(IBV_WR_RDMA_WRITE);
    if (pair.form.is_mended) {
        Pair::await(pair.client);
    }
    std::ranges::fill(pair.local, 'n'); // the next message
    if (!pair.form.is_mended) {
        Pair::await(pair.client);
    }
}

void early_read(Pair& pair) {
    pair.post(IBV_WR_RDMA_READ);
    if (pair.form.is_mended) {
        Pair::await(pair.client);
    }
    Pair::expect(pair.local, 's');
}

/// The sender's completion says only that the peer's device has the message.
void early_receive(Pair& pair) {
    ibv_sge piece{address_of(pair.remote.data()), static_cast<std::uint32_t>(pair.form.size),
                  pair.remote_region->lkey};
    ibv_recv_wr receive{.wr_id = 1, .next = nullptr, .sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    done(ibv_post_recv(pair.server.qp, &receive, &refused), "ibv_post_recv");
    pair.post(IBV_WR_SEND);
    Pair::await(pair.client);
    if (pair.form.is_mended) {
        Pair::await(pair.server);
    }
    Pair::expect(pair.remote, 'c');
}

void no_fence(Pair& pair) {
    pair.post(IBV_WR_RDMA_READ, 0);
    pair.post(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED | (pair.form.is_mended ? IBV_SEND_FENCE : 0));
    Pair::await(pair.client);
}

void no_signal(Pair& pair) {
    for (unsigned int count = 1; count <= 4 * End::depth; ++count) {
        const bool signals = pair.form.is_mended && count % End::depth == 0;
        int tries = 0;
        while (pair.try_post(IBV_WR_RDMA_WRITE, signals ? IBV_SEND_SIGNALED : 0) != 0) {
            require(++tries < 100, "the send queue stays full");
            std::this_thread::sleep_for(1ms);
        }
        if (signals) {
            Pair::await(pair.client);
        }
    }
}

/// As when free() returns a buffer to the system, and malloc() gives the same address again.
void unmapped(Pair& pair) {
    std::ranges::fill(map_pages(pair.form.size, pair.local.data()), 'n');
    if (pair.form.is_mended) {
        done(ibv_dereg_mr(pair.local_region), "ibv_dereg_mr");
        pair.local_region = Pair::enrol(pair.client, pair.local);
    }
    pair.post(IBV_WR_RDMA_WRITE);
    Pair::await(pair.client);
}

/// It polls only now and then.
void small_cq(Pair& pair) {
    for (int count = 0; count < 4; ++count) {
        pair.post(IBV_WR_RDMA_WRITE);
    }
    std::this_thread::sleep_for(300ms);
    Pair::await(pair.client);
}

void one_write(Pair& pair) {
    pair.form.size = std::min<std::size_t>(pair.form.size, 1024);
    pair.post(IBV_WR_RDMA_WRITE);
    Pair::await(pair.client);
}

/// No device forgives this one. It is here for `rxe-lab why` to explain.
void past_the_end(Pair& pair) {
    pair.remote = pair.remote.subspan(pair.form.is_mended ? 0 : 1);
    pair.post(IBV_WR_RDMA_WRITE);
    Pair::await(pair.client);
}

void last_byte(Pair& pair) {
    pair.post(IBV_WR_RDMA_WRITE);
    if (pair.form.is_mended) {
        Pair::await(pair.client);
    }
    while (std::atomic_ref(pair.remote.back()).load() != 'c') {
    }
    Pair::expect(pair.remote, 'c');
}

} // namespace

int main(int argc, char** argv) try {
    const std::map<std::string, void (*)(Pair&)> mistakes{
        {"reuse-send", reuse_send}, {"early-read", early_read}, {"early-receive", early_receive},
        {"no-fence", no_fence},     {"no-signal", no_signal},   {"unmapped", unmapped},
        {"small-cq", small_cq},     {"big-mtu", one_write},     {"short-qpn", one_write},
        {"short-key", one_write},   {"last-byte", last_byte},   {"past-the-end", past_the_end}};
    Form form;
    for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
        if (word == "mended" || word == "wr") {
            (word == "wr" ? form.posts_wr : form.is_mended) = true;
        } else if (!word.empty() && word.find_first_not_of("0123456789") == std::string::npos) {
            form.size = std::stoul(word);
        } else {
            form.mistake += word;
        }
    }
    if (!mistakes.contains(form.mistake)) {
        std::cerr << "usage: example_mistakes MISTAKE [BYTES] [mended] [wr]\nmistakes:";
        for (const auto& [name, function] : mistakes) {
            std::cerr << ' ' << name;
        }
        std::cerr << '\n';
        return 2;
    }
    Pair pair(form);
    mistakes.at(form.mistake)(pair);
    return 0;
} catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}
