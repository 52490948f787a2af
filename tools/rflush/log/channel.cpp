// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "channel.hpp"

#include "../client/connection_impl.hpp"

#include <deque>

namespace rflush::detail {
namespace {

/// Each operation takes at most one request, and so never waits for the server's window.
constexpr std::size_t most_posted = request_window - 4;
constexpr std::size_t staging_size = 3 * largest_operation;

// A Connection's post_ calls wait only for room, and for a buffer that is not registered. So data
// goes through a registered ring, and an operation stays queued until there is room for it.
class RemoteChannel final : public Channel {
public:
    RemoteChannel(const Endpoint& replica, const ConnectOptions& options,
                  const std::stop_token& stop)
        : connection_(replica, options, stop), impl_(ConnectionImpl::of(connection_)) {
        if (!options.read_only) {
            connection_.require(Placement::persistent);
        }
        impl_.let_writes_pass_commits();
        registration_ = connection_.register_buffer(staging_.bytes());
    }

    [[nodiscard]] RegionInfo region() const override {
        return {connection_.size(), impl_.dialed().welcome.instance};
    }

    void post(Operation&& operation) override {
        try {
            if (!failure_ && !(queued_.empty() && try_to_post(operation))) {
                queued_.push_back(std::move(operation));
            }
        } catch (const Error& problem) {
            failure_ = problem;
        }
    }

    void collect(std::vector<Completion>& completions) override {
        impl_.collect();
        for (; !posted_.empty() && impl_.done(posted_.front().ticket); posted_.pop()) {
            const Posted& done = posted_.front();
            Completion& completion = completions.emplace_back();
            if (!done.read.empty()) {
                completion.data.assign(done.read.begin(), done.read.end());
            }
            completion.mismatch = done.is_claim && impl_.was_mismatch(done.ticket);
        }
        if (failure_) {
            throw Error(*failure_);
        }
        impl_.throw_if_broken();
        while (!queued_.empty() && try_to_post(queued_.front())) {
            queued_.pop_front();
        }
    }

    bool arm() override { return impl_.arm(); }
    [[nodiscard]] std::array<pollfd, 2> descriptors() const override { return impl_.descriptors(); }
    void take_events(std::span<const pollfd> fds) override { impl_.take_events(fds); }
    [[nodiscard]] bool closed_by_peer() const override { return impl_.closed_by_peer(); }
    void explain() override { impl_.throw_cause_if_broken(); }

private:
    struct Posted {
        Ticket ticket;
        std::uint64_t staged_at = 0; ///< in the ring, counted without wrapping
        Bytes read;
        bool is_claim = false;
    };

    /// False if there is no room for it yet.
    bool try_to_post(const Operation& operation) {
        impl_.throw_if_broken();
        const bool is_read = operation.kind == Operation::Kind::read;
        const std::size_t size = is_read ? operation.range.length : operation.data.bytes.size();
        std::uint64_t start = 0;
        if (!posted_.empty()) {
            const std::size_t rest = staging_size - staged_end_ % staging_size;
            start = size <= rest ? staged_end_ : staged_end_ + rest;
            if (posted_.size() == most_posted ||
                start + size - posted_.front().staged_at > staging_size) {
                return false;
            }
        }
        const MutableBytes room = staging_.bytes().subspan(start % staging_size, size);
        std::ranges::copy(operation.data.bytes, room.begin());
        posted_.push({start_operation(operation, room), start, is_read ? room : Bytes(),
                      operation.kind == Operation::Kind::claim});
        staged_end_ = start + size;
        return true;
    }

    Ticket start_operation(const Operation& operation, MutableBytes room) {
        const std::uint64_t offset = operation.range.offset;
        switch (operation.kind) {
        case Operation::Kind::read:
            return connection_.post_read(offset, room);
        case Operation::Kind::write:
            return connection_.post_write(offset, room);
        case Operation::Kind::durable_write:
            return connection_.post_durable_write(offset, room);
        case Operation::Kind::commit:
            return connection_.post_commit(offset, room, operation.word);
        case Operation::Kind::flush:
            return connection_.post_flush(operation.range);
        default:
            return impl_.post_claim(operation.word, operation.expected);
        }
    }

    Pages staging_{staging_size};
    Registration registration_;
    Connection connection_; // destroyed first, so that nothing waits for a dead server
    ConnectionImpl& impl_;
    std::deque<Operation> queued_;
    Fifo<Posted> posted_{most_posted};
    std::uint64_t staged_end_ = 0;
    std::optional<Error> failure_;
};

} // namespace

std::unique_ptr<Channel> open_channel(const Endpoint& replica, ConnectOptions options,
                                      const std::stop_token& stop) {
    options.depth = std::max<std::uint32_t>(options.depth, most_posted * QueuePair::max_batch);
    options.max_transfer = std::max<std::uint64_t>(options.max_transfer, largest_operation);
    return std::make_unique<RemoteChannel>(replica, options, stop);
}

} // namespace rflush::detail
