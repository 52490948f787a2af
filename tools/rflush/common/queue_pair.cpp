// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "queue_pair.hpp"

#include "fail.hpp"

#include <rdma/rxe_cause.h>

namespace rflush::detail {
namespace {

constexpr std::uint64_t receive_tag = std::uint64_t{1} << 63;

unsigned int flags_of(const Work& work, std::span<const Work> batch) noexcept {
    return &work == &batch.back() ? work.flags | IBV_SEND_SIGNALED : work.flags;
}

} // namespace

QueuePair::QueuePair(rdma_cm_id* id, ibv_pd* pd, ibv_comp_channel* channel, void* context,
                     const Shape& shape)
    : shape_(shape),
      receive_size_(sizeof(Header) + (shape.sink != nullptr ? 0 : shape.max_message)),
      send_size_(sizeof(Header) + (shape.budget != nullptr
                                       ? std::min(shape.max_message, short_message)
                                       : shape.max_message)),
      slots_(pd, receive_size_ * shape.receives + send_size_ * shape.sends,
             receive_size_ > sizeof(Header) + short_message ? shape.budget : nullptr),
      cq_(verbs::own<verbs::Cq>(ibv_create_cq(id->verbs,
                                              static_cast<int>(shape.depth + shape.receives),
                                              context, channel, 0),
                                "create a completion queue")),
      sending_(shape.sends), inbox_(shape.receives) {
    create_qp(id, pd);
    for (std::uint32_t slot = 0; slot < shape.receives; ++slot) {
        release(slot);
    }
}

// FLUSH and ATOMIC WRITE need the ibv_wr_* interface, which many providers lack.
void QueuePair::create_qp(rdma_cm_id* id, ibv_pd* pd) {
    ibv_qp_init_attr_ex attributes{};
    attributes.send_cq = cq_.get();
    attributes.recv_cq = cq_.get();
    attributes.cap = {.max_send_wr = shape_.depth,
                      .max_recv_wr = shape_.receives,
                      .max_send_sge = 1,
                      .max_recv_sge = shape_.sink != nullptr ? 2U : 1U,
                      .max_inline_data = 0};
    attributes.qp_type = IBV_QPT_RC;
    attributes.comp_mask = IBV_QP_INIT_ATTR_PD;
    attributes.pd = pd;
    if ((shape_.abilities & (native_global | native_persistent)) != 0) {
        attributes.send_ops_flags |= IBV_QP_EX_WITH_FLUSH;
    }
    if ((shape_.abilities & native_atomic_write) != 0) {
        attributes.send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_WRITE;
    }
    const bool extended = attributes.send_ops_flags != 0;
    if (extended) {
        attributes.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        attributes.send_ops_flags |=
            IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_SEND;
    }
    verbs::check(rdma_create_qp_ex(id, &attributes), "create a queue pair");
    qp_.reset(id);
    extended_ = extended ? ibv_qp_to_qp_ex(id->qp) : nullptr;
}

bool QueuePair::has_failed() const noexcept {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    return ibv_query_qp(qp(), &attributes, IBV_QP_STATE, &initial) == 0 &&
           attributes.qp_state == IBV_QPS_ERR;
}

std::string QueuePair::cause() const {
    const std::string_view summary = rxe_cause_summary(vendor_error_);
    // The program's own disconnection explains nothing.
    if (vendor_error_ == 0 || vendor_error_ == RXE_CAUSE_set_to_error) {
        return "";
    }
    return fmt::format(" (vendor_err {:#x}{}{})", vendor_error_, summary.empty() ? "" : ": ",
                       summary);
}

MutableBytes QueuePair::receive_slot(std::size_t slot) const noexcept {
    return slots_.bytes().subspan(slot * receive_size_, receive_size_);
}

void QueuePair::post(std::span<const Work> batch) {
    const int result = extended_ != nullptr ? post_extended(batch) : post_classic(batch);
    // librdmacm keeps its devices open, and the kernel accepts a doorbell only from the process and
    // user that opened the device.
    if (result == EACCES) {
        fail(std::make_error_code(std::errc::permission_denied),
             "cannot use RDMA: the process has forked or changed its user since the first "
             "connection; do that first, or exec, as Python's 'spawn' and 'forkserver' allow");
    }
    verbs::check(result, "post a work request");
    posted_ += batch.size();
    if (batch.back().opcode == IBV_WR_SEND) {
        sending_.push(posted_);
        ++sent_;
    }
}

int QueuePair::post_extended(std::span<const Work> batch) noexcept {
    ibv_wr_start(extended_);
    extended_->wr_id = posted_ + batch.size();
    for (const Work& work : batch) {
        extended_->wr_flags = flags_of(work, batch);
        switch (static_cast<int>(work.opcode)) { // in rdma-core 44, FLUSH is not in the enum
        case IBV_WR_FLUSH:
            ibv_wr_flush(extended_, work.rkey, work.remote, work.length, work.placement,
                         work.selectivity);
            continue;
        case IBV_WR_ATOMIC_WRITE:
            ibv_wr_atomic_write(extended_, work.rkey, work.remote, work.local);
            continue;
        case IBV_WR_RDMA_WRITE:
            ibv_wr_rdma_write(extended_, work.rkey, work.remote);
            break;
        case IBV_WR_RDMA_READ:
            ibv_wr_rdma_read(extended_, work.rkey, work.remote);
            break;
        default:
            ibv_wr_send(extended_);
            break;
        }
        ibv_wr_set_sge(extended_, work.lkey, address_of(work.local), work.length);
    }
    return ibv_wr_complete(extended_);
}

int QueuePair::post_classic(std::span<const Work> batch) noexcept {
    std::array<ibv_sge, max_long_batch> pieces;       // NOLINT(*-member-init): filled below
    std::array<ibv_send_wr, max_long_batch> requests; // NOLINT(*-member-init)
    for (std::size_t i = 0; i < batch.size(); ++i) {
        const Work& work = batch[i];
        pieces[i] = {.addr = address_of(work.local), .length = work.length, .lkey = work.lkey};
        ibv_send_wr& request = requests[i] = {};
        request.wr_id = posted_ + batch.size();
        request.next = i + 1 < batch.size() ? &requests[i + 1] : nullptr;
        request.sg_list = &pieces[i];
        request.num_sge = work.length != 0 ? 1 : 0;
        request.opcode = work.opcode;
        request.send_flags = flags_of(work, batch);
        request.wr.rdma = {.remote_addr = work.remote, .rkey = work.rkey};
    }
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(qp(), requests.data(), &refused);
}

// A server posts each SEND alone, so the next work request is the one that uses the buffer.
const PinnedBuffer& QueuePair::take_long_buffer() {
    const auto is_free = [&](const LongSend& send) { return send.last_work <= completed_; };
    auto found = std::ranges::find_if(long_sends_, is_free);
    if (found == long_sends_.end()) {
        found = long_sends_.insert(
            found, {PinnedBuffer(qp()->pd, sizeof(Header) + shape_.max_message, shape_.budget)});
    }
    found->last_work = posted_ + 1;
    return found->buffer;
}

Work QueuePair::make_send(const Header& header, Bytes payload) {
    const bool is_long = sizeof(header) + payload.size() > send_size_;
    const PinnedBuffer& buffer = is_long ? take_long_buffer() : slots_;
    const MutableBytes slot = buffer.bytes().subspan(
        is_long ? 0 : receive_size_ * shape_.receives + send_size_ * (sent_ % shape_.sends));
    std::ranges::copy(payload, std::ranges::copy(bytes_of(header), slot.begin()).out);
    return {.opcode = IBV_WR_SEND,
            .local = slot.data(),
            .lkey = buffer.lkey(),
            .length = static_cast<std::uint32_t>(sizeof(header) + payload.size())};
}

void QueuePair::poll() {
    constexpr int most = 16;
    std::array<ibv_wc, most> completions; // NOLINT(*-member-init): filled by the provider
    for (int count = most; count == most;) {
        count = ibv_poll_cq(cq_.get(), most, completions.data());
        verbs::check(count < 0 ? EIO : 0, "poll a completion queue");
        for (const ibv_wc& completion : std::span(completions).first(static_cast<size_t>(count))) {
            complete(completion);
        }
    }
}

void QueuePair::complete(const ibv_wc& completion) noexcept {
    if (status_ != IBV_WC_SUCCESS) {
        return;
    }
    if (completion.status != IBV_WC_SUCCESS) {
        status_ = completion.status;
        vendor_error_ = completion.vendor_err;
    } else if ((completion.wr_id & receive_tag) == 0) {
        completed_ = completion.wr_id;
        while (!sending_.empty() && sending_.front() <= completed_) {
            sending_.pop();
        }
    } else if (completion.byte_len < sizeof(Header)) {
        status_ = IBV_WC_BAD_RESP_ERR;
    } else {
        const auto slot = static_cast<std::uint32_t>(completion.wr_id);
        const Bytes bytes =
            receive_slot(slot).first(std::min<std::size_t>(completion.byte_len, receive_size_));
        inbox_.push({slot, load<Header>(bytes), bytes.subspan(sizeof(Header))});
    }
}

void QueuePair::arm() {
    verbs::check(ibv_req_notify_cq(cq_.get(), 0), "arm a completion queue");
}

void QueuePair::release(std::uint32_t slot) {
    std::array<ibv_sge, 2> pieces{{{.addr = address_of(receive_slot(slot).data()),
                                    .length = static_cast<std::uint32_t>(receive_size_),
                                    .lkey = slots_.lkey()}}};
    ibv_recv_wr request{
        .wr_id = receive_tag | slot, .next = nullptr, .sg_list = pieces.data(), .num_sge = 1};
    if (shape_.sink != nullptr) {
        pieces[1] = {.addr = address_of(shape_.sink->bytes().data()),
                     .length = shape_.max_message,
                     .lkey = shape_.sink->lkey()};
        request.num_sge = 2;
    }
    ibv_recv_wr* refused = nullptr;
    verbs::check(ibv_post_recv(qp(), &request, &refused), "post a receive");
}

} // namespace rflush::detail
