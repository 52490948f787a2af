// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "errors.hpp"

#include <rflush/memory.hpp>

namespace rflush::python {

/// Each server, view and call under way has a share of the memory. Shares are taken with the GIL.
class PythonMemory {
public:
    explicit PythonMemory(Memory memory) : memory_(std::make_shared<Memory>(std::move(memory))) {}

    [[nodiscard]] std::shared_ptr<Memory> share() const;
    [[nodiscard]] bool closed() const noexcept { return !memory_; }
    void close();

private:
    std::shared_ptr<Memory> memory_;
};

void bind_memory(nb::module_& module);

} // namespace rflush::python
