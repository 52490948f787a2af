// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "connection.hpp"
#include "coordinated.hpp"
#include "errors.hpp"
#include "log.hpp"
#include "memory.hpp"
#include "server.hpp"
#include "values.hpp"

NB_MODULE(_native, module) {
    using namespace rflush::python;
    // Python does not free what a daemon thread holds when it exits, and that is not a fault.
    nb::set_leak_warnings(false);
    module.doc() = "The compiled part of rflush.";
    module.attr("__version__") = RFLUSH_VERSION;
    translate_errors();
    bind_values(module);
    bind_connection(module);
    bind_memory(module);
    bind_server(module);
    bind_log(module);
    bind_coordinator(module);
    bind_available_log(module);
    bind_log_admin(module);
}
