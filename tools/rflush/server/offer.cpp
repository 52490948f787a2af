// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "offer.hpp"

#include "../common/fail.hpp"
#include "../memory/backing.hpp"
#include "../memory/refusal.hpp"

namespace rflush::detail {

Offer::Offer(ibv_context* context, const Memory& memory, const ServerOptions& options,
             Access access)
    : limits(query_limits(context)),
      pd(verbs::own<verbs::Pd>(ibv_alloc_pd(context), "allocate a protection domain")),
      completions(make_completion_channel(context)) {
    Backing::of(memory).require_whole();
    const std::uint32_t abilities = access == Access::read_only
                                        ? register_for_reading(memory)
                                        : register_for_writing(memory, options);
    welcome = {.address = address_of(memory.bytes().data()),
               .size = memory.bytes().size(),
               .rkey = region->rkey,
               .abilities = abilities};
}

// A read-only pin may get the shared zero page, and would then miss later writes. The local write
// right prevents that, and grants a client nothing.
std::uint32_t Offer::register_for_reading(const Memory& memory) {
    const unsigned int paging =
        memory.kind() == Memory::Kind::file ? IBV_ACCESS_ON_DEMAND : IBV_ACCESS_LOCAL_WRITE;
    region = register_memory(pd.get(), memory.bytes(), IBV_ACCESS_REMOTE_READ | paging);
    return only_reads;
}

std::uint32_t Offer::register_for_writing(const Memory& memory, const ServerOptions& options) {
    std::uint32_t abilities = limits.served & (native_global | native_atomic_write);
    unsigned int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    if ((abilities & native_global) != 0) {
        access |= IBV_ACCESS_FLUSH_GLOBAL;
    }
    const bool dax = memory.kind() == Memory::Kind::dax;
    const bool on_demand = memory.kind() == Memory::Kind::file;
    if (on_demand) {
        access |= IBV_ACCESS_ON_DEMAND;
    }
    const Backing& backing = Backing::of(memory);
    // rxe-flush checks a DAX node itself, with facts that this process may not be able to read. Any
    // other driver is trusted only to write CPU caches back: stock rxe grants the right even where
    // that does not make data durable.
    const bool may_ask =
        limits.ours ? dax || backing.refusal == RXE_REFUSAL_NONE : backing.caches_suffice;
    if ((dax || on_demand) && may_ask && (limits.served & native_persistent) != 0) {
        // If the driver refuses, the other methods remain.
        PersistentRegistration granted = register_persistent(pd.get(), memory.bytes(), access);
        region = std::move(granted.region);
        driver_refusal = granted.refusal;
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
        if (dax && backing.refusal != RXE_REFUSAL_NONE) {
            fail(Errc::not_persistent, "cannot offer read-after-write on {}: {}", memory.name(),
                 memory.why_not_persistent());
        }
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
    return abilities;
}

} // namespace rflush::detail
