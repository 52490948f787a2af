// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../client/options.hpp"

#include <deque>

namespace rflush::detail {

/// A region that the log can read.
class Source {
public:
    Source() = default;
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() = default;

    [[nodiscard]] virtual std::string name() const = 0;
    [[nodiscard]] virtual std::uint64_t size() const = 0;
    virtual void read(std::uint64_t offset, MutableBytes data) = 0;
};

/// A region that the log can write. Each call means what Connection's of that name does, with the
/// persistent placement, and has no further need of its buffer.
class Store : public Source {
public:
    virtual void flush(Range range) = 0;
    virtual void post_durable_write(std::uint64_t offset, Bytes data) = 0;
    virtual void post_commit(std::uint64_t offset, Bytes data, Word word) = 0;
    /// Waits for all that was posted.
    virtual void wait() = 0;

    /// If the word holds `expected`: cuts off the last claimant, then stores, without a flush.
    virtual bool claim(Word word, std::uint64_t expected) = 0;
    /// After a failure: the word at `offset`, if the cause may be another's claim.
    virtual std::optional<std::uint64_t> look_again(std::uint64_t offset) = 0;
};

/// A Store for a writer that keeps several commits in flight, and waits for other things too.
class Stream : public Store {
public:
    /// From now on it waits that long for a sign of progress, and a write may land before an
    /// earlier commit has finished. The commits' words are still stored in order.
    virtual void start_streaming(std::chrono::milliseconds timeout) = 0;
    virtual void post_write(std::uint64_t offset, Bytes data) = 0;
    /// Sets a mark behind all that was posted.
    virtual void mark() = 0;
    /// How many more marks have been reached. It does not wait.
    virtual std::size_t take_marks() = 0;
    /// Readable when take_marks() may have news.
    virtual int fd() = 0;
};

class LocalSource final : public Source {
public:
    explicit LocalSource(Bytes bytes) : bytes_(bytes) {}

    [[nodiscard]] std::string name() const override { return "the local region"; }
    [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }
    void read(std::uint64_t offset, MutableBytes data) override;

private:
    Bytes bytes_;
};

class RemoteStore final : public Stream {
public:
    /// A stop ends any wait, and the connection with it.
    RemoteStore(Endpoint endpoint, const ConnectOptions& options, const std::stop_token& stop = {})
        : endpoint_(std::move(endpoint)), connection_(endpoint_, options, stop) {}

    /// Cuts off the last claimant, whoever that is, and stores 0 at `offset`.
    static void seize(Connection& connection, std::uint64_t offset);

    void require_persistence() const { connection_.require(Placement::persistent); }

    [[nodiscard]] std::string name() const override { return to_string(endpoint_); }
    [[nodiscard]] std::uint64_t size() const override { return connection_.size(); }
    void read(std::uint64_t offset, MutableBytes data) override { connection_.read(offset, data); }
    void flush(Range range) override { connection_.flush(range); }
    void post_durable_write(std::uint64_t offset, Bytes data) override {
        posted_ = connection_.post_durable_write(offset, data);
    }
    void post_commit(std::uint64_t offset, Bytes data, Word word) override {
        posted_ = connection_.post_commit(offset, data, word);
    }
    void wait() override { connection_.wait(posted_); }
    bool claim(Word word, std::uint64_t expected) override;
    std::optional<std::uint64_t> look_again(std::uint64_t offset) override;

    void start_streaming(std::chrono::milliseconds timeout) override;
    void post_write(std::uint64_t offset, Bytes data) override {
        posted_ = connection_.post_write(offset, data);
    }
    void mark() override { marks_.push_back(posted_); }
    std::size_t take_marks() override;
    int fd() override { return connection_.fd(); }

private:
    Endpoint endpoint_;
    Connection connection_;
    Ticket posted_;
    std::deque<Ticket> marks_;
};

/// The little-endian word at `offset`.
std::uint64_t read_word(Connection& connection, std::uint64_t offset);

} // namespace rflush::detail
