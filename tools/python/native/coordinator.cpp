// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "coordinated.hpp"

#include <rflush/etcd.hpp>

#include <nanobind/stl/vector.h>

#include <climits>

namespace rflush::python {
namespace {

/// The library's threads must not wait for Python, so they leave their notices in a pipe. A thread
/// of Python's reads it, until this end is closed.
class NoticePipe {
public:
    explicit NoticePipe(const std::string& log_name)
        : fd_(nb::cast<int>(
              nb::module_::import_("rflush._notices").attr("open_pipe")(to_python(log_name)))) {}
    NoticePipe(const NoticePipe&) = delete;
    ~NoticePipe() { close(fd_); }

    /// A line of this length goes in whole or, if the pipe is full, not at all.
    void tell(const std::string& notice) const {
        const std::string line = notice.substr(0, PIPE_BUF - 1) + '\n';
        std::ignore = write(fd_, line.data(), line.size());
    }

private:
    int fd_;
};

std::string path_or_empty(const std::optional<Path>& path) {
    return path ? to_path(*path) : std::string();
}

} // namespace

ClusterOptions PythonCoordinator::complete(ClusterOptions options,
                                           const std::stop_source& stop) const {
    if (getpid() != process) {
        throw Closed{"coordinator"};
    }
    options.stop = stop.get_token();
    options.on_notice =
        std::bind_front(&NoticePipe::tell, std::make_shared<NoticePipe>(coordinator->log_name()));
    return options;
}

void bind_coordinator(nb::module_& module) {
    nb::class_<PythonCoordinator>(module, "Coordinator",
                                  "Knows where one named log is, and who should write it.")
        .def_prop_ro(
            "log_name", [](const PythonCoordinator& self) { return self.coordinator->log_name(); },
            "The name of its log.");
    const EtcdOptions usual;
    module.def(
        "etcd_coordinator",
        [](const std::string& name, const std::vector<std::string>& endpoints,
           const std::optional<Path>& ca_file, const std::optional<Path>& cert_file,
           const std::optional<Path>& key_file, double timeout, const std::string& prefix) {
            return PythonCoordinator{etcd_coordinator(name, {.endpoints = endpoints,
                                                             .ca_file = path_or_empty(ca_file),
                                                             .cert_file = path_or_empty(cert_file),
                                                             .key_file = path_or_empty(key_file),
                                                             .timeout = to_duration(timeout),
                                                             .prefix = prefix})};
        },
        "name"_a, "endpoints"_a, nb::kw_only(), "ca_file"_a = nb::none(),
        "cert_file"_a = nb::none(), "key_file"_a = nb::none(),
        "timeout"_a = to_seconds(usual.timeout), "prefix"_a = usual.prefix,
        "The coordinator of the log `name`, in the etcd cluster that has these members.");
}

} // namespace rflush::python
