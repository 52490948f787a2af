// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A slot is scribbled on between the two steps of decoding. Each buffer is exactly as large as
// the driver makes it, so the sanitizer sees any access beyond it.
#include "wire.hpp"

using wire::Bytes;
using wire::require;

extern "C" int LLVMFuzzerTestOneInput(const u8* data, std::size_t size) {
    if (size < 2) {
        return 0;
    }
    const std::array<u8, 3> services = {RXE_RC, RXE_UC, RXE_UD};
    const u32 sges = data[1] % RXE_MAX_SGE + 1;
    const rxe_wr_limits limits{.service = services[data[0] % 3],
                               .kernel = data[0] >= 128,
                               .max_sge = sges,
                               .max_inline = static_cast<u32>(sges * sizeof(rxe_sge))};
    Bytes rest(data + 2, data + size);
    Bytes memory(sizeof(rxe_send_wqe) + limits.max_inline);
    const auto* slot = reinterpret_cast<const rxe_send_wqe*>(memory.data());
    const auto scribble = [&] {
        const auto count = static_cast<std::ptrdiff_t>(std::min(rest.size(), memory.size()));
        std::copy_n(rest.begin(), count, memory.begin());
        rest.erase(rest.begin(), rest.begin() + count);
    };

    rxe_wr wr{};
    scribble();
    const rxe_wr_error error = rxe_wr_decode(&wr, slot, &limits);
    require(rxe_wr_data_size(&wr) <= limits.max_inline);
    Bytes copy(std::max(rxe_wr_data_size(&wr), 1U));
    scribble();
    if (error != RXE_WR_OK || rxe_wr_decode_data(&wr, slot, copy.data()) != RXE_WR_OK) {
        return 0;
    }

    require(limits.kernel || wr.opcode != RXE_WR_FAST_REGISTER);
    if (wr.kind == RXE_KIND_NONE || wr.kind == RXE_KIND_FLUSH) {
        return 0;
    }
    require(rxe_opcodes[limits.service | wr.operation].kind == wr.kind);
    if ((wr.flags & RXE_SEND_INLINE) == 0) {
        u64 total = 0;
        for (u32 i = 0; i < wr.num_sge; ++i) {
            total += reinterpret_cast<const rxe_sge*>(copy.data())[i].length;
        }
        require(wr.length <= total && wr.length <= RXE_MAX_MESSAGE);
    }
    return 0;
}
