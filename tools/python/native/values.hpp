// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Addresses, paths, times and options, between Python and the library.
#pragma once

#include "gil.hpp"

#include <rflush/connection.hpp>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <vector>

namespace rflush::python {

using namespace nb::literals;

inline bool is_anything(PyObject*) noexcept {
    return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
/// A Python object that passes `check`, and has that annotation in the stubs.
#define RFLUSH_CHECKED(Type, annotation, check)                                                    \
    class Type : public nb::object {                                                               \
        NB_OBJECT_DEFAULT(Type, object, annotation, check)                                         \
    }
// NOLINTEND(bugprone-macro-parentheses)

/// For a result, or an argument that its conversion checks.
#define RFLUSH_ANNOTATION(Type, annotation) RFLUSH_CHECKED(Type, annotation, is_anything)

RFLUSH_ANNOTATION(Address, "rflush._values.Address");
RFLUSH_ANNOTATION(Addresses, "collections.abc.Iterable[rflush._values.Address]");
RFLUSH_ANNOTATION(Path, "rflush._values.Path");
RFLUSH_ANNOTATION(PythonEndpoint, "rflush._values.Endpoint");
RFLUSH_ANNOTATION(PythonEndpoints, "list[rflush._values.Endpoint]");

/// A class or a function of rflush/_values.py.
nb::object from_values(const char* name);

Endpoint to_endpoint(nb::handle address);
std::vector<Endpoint> to_endpoints(const Addresses& addresses);
std::string to_path(const Path& path);
/// Reads the key file, if one is named.
Key to_key(const std::optional<Path>& key_file);
std::chrono::milliseconds to_duration(double seconds);

PythonEndpoint to_python(const Endpoint& endpoint);
PythonEndpoints to_python(const std::vector<Endpoint>& endpoints);
/// Text that may hold a path, and so need not be UTF-8.
nb::str to_python(const std::string& text);

inline double to_seconds(std::chrono::milliseconds time) noexcept {
    return std::chrono::duration<double>(time).count();
}

/// Defines `body(Leading..., ConnectOptions)`, with the options as further keyword arguments.
template <class... Leading, class Scope, class Body, class... Extra>
void def_connecting(Scope& scope, const char* name, Body body, const Extra&... extra) {
    const ConnectOptions usual;
    scope.def(
        name,
        [body](Leading... leading, double timeout, double retransmit_after,
               std::optional<Method> method, const std::string& source, std::uint32_t depth,
               std::uint32_t max_message, std::uint64_t max_transfer,
               const std::optional<Path>& key_file) {
            return body(leading..., {.timeout = to_duration(timeout),
                                     .retransmit_after = to_duration(retransmit_after),
                                     .method = method,
                                     .source = source,
                                     .depth = depth,
                                     .max_message = max_message,
                                     .max_transfer = max_transfer,
                                     .key = to_key(key_file)});
        },
        extra..., "timeout"_a = to_seconds(usual.timeout),
        "retransmit_after"_a = to_seconds(usual.retransmit_after), "method"_a = nb::none(),
        "source"_a = usual.source, "depth"_a = usual.depth, "max_message"_a = usual.max_message,
        "max_transfer"_a = usual.max_transfer, "key_file"_a = nb::none());
}

void bind_values(nb::module_& module);

} // namespace rflush::python
