// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "memory.hpp"

#include "guarded.hpp"
#include "values.hpp"

namespace rflush::python {
namespace {

using Share = std::shared_ptr<Memory>;

int get_buffer(PyObject* object, Py_buffer* view, int flags) noexcept {
    view->obj = nullptr;
    const auto* self = nb::inst_ptr<PythonMemory>(object);
    if (!nb::inst_ready(object) || self->closed()) {
        set_error(Closed{"memory"});
        return -1;
    }
    auto share = std::make_unique<Share>(self->share());
    const MutableBytes bytes = (*share)->bytes();
    const auto length = static_cast<Py_ssize_t>(bytes.size());
    if (PyBuffer_FillInfo(view, object, bytes.data(), length, 0, flags) != 0) {
        return -1;
    }
    view->internal = share.release();
    return 0;
}

void release_buffer(PyObject*, Py_buffer* view) noexcept {
    delete static_cast<Share*>(view->internal);
}

void persist_range(const PythonMemory& self, std::uint64_t offset,
                   std::optional<std::uint64_t> length) {
    const Share memory = self.share();
    const std::uint64_t size = memory->bytes().size();
    const WithoutGil released;
    memory->persist({offset, length.value_or(size - std::min(offset, size))});
}

} // namespace

Share PythonMemory::share() const {
    if (closed()) {
        throw Closed{"memory"};
    }
    return memory_;
}

void PythonMemory::close() {
    if (memory_.use_count() > 1) {
        throw nb::buffer_error("cannot close the memory: it is in use; close its servers and "
                               "readers, and release its memoryviews");
    }
    Share last = std::move(memory_);
    without_gil([&] { last.reset(); });
}

void bind_memory(nb::module_& module) {
    nb::enum_<Memory::Kind>(module, "MemoryKind", "What lies behind a Memory.")
        .value("RAM", Memory::Kind::ram, "Anonymous memory, or a file on tmpfs.")
        .value("FILE_COPY", Memory::Kind::file_copy, "A copy in RAM, which persist() writes back.")
        .value("FILE", Memory::Kind::file, "A file's or a block device's own pages.")
        .value("DAX", Memory::Kind::dax, "A device-DAX node.");

    static const PyType_Slot slots[] = {
        {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
        {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
        {0, nullptr}};
    nb::class_<PythonMemory> type(module, "Memory", nb::type_slots(slots),
                                  "Memory for a Server to offer. memoryview() gives its bytes.");
    def_closing(type, "Unmap it. Raise BufferError while a server or a view uses it.");
    type.def_static(
            "ram", [](std::uint64_t size) { return PythonMemory(Memory::ram(size)); }, "size"_a,
            "Zeroed RAM.")
        .def_static(
            "map",
            [](const Path& path, std::uint64_t size, bool inspect) {
                const std::string name = to_path(path);
                const auto use = inspect ? Memory::Use::inspect : Memory::Use::serve;
                return without_gil([&] { return PythonMemory(Memory::map(name, size, use)); });
            },
            "path"_a, "size"_a = 0, nb::kw_only(), "inspect"_a = false,
            "The first `size` bytes of a file, a block device or a device-DAX node; with 0, "
            "all.\n\nA file is created or extended, and locked against a second server. `inspect` "
            "does none of that.")
        .def_prop_ro(
            "size", [](const PythonMemory& self) { return self.share()->bytes().size(); },
            "In bytes.")
        .def_prop_ro(
            "kind", [](const PythonMemory& self) { return self.share()->kind(); },
            "What lies behind it.")
        .def_prop_ro(
            "name", [](const PythonMemory& self) { return to_python(self.share()->name()); },
            "The path, or \"RAM\".")
        .def_prop_ro(
            "why_not_persistent",
            [](const PythonMemory& self) { return to_python(self.share()->why_not_persistent()); },
            "Why persist() would fail, and what to do about it. Empty when it works.")
        .def("persist", persist_range, "offset"_a = 0, "length"_a = nb::none(),
             "Return once local stores to the range would survive a power cut.");
}

} // namespace rflush::python
