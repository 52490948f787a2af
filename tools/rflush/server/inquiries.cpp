// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A request that fails in the device ends its connection, and neither end is told the cause. So the
// server looks for one, and the client asks for it with a connection request that is always
// rejected.
#include "../common/fail.hpp"
#include "server_impl.hpp"

namespace rflush::detail {
namespace {

void answer_inquiry(rdma_cm_id* id, Status cause) noexcept {
    const Welcome answer{.status = cause};
    rdma_reject(id, &answer, sizeof(answer));
}

} // namespace

void ServerImpl::take_inquiry(Request& request) {
    constexpr std::size_t most_waiting = 64;
    if (const Loss* loss = backing_.loss()) {
        answer_inquiry(request.cm.get(), loss->status);
    } else if (request.hello.hold != 0 && is_superseded(backing_, request.hello.hold)) {
        answer_inquiry(request.cm.get(), Status::superseded);
    } else if (!request.hello.asks(request_failed) || inquiries_.size() == most_waiting) {
        answer_inquiry(request.cm.get(), Status::failed);
    } else {
        inquiries_.push_back(std::move(request));
        look_for_cause();
    }
}

void ServerImpl::look_for_cause() {
    if (worker_) {
        worker_->explain_failure(mailbox_);
    } else {
        answer_inquiries(problem_of([&] { explain_failure(backing_); }));
    }
}

/// Answers the waiting inquiries, given the error that explain_failure() threw, if any. Data loss
/// is reported by handle_loss() instead, only once.
void ServerImpl::answer_inquiries(const std::optional<Error>& problem) {
    const Loss* loss = backing_.loss();
    const bool is_full = problem && problem->code() == std::errc::no_space_on_device;
    const std::vector<Request> inquiries = std::exchange(inquiries_, {});
    for (const Request& inquiry : inquiries) {
        answer_inquiry(inquiry.cm.get(), loss != nullptr ? loss->status
                                         : is_full       ? Status::no_space
                                                         : Status::failed);
    }
    if (std::exchange(has_unexplained_end_, false) && problem && loss == nullptr) {
        report(*problem);
    }
    if (!inquiries.empty() && !problem && loss == nullptr) {
        report_throttled(error(Errc::remote_failure,
                               "the RDMA device refused a request of {}, although {} is whole and "
                               "has space; check its quota, its bad blocks and the kernel's log",
                               to_string(inquiries.front().peer), memory_.name()));
    }
}

} // namespace rflush::detail
