// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "values.hpp"

#include "errors.hpp"

#include <algorithm>

namespace rflush::python {

nb::object from_values(const char* name) {
    return nb::module_::import_("rflush._values").attr(name);
}

Endpoint to_endpoint(nb::handle address) {
    Endpoint endpoint;
    if (nb::try_cast(address, endpoint.host)) {
        return parse_endpoint(endpoint.host);
    }
    if (nb::isinstance<nb::tuple>(address) && nb::len(address) == 2 &&
        nb::try_cast(address[0], endpoint.host) && nb::try_cast(address[1], endpoint.port)) {
        return endpoint;
    }
    nb::raise_type_error("an address is a string or (host, port), with a port up to 65535, not %s",
                         nb::repr(address).c_str());
}

std::vector<Endpoint> to_endpoints(const Addresses& addresses) {
    if (nb::isinstance<nb::str>(addresses)) {
        throw nb::type_error("give a list of addresses, not one string");
    }
    std::vector<Endpoint> endpoints;
    for (const nb::handle address : addresses) {
        endpoints.push_back(to_endpoint(address));
    }
    return endpoints;
}

std::string to_path(const Path& path) {
    PyObject* encoded = nullptr;
    if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0) {
        throw nb::python_error();
    }
    return nb::steal<nb::bytes>(encoded).c_str();
}

Key to_key(const std::optional<Path>& key_file) {
    return key_file && !key_file->is_none() ? Key::from_file(to_path(*key_file)) : Key();
}

std::chrono::milliseconds to_duration(double seconds) {
    if (!(seconds >= 0)) {
        throw nb::value_error("a time must be a number of seconds, and not negative");
    }
    return std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(std::min(seconds, to_seconds(std::chrono::years(100)))));
}

PythonEndpoint to_python(const Endpoint& endpoint) {
    return nb::borrow<PythonEndpoint>(from_values("Endpoint")(endpoint.host, endpoint.port));
}

PythonEndpoints to_python(const std::vector<Endpoint>& endpoints) {
    nb::list list;
    for (const Endpoint& endpoint : endpoints) {
        list.append(to_python(endpoint));
    }
    return nb::borrow<PythonEndpoints>(list);
}

nb::str to_python(const std::string& text) {
    return checked<nb::str>(PyUnicode_DecodeFSDefault(text.c_str()));
}

void bind_values(nb::module_& module) {
    nb::enum_<Placement>(module, "Placement", "What a flush guarantees.")
        .value("GLOBAL", Placement::global, "Every reader on the server sees the bytes.")
        .value("PERSISTENT", Placement::persistent, "The bytes survive a power cut.");
    nb::enum_<Method>(module, "Method", "How a flush is carried out.")
        .value("NATIVE", Method::native, "The RDMA FLUSH operation.")
        .value("READ_AFTER_WRITE", Method::read_after_write,
               "An RDMA READ, on a platform that is declared safe for it.")
        .value("REQUEST", Method::request, "A message that the server answers after persisting.");
    module.def(
        "parse_endpoint",
        [](const std::string& text, std::uint16_t port) {
            return to_python(parse_endpoint(text, port));
        },
        "text"_a, "port"_a = default_port, "Read HOST, HOST:PORT, IPV6 or [IPV6]:PORT.");
}

} // namespace rflush::python
