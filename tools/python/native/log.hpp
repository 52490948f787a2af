// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "gil.hpp"

namespace rflush::python {

void bind_log(nb::module_& module);

} // namespace rflush::python
