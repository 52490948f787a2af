// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "pinned.hpp"
#include "protocol.hpp"

#include <vector>

namespace rflush::detail {

/// A queue of fixed capacity. The caller must not push onto a full queue.
template <class T>
class Fifo {
public:
    explicit Fifo(std::size_t capacity) : items_(capacity) {}

    [[nodiscard]] std::size_t size() const noexcept { return tail_ - head_; }
    [[nodiscard]] bool empty() const noexcept { return tail_ == head_; }
    [[nodiscard]] const T& front() const noexcept { return items_[head_ % items_.size()]; }
    [[nodiscard]] const T& operator[](std::size_t index) const noexcept {
        return items_[(head_ + index) % items_.size()];
    }
    void push(const T& item) noexcept { items_[tail_++ % items_.size()] = item; }
    T pop() noexcept { return items_[head_++ % items_.size()]; }

private:
    std::vector<T> items_;
    std::size_t head_ = 0;
    std::size_t tail_ = 0;
};

struct Work {
    ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
    unsigned int flags = 0;
    const void* local = nullptr; ///< an atomic write's value; a flush does not use it
    std::uint32_t lkey = 0;
    std::uint32_t length = 0;
    std::uint64_t remote = 0;
    std::uint32_t rkey = 0;
    std::uint8_t placement = 0;
    std::uint8_t selectivity = IBV_FLUSH_RANGE;
};

/// A received SEND. Its buffer stays valid until QueuePair::release() is called for the slot.
struct Message {
    std::uint32_t slot = 0;
    Header header;
    Bytes payload;
};

/// One end of a connection: its queue pair, its completion queue and its message buffers.
class QueuePair {
public:
    /// The most work requests in one doorbell: of one operation, and of several.
    static constexpr std::size_t max_batch = 4;
    static constexpr std::size_t max_long_batch = 96;

    struct Shape {
        std::uint32_t abilities; ///< the native operations that will be posted
        std::uint32_t depth;
        std::uint32_t sends;
        std::uint32_t receives;
        std::uint32_t max_message;
        /// Only a server sets this. Buffers for long messages count against the budget, and send
        /// buffers for them are allocated on first use.
        PinBudget* budget = nullptr;
        /// For a server that reads no messages: their payloads all land here, and are dropped.
        const PinnedBuffer* sink = nullptr;
    };

    /// `id` must outlive the queue pair, unless detach() is called. Notifications on `channel`
    /// carry `context`.
    QueuePair(rdma_cm_id* id, ibv_pd* pd, ibv_comp_channel* channel, void* context,
              const Shape& shape);

    [[nodiscard]] ibv_qp* qp() const noexcept { return qp_->qp; }
    [[nodiscard]] ibv_cq* cq() const noexcept { return cq_.get(); }
    [[nodiscard]] std::uint32_t max_message() const noexcept { return shape_.max_message; }

    /// Work requests are counted from 1, and complete in order.
    [[nodiscard]] std::uint64_t posted() const noexcept { return posted_; }
    [[nodiscard]] std::uint64_t completed() const noexcept { return completed_; }
    [[nodiscard]] std::size_t depth() const noexcept { return shape_.depth; }
    [[nodiscard]] std::size_t room() const noexcept {
        return shape_.depth - (posted_ - completed_);
    }
    /// The status of the first failed completion, or IBV_WC_SUCCESS.
    [[nodiscard]] ibv_wc_status status() const noexcept { return status_; }
    /// That completion's vendor_err, as a clause to append to a message; empty if it had none.
    [[nodiscard]] std::string cause() const;

    /// Whether the queue pair is in error, even if no completion has said so yet.
    [[nodiscard]] bool has_failed() const noexcept;

    /// Posts the batch with one doorbell. The caller must have checked room(). Only the last work
    /// request is signalled.
    void post(std::span<const Work> batch);

    [[nodiscard]] std::size_t free_sends() const noexcept { return shape_.sends - sending_.size(); }
    /// Copies a message into a free send slot, and returns its work request, which must be the last
    /// of the next batch. On a server, throws if a long message needs a buffer that cannot be
    /// pinned.
    Work make_send(const Header& header, Bytes payload = {});

    /// Empties the completion queue.
    void poll();
    /// Asks for a notification of the next completion.
    void arm();

    [[nodiscard]] bool has_message() const noexcept { return !inbox_.empty(); }
    /// The messages that have not been taken, oldest first.
    [[nodiscard]] const Fifo<Message>& inbox() const noexcept { return inbox_; }
    Message take_message() noexcept { return inbox_.pop(); }
    void release(std::uint32_t slot);

    /// Detaches the queue pair from its rdma_cm id. After that it can only be destroyed, and any
    /// thread may do so.
    void detach() noexcept { detached_.reset(std::exchange(qp_.release()->qp, nullptr)); }

private:
    /// A buffer for sending one message that is too long for a slot.
    struct LongSend {
        PinnedBuffer buffer;
        std::uint64_t last_work = 0; ///< the buffer is free once this work request has completed
    };

    [[nodiscard]] MutableBytes receive_slot(std::size_t slot) const noexcept;
    const PinnedBuffer& take_long_buffer();
    void create_qp(rdma_cm_id* id, ibv_pd* pd);
    int post_extended(std::span<const Work> batch) noexcept;
    int post_classic(std::span<const Work> batch) noexcept;
    void complete(const ibv_wc& completion) noexcept;

    Shape shape_;
    std::size_t receive_size_; ///< of a slot, with its header
    std::size_t send_size_;
    PinnedBuffer slots_; ///< the receive slots, followed by the send slots
    std::vector<LongSend> long_sends_;
    verbs::Cq cq_;
    verbs::Owner<rdma_cm_id, rdma_destroy_qp> qp_;
    verbs::Qp detached_;
    ibv_qp_ex* extended_ = nullptr;
    std::uint64_t posted_ = 0;
    std::uint64_t completed_ = 0;
    std::uint64_t sent_ = 0;
    ibv_wc_status status_ = IBV_WC_SUCCESS;
    std::uint32_t vendor_error_ = 0;
    Fifo<std::uint64_t> sending_; ///< the work requests that hold a send slot
    Fifo<Message> inbox_;
};

} // namespace rflush::detail
