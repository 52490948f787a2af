// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Python's buffer objects as the library's spans.
#pragma once

#include "errors.hpp"

#include <rflush/types.hpp>

namespace rflush::python {

/// An argument that has the buffer protocol.
class Buffer : public nb::object {
    NB_OBJECT_DEFAULT(Buffer, object, "typing_extensions.Buffer", PyObject_CheckBuffer)
};

/// Keeps an object's bytes alive and in place. It needs the GIL to come and go, but not between.
class View {
public:
    enum Access : int { readable = PyBUF_SIMPLE, writable = PyBUF_WRITABLE };

    explicit View(nb::handle object, Access access = readable) {
        if (PyObject_GetBuffer(object.ptr(), &view_, access) != 0) {
            throw nb::python_error();
        }
    }
    View(const View&) = delete;
    ~View() { PyBuffer_Release(&view_); }

    [[nodiscard]] MutableBytes bytes() const noexcept {
        return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
    }

private:
    Py_buffer view_{};
};

/// A copy of `data`; with null, bytes for the caller to fill before Python sees them.
inline nb::bytes make_bytes(const std::byte* data, std::size_t length) {
    return checked<nb::bytes>(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(data),
                                                        static_cast<Py_ssize_t>(length)));
}

} // namespace rflush::python
