// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

namespace rflush::nbd {

/// Throws if the NBD client that this thread serves has come over TCP from another machine.
void require_local_peer();

} // namespace rflush::nbd
