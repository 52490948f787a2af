// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Uploads records to a server's memory, with three bugs in its error paths to choose from.
//
//   example_uploader upload FILE [reuse|hang|crash]    FILE gets the server's memory at the end
//   example_uploader check FILE                        fails if a slot has another record's bytes
#include "end.hpp"

#include <algorithm>
#include <fstream>
#include <iostream>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr std::size_t records = 4;
constexpr std::size_t record_size = 4096;
constexpr auto time_out = 400ms;

char letter_of(std::size_t record) {
    return static_cast<char>('a' + record);
}

class Uploader {
public:
    Uploader(std::string bug, std::span<char> store)
        : bug_(std::move(bug)),
          store_(made(ibv_reg_mr(server_.pd, store.data(), store.size(), End::all_rights),
                      "ibv_reg_mr")),
          region_(ibv_reg_mr(client_.pd, buffer_.data(), buffer_.size(), 0)) {
        if (bug_ != "crash") {
            made(region_, "ibv_reg_mr");
        }
        client_.connect(server_, server_.qp->qp_num);
        server_.connect(client_, client_.qp->qp_num);
    }

    /// Each record goes as two WRITEs, from the one buffer. False if the connection has ended.
    bool upload(std::size_t record) {
        std::ranges::fill(buffer_, letter_of(record));
        write(record, 0);
        write(record, record_size / 2);
        while (outstanding_ > 0) {
            const std::optional<ibv_wc> completion = client_.poll(time_out);
            if (!completion) {
                std::cerr << "record " << record << " has timed out\n";
                // The bug: the WRITEs are still queued, and will send whatever the buffer then has.
                return bug_ == "reuse" || stop();
            }
            --outstanding_;
            if (completion->status != IBV_WC_SUCCESS) {
                std::cerr << "record " << record << ": " << ibv_wc_status_str(completion->status)
                          << ", vendor_err " << completion->vendor_err << '\n';
                return stop();
            }
        }
        return true;
    }

private:
    void write(std::size_t record, std::size_t offset) {
        ibv_sge piece{address_of(&buffer_[offset]), record_size / 2, region_->lkey};
        ibv_send_wr request{};
        request.wr_id = record;
        request.sg_list = &piece;
        request.num_sge = 1;
        request.opcode = IBV_WR_RDMA_WRITE;
        request.send_flags = IBV_SEND_SIGNALED;
        request.wr.rdma = {address_of(store_->addr) + record * record_size + offset, store_->rkey};
        ibv_send_wr* refused = nullptr;
        done(ibv_post_send(client_.qp, &request, &refused), "ibv_post_send");
        ++outstanding_;
    }

    /// The buffer is free only once the device has given each request back. Returns false.
    bool stop() {
        client_.move({}, IBV_QPS_ERR);
        while (outstanding_ > 0) {
            const std::optional<ibv_wc> completion = client_.poll(time_out);
            // The bug: a flushed request is taken for no completion at all.
            if (completion && (bug_ != "hang" || completion->status != IBV_WC_WR_FLUSH_ERR)) {
                --outstanding_;
            }
        }
        return false;
    }

    std::string bug_;
    End client_{"RXE_DEV"};
    End server_{"RXE_PEER_DEV"};
    std::span<char> buffer_ = map_pages(record_size);
    ibv_mr* store_;
    ibv_mr* region_;
    int outstanding_ = 0;
};

int upload(const std::string& path, const std::string& bug) {
    const std::span<char> store = map_pages(records * record_size);
    std::ofstream file(path, std::ios::binary);
    done(file ? 0 : errno, path.c_str());
    Uploader uploader(bug, store);
    std::size_t record = 0;
    while (record < records && uploader.upload(record)) {
        ++record;
    }
    file.write(store.data(), static_cast<std::streamsize>(store.size()));
    return record == records ? 0 : 1;
}

/// An upload may fail, and leave slots empty.
int check(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    done(file ? 0 : errno, path.c_str());
    std::size_t at = 0;
    for (char letter = 0; file.get(letter); ++at) {
        if (letter != 0 && letter != letter_of(at / record_size)) {
            std::cerr << "slot " << at / record_size << " has bytes of record " << letter - 'a'
                      << '\n';
            return 1;
        }
    }
    return 0;
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const std::string bug = words.size() == 3 ? words[2] : "";
    if (words.size() == 2 && words[0] == "check") {
        return check(words[1]);
    }
    if ((words.size() == 2 || bug == "reuse" || bug == "hang" || bug == "crash") &&
        words[0] == "upload") {
        return upload(words[1], bug);
    }
    std::cerr << "usage: example_uploader upload FILE [reuse|hang|crash], or check FILE\n";
    return 2;
} catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}
