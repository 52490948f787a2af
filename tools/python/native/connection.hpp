// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "guarded.hpp"

#include <rflush/connection.hpp>

namespace rflush::python {

struct PythonConnection : Guarded<Connection> {
    PythonConnection(const Endpoint& server, const ConnectOptions& options)
        : Guarded("connection", server, options), max_message(options.max_message) {}

    static inline std::atomic<std::uint64_t> count = 0;
    /// Tells its tickets from those of other connections.
    std::uint64_t number = ++count;
    std::uint32_t max_message;
};

void bind_connection(nb::module_& module);

} // namespace rflush::python
