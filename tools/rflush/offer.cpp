// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "offer.hpp"

#include "fail.hpp"

#include <atomic>

namespace rflush::detail {
namespace {

std::atomic_ref<std::uint64_t> word_of(const Memory& memory, const Header& request) {
    const std::uint64_t offset = request.word;
    if (offset % sizeof(offset) != 0 || !fits({offset, sizeof(offset)}, memory.bytes().size())) {
        fail(Errc::protocol, "a client asked for a word at offset {}, where there is none", offset);
    }
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(&memory.bytes()[offset]));
}

// The request's own completion has already made the writes before it visible.
void flush(const Memory& memory, Range range, Placement placement) {
    if (placement == Placement::persistent) {
        memory.persist(range);
    } else if (placement != Placement::global) {
        fail(Errc::protocol, "a client asked for placement {}", static_cast<int>(placement));
    }
}

} // namespace

Offer::Offer(ibv_context* context, const Memory& memory, const ServerOptions& options)
    : limits(query_limits(context)),
      pd(verbs::own<verbs::Pd>(ibv_alloc_pd(context), "allocate a protection domain")),
      completions(make_completion_channel(context)) {
    std::uint32_t abilities = limits.abilities & (native_global | native_atomic_write);
    unsigned int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    if ((abilities & native_global) != 0) {
        access |= IBV_ACCESS_FLUSH_GLOBAL;
    }
    const bool dax = memory.kind() == Memory::Kind::dax;
    const bool on_demand = memory.kind() == Memory::Kind::file;
    if (on_demand) {
        access |= IBV_ACCESS_ON_DEMAND;
    }
    // Stock rxe grants the flag on media that a write-back does not make durable.
    const bool judged = memory.why_not_persistent().empty() || is_our_driver();
    if ((dax || on_demand) && judged && (limits.abilities & native_persistent) != 0) {
        // The driver judges the memory. If it refuses, the other methods remain.
        region.reset(ibv_reg_mr_iova2(pd.get(), memory.bytes().data(), memory.bytes().size(),
                                      address_of(memory.bytes().data()),
                                      access | IBV_ACCESS_FLUSH_PERSISTENT));
    }
    if (region) {
        abilities |= native_persistent;
    } else {
        region = register_memory(pd.get(), memory.bytes(), access);
    }
    if (memory.why_not_persistent().empty()) {
        abilities |= request_persistent;
    }
    if (options.read_after_write_is_durable) {
        if (!dax || (abilities & request_persistent) == 0) {
            fail(Errc::not_persistent,
                 "cannot offer read-after-write on {}: no read makes it durable; use a device-DAX "
                 "node on an NVDIMM",
                 memory.name());
        }
        abilities |= durable_read;
    }
    if (options.require_persistent && !allows_persistence(abilities)) {
        fail(Errc::not_persistent, "cannot offer {} as persistent: {}", memory.name(),
             memory.why_not_persistent());
    }
    welcome = {.address = address_of(memory.bytes().data()),
               .size = memory.bytes().size(),
               .rkey = region->rkey,
               .abilities = abilities};
}

std::uint64_t load_word(const Memory& memory, const Header& request) {
    return le64toh(word_of(memory, request).load());
}

void execute(const Memory& memory, const Header& request) {
    if (request.type == Type::flush || request.type == Type::commit) {
        flush(memory, {request.offset, request.length}, request.placement);
    }
    if (request.type != Type::flush) {
        word_of(memory, request).store(htole64(request.value));
    }
    if (request.type == Type::commit) {
        flush(memory, {request.word, sizeof(std::uint64_t)}, request.placement);
    }
}

} // namespace rflush::detail
