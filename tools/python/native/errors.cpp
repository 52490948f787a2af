// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "errors.hpp"

#include "values.hpp"

#include <rflush/log.hpp>

namespace rflush::python {
namespace {

nb::object from_errors(const char* name) {
    return nb::module_::import_("rflush._errors").attr(name);
}

} // namespace

nb::object exception_for(const Error& problem) {
    const auto* at_replica = dynamic_cast<const ReplicaError*>(&problem);
    return from_errors("exception_for")(
        problem.code().value(), problem.code().category() != error_category(),
        to_python(problem.what()),
        at_replica != nullptr ? to_python(at_replica->replica()) : nb::object(nb::none()));
}

void set_error(const Closed& closed) {
    PyErr_Format(from_errors("ClosedError").ptr(), "the %s is closed", closed.noun);
}

void translate_errors() {
    nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
        try {
            std::rethrow_exception(thrown);
        } catch (const Error& problem) {
            const nb::object exception = exception_for(problem);
            PyErr_SetObject(exception.type().ptr(), exception.ptr());
        } catch (const Closed& closed) {
            set_error(closed);
        }
    });
}

} // namespace rflush::python
