// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Whatever parses lies within its bytes, and builds into a packet that parses the same.
#include "wire.hpp"

using wire::Bytes;
using wire::require;

extern "C" int LLVMFuzzerTestOneInput(const u8* data, std::size_t size) {
    rxe_envelope envelope{};
    if (size < sizeof(envelope)) {
        return 0;
    }
    std::memcpy(&envelope, data, sizeof(envelope));
    const Bytes bytes(data + sizeof(envelope), data + size);
    rxe_packet packet{};
    if (!rxe_packet_parse(&packet, bytes.data(), bytes.size())) {
        return 0;
    }
    rxe_icrc icrc{};
    rxe_icrc_follow(&icrc, &envelope);
    rxe_icrc_of_stock_flush(rxe_icrc_of(&icrc, 1, bytes.data(), bytes.size()), bytes.data(),
                            bytes.size());
    require(packet.payload + packet.payload_size + RXE_ICRC_SIZE <= bytes.data() + bytes.size());
    if (packet.is.kind == RXE_KIND_NONE) {
        return 0;
    }

    const Bytes payload(packet.payload, packet.payload + packet.payload_size);
    const Bytes rebuilt = wire::build(packet, payload);
    rxe_packet again{};
    require(rebuilt.size() == bytes.size());
    require(rxe_packet_parse(&again, rebuilt.data(), rebuilt.size()));
    require(wire::build(again, Bytes(again.payload, again.payload + again.payload_size)) ==
            rebuilt);
    return 0;
}
