// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A log's records, between Python and the library.
#pragma once

#include "buffer.hpp"
#include "values.hpp"

#include <rflush/log.hpp>

#include <deque>

namespace rflush::python {

RFLUSH_ANNOTATION(Buffers, "collections.abc.Iterable[typing_extensions.Buffer]");
RFLUSH_ANNOTATION(Records, "collections.abc.Iterator[rflush._values.Record]");

/// Views of the records to append.
class Views {
public:
    explicit Views(const Buffers& records);

    [[nodiscard]] std::span<const Bytes> bytes() const noexcept { return bytes_; }

private:
    std::deque<View> views_;
    std::vector<Bytes> bytes_;
};

/// Reads in batches, so that no Python code runs inside the library, and the caller's loop may use
/// the log. `read` is called with the GIL, and must not hold it while it calls the visitor.
Records iterate(Sequence from, std::function<void(Sequence, const RecordVisitor&)> read);

/// Defines read() for a Guarded object that has first() and read().
template <class Wrapper>
void def_read(nb::class_<Wrapper>& type, const char* doc) {
    type.def(
        "read",
        [](Wrapper& self, std::optional<Sequence> start) {
            return iterate(
                self.call([&](auto& open) { return start ? *start : open.first(); }),
                [&self, owner = nb::find(self)](Sequence from, const RecordVisitor& visit) {
                    self.call([&](auto& open) { open.read(from, visit); });
                });
        },
        "start"_a = nb::none(), doc);
}

} // namespace rflush::python
