// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <netinet/in.h> // before the kernel's headers, which then leave out what it has

extern "C" {
#include <abi/wqe.h>
#include <kernel.h>
#include <wire/icrc.h>
#include <wire/packet.h>
#include <wire/psn.h>
}

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace wire {

using Bytes = std::vector<u8>;

/// The packet's bytes, with 0 for its ICRC.
inline Bytes build(rxe_packet packet, const Bytes& payload = {}) {
    packet.payload_size = payload.size();
    Bytes bytes(rxe_packet_size(&packet));
    std::copy(payload.begin(), payload.end(), rxe_packet_build(&packet, bytes.data()));
    return bytes;
}

/// For a fuzzer, whatever NDEBUG says.
inline void require(bool holds) {
    if (!holds) {
        std::abort();
    }
}

} // namespace wire
