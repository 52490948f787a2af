// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "reports.hpp"

#include "../common/bytes.hpp"

#include <fcntl.h>
#include <rdma/rxe_powercut.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

namespace rflush::detail {

OwnerReports::OwnerReports() {
    const int fd = open(RXE_OWNER_FILE, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return;
    }
    file_ = Fd(fd, "open");
    void* page = mmap(nullptr, sizeof(std::uint32_t), PROT_READ, MAP_SHARED, fd, 0);
    if (page != MAP_FAILED) {
        watched_.reset(static_cast<std::uint32_t*>(page));
    }
}

bool OwnerReports::is_watched() const noexcept {
    return watched_ && std::atomic_ref(*watched_).load(std::memory_order_relaxed) != 0;
}

void OwnerReports::send(std::uint64_t what, Bytes range, std::uint64_t value) const noexcept {
    if (!is_watched()) {
        return;
    }
    const rxe_owner_report report{what, address_of(range.data()), range.size(), value};
    while (write(file_.get(), &report, sizeof(report)) < 0 && errno == EINTR) {
    }
}

void OwnerReports::will_store(const std::uint64_t& word, std::uint64_t value) const noexcept {
    send(RXE_OWNER_WILL_STORE, std::as_bytes(std::span(&word, 1)), value);
}

void OwnerReports::persisted(Bytes range) const noexcept {
    send(RXE_OWNER_PERSISTED, range, 0);
}

} // namespace rflush::detail
