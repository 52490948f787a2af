// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a server stops in order.
#include "../common/fail.hpp"
#include "server_impl.hpp"

namespace rflush::detail {

// Older clients see only the disconnection. One that is out of reach must not hold the stop up.
void ServerImpl::tell_of_stop() {
    std::vector<QueuePair*> told;
    for (auto& [id, client] : clients_) {
        if (QueuePair& queue_pair = *client.queue_pair; client.hears_stop && client.announced &&
                                                        client.is_served() &&
                                                        queue_pair.free_sends() > 0) {
            const Work work = queue_pair.make_send({.type = Type::stop});
            queue_pair.post({&work, 1});
            told.push_back(&queue_pair);
        }
    }
    const auto is_over = [](QueuePair* queue_pair) {
        queue_pair->poll();
        return queue_pair->completed() == queue_pair->posted() ||
               queue_pair->status() != IBV_WC_SUCCESS;
    };
    for (const Deadline deadline(std::chrono::milliseconds(500));
         !std::ranges::all_of(told, is_over) && deadline.left() != 0;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

// The clients are cut off before the sync, since a write that landed after it would not be durable.
void ServerImpl::shut_down() {
    problem_of([&] { tell_of_stop(); }); // the sync matters more
    for (auto& [id, client] : clients_) {
        cut_off(backing_, *client.claimant);
    }
    if (has_had_writers(backing_) && memory_.why_not_persistent().empty() &&
        backing_.look_for_loss() == nullptr) {
        memory_.persist({0, memory_.bytes().size()});
    }
}

} // namespace rflush::detail
