// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Appends records to an empty store, and prints a line for each that it believes durable.
// Without --bug it is right. With one, it still passes any test that does not cut the power.
#include "connection.hpp"

#include <rdma/rdma_verbs.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <optional>
#include <string_view>
#include <thread>

using namespace store;
using namespace std::chrono_literals;

namespace {

enum class Bug { none, no_flush, short_range, global, other_qp, read, early_commit, wide_commit };
constexpr std::array<std::string_view, 8> bug_names{
    "none", "no-flush", "short-range", "global", "other-qp", "read", "early-commit", "wide-commit"};

/// Of the store, and of the client's copy of it.
struct Range {
    std::size_t offset;
    std::size_t length;
};

/// Each operation waits for its completion. It lasts until the program ends.
class Connection {
public:
    Connection(const char* address, Layout& copy) {
        // The server may still be starting.
        const auto deadline = std::chrono::steady_clock::now() + 20s;
        while (!connect(address)) {
            must(errno == ECONNREFUSED && std::chrono::steady_clock::now() < deadline, "connect");
            rdma_destroy_ep(id_);
            std::this_thread::sleep_for(20ms);
        }
        std::memcpy(&server_, id_->event->param.conn.private_data, sizeof(server_));
        qp_ = ibv_qp_to_qp_ex(id_->qp);
        copy_ = ibv_reg_mr(id_->pd, &copy, sizeof(copy), IBV_ACCESS_LOCAL_WRITE);
        must(copy_ != nullptr, "register memory");
    }

    void write(Range range) {
        begin();
        ibv_wr_rdma_write(qp_, server_.rkey, server_.address + range.offset);
        set_buffer(range);
        finish();
    }

    void read(Range range) {
        begin();
        ibv_wr_rdma_read(qp_, server_.rkey, server_.address + range.offset);
        set_buffer(range);
        finish();
    }

    void atomic_write(std::size_t offset) {
        begin();
        ibv_wr_atomic_write(qp_, server_.rkey, server_.address + offset, local(offset));
        finish();
    }

    void flush(Range range, ibv_placement_type placement) {
        begin();
        ibv_wr_flush(qp_, server_.rkey, server_.address + range.offset, range.length, placement,
                     IBV_FLUSH_RANGE);
        finish();
    }

private:
    bool connect(const char* address) {
        id_ = make_endpoint(address, 0);
        make_qp(id_);
        rdma_conn_param parameters = connection_parameters();
        return rdma_connect(id_, &parameters) == 0;
    }

    [[nodiscard]] std::byte* local(std::size_t offset) const {
        return static_cast<std::byte*>(copy_->addr) + offset;
    }

    void begin() {
        ibv_wr_start(qp_);
        qp_->wr_flags = IBV_SEND_SIGNALED;
    }

    void set_buffer(Range range) {
        ibv_wr_set_sge(qp_, copy_->lkey, reinterpret_cast<std::uintptr_t>(local(range.offset)),
                       range.length);
    }

    void finish() {
        errno = ibv_wr_complete(qp_);
        must(errno == 0, "post a request");
        ibv_wc completion{};
        must(rdma_get_send_comp(id_, &completion) == 1, "wait for a completion");
        if (completion.status != IBV_WC_SUCCESS) {
            std::fprintf(stderr, "a request failed: %s\n", ibv_wc_status_str(completion.status));
            std::exit(1);
        }
    }

    rdma_cm_id* id_ = nullptr;
    ibv_qp_ex* qp_ = nullptr;
    ibv_mr* copy_ = nullptr;
    Greeting server_{};
};

class Writer {
public:
    Writer(const char* address, Bug bug) : bug_(bug), connection_(address, copy_) {
        if (bug == Bug::other_qp) {
            other_.emplace(address, copy_);
        }
    }

    /// The record must be durable before the commit that names it is even written.
    void append(std::uint32_t number) {
        copy_.records.at(number - 1) = make_record(number);
        const Range record{offsetof(Layout, records) + (number - 1) * sizeof(Record),
                           sizeof(Record)};
        connection_.write(record);
        switch (bug_) {
        case Bug::early_commit: // one FLUSH for both; but the commit may get there first
            write_commit(number);
            persist({0, sizeof(Layout)});
            return;
        case Bug::short_range: // forgets that a record has a number, too
            persist({record.offset, sizeof(Record::text)});
            break;
        default:
            persist(record);
        }
        persist(write_commit(number));
    }

private:
    Range write_commit(std::uint32_t count) {
        const std::uint32_t checksum = checksum_of(std::span(copy_.records).first(count));
        if (bug_ == Bug::wide_commit) { // one WRITE, in one cache line; but only 8 bytes are atomic
            copy_.wide_commit = {count, checksum};
            const Range range{offsetof(Layout, wide_commit), sizeof(WideCommit)};
            connection_.write(range);
            return range;
        }
        copy_.commit = {count, checksum};
        connection_.atomic_write(offsetof(Layout, commit));
        return {offsetof(Layout, commit), sizeof(Commit)};
    }

    void persist(Range range) {
        switch (bug_) {
        case Bug::no_flush: // a WRITE's completion says only that it was received
            break;
        case Bug::global: // makes it visible, not durable
            connection_.flush(range, IBV_FLUSH_GLOBAL);
            break;
        case Bug::other_qp: // a FLUSH covers the earlier updates of its own connection only
            other_->flush(range, IBV_FLUSH_PERSISTENT);
            break;
        case Bug::read: // can be answered from a cache
            connection_.read(range);
            break;
        default:
            connection_.flush(range, IBV_FLUSH_PERSISTENT);
        }
    }

    Layout copy_{};
    Bug bug_;
    Connection connection_;
    std::optional<Connection> other_;
};

[[noreturn]] void usage() {
    std::fprintf(stderr, "usage: example_store_client ADDRESS [--records 1..%u] [--bug BUG]\nBUG:",
                 capacity);
    for (const std::string_view name : bug_names) {
        std::fprintf(stderr, " %.*s", static_cast<int>(name.size()), name.data());
    }
    std::fputs("\n", stderr);
    std::exit(2);
}

struct Options {
    std::uint32_t records = 2;
    Bug bug = Bug::none;
};

Options parse_options(std::span<char*> words) {
    Options options;
    for (; words.size() >= 2; words = words.subspan(2)) {
        const std::string_view name = words[0];
        const std::string_view value = words[1];
        const auto* bug = std::ranges::find(bug_names, value);
        if (name == "--bug" && bug != bug_names.end()) {
            options.bug = static_cast<Bug>(bug - bug_names.begin());
        } else if (name != "--records" ||
                   std::from_chars(value.begin(), value.end(), options.records) !=
                       std::from_chars_result{value.end(), {}}) {
            usage();
        }
    }
    if (!words.empty() || options.records == 0 || options.records > capacity) {
        usage();
    }
    return options;
}

} // namespace

int main(int argc, char** argv) {
    if (argc < 2 || argv[1][0] == '-') {
        usage();
    }
    const Options options = parse_options({argv + 2, argv + argc});
    Writer writer(argv[1], options.bug);
    for (std::uint32_t number = 1; number <= options.records; ++number) {
        writer.append(number);
        // A line that stayed in a buffer would hide a lost record from the check.
        std::printf("acknowledged %u\n", number);
        std::fflush(stdout);
    }
}
