// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Giving up the interpreter's lock, and taking it back.
#pragma once

#include <nanobind/nanobind.h>

#include <unistd.h>

namespace rflush::python {

namespace nb = nanobind;

/// Runs a call of Python's C API that may have to wait for the GIL. While Python exits, it ends a
/// daemon thread that does so by unwinding its stack, which would abort the process. Such a thread
/// stays here instead, as it does by itself in Python 3.14.
template <class Call>
auto unless_exiting(Call call) noexcept {
    try {
        return call();
    } catch (...) {
        for (;;) {
            pause();
        }
    }
}

/// A scope in which other Python threads run, and this one touches no Python object.
class WithoutGil {
public:
    WithoutGil() = default;
    WithoutGil(const WithoutGil&) = delete;
    ~WithoutGil() {
        unless_exiting([this] { PyEval_RestoreThread(state_); });
    }

private:
    PyThreadState* state_ = PyEval_SaveThread();
};

/// The reverse, for a callback from the library.
class WithGil {
public:
    WithGil() = default;
    WithGil(const WithGil&) = delete;
    ~WithGil() { PyGILState_Release(state_); }

private:
    PyGILState_STATE state_ = unless_exiting(PyGILState_Ensure);
};

template <class Step>
auto without_gil(Step step) {
    const WithoutGil released;
    return step();
}

} // namespace rflush::python
