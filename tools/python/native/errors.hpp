// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The library's failures as Python exceptions. rflush/_errors.py has the classes.
#pragma once

#include "gil.hpp"

#include <rflush/error.hpp>

namespace rflush::python {

/// Thrown for a use after close().
struct Closed {
    const char* noun;
};

/// Takes the result of a call of Python's C API that returns a new reference, or null.
template <class Object = nb::object>
Object checked(PyObject* result) {
    if (result == nullptr) {
        throw nb::python_error();
    }
    return nb::steal<Object>(result);
}

nb::object exception_for(const Error& problem);

/// Leaves Python's error indicator set, for a slot of a type, which cannot throw.
void set_error(const Closed& closed);

void translate_errors();

} // namespace rflush::python
