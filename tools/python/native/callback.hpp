// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Python functions that the library calls.
#pragma once

#include "errors.hpp"
#include "values.hpp"

#define RFLUSH_CALLBACK(Type, parameters)                                                          \
    RFLUSH_CHECKED(Type, "collections.abc.Callable[[" parameters "], object]", PyCallable_Check)

namespace rflush::python {

/// The callback to keep, or null for None.
template <class Callback>
nb::object or_null(const std::optional<Callback>& callback) {
    if (!callback) {
        return {};
    }
    // The collector does not see through a bound method of nanobind's, such as `self.send`.
    if (PyObject_GC_IsTracked(callback->ptr()) == 0 && nb::hasattr(*callback, "__func__") &&
        nb::hasattr(*callback, "__self__")) {
        return checked(PyMethod_New(nb::getattr(*callback, "__func__").ptr(),
                                    nb::getattr(*callback, "__self__").ptr()));
    }
    return *callback;
}

inline void call_python(nb::handle callback, const nb::tuple& arguments) {
    checked(unless_exiting([&] { return PyObject_CallObject(callback.ptr(), arguments.ptr()); }));
}

} // namespace rflush::python
