// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "examine.hpp"

#include <programs/common/program.hpp>

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

namespace {

using namespace rflush;
using program::report;

program::Exit run(const std::vector<std::string>& paths, bool client) {
    const doctor::Examination result = doctor::examine(paths, !client);
    bool healthy = true;
    for (const auto& [topic, text, fix, refusal] : result.findings) {
        healthy = healthy && fix.empty();
        report(fix.empty() ? fmt::format("ok       {}: {}", topic, text)
                           : fmt::format("PROBLEM  {}: {}\n         fix: {}", topic, text, fix),
               {{"topic", topic},
                {"ok", fix.empty()},
                {"text", text},
                {"fix", fix},
                {"refusal", static_cast<std::uint64_t>(refusal)}});
    }
    const bool can_serve = result.can_answer && !result.durable.empty();
    const std::string serving =
        can_serve ? fmt::format(", and serve {} on {}", result.can_send ? "one" : "a durable FLUSH",
                                fmt::join(result.durable, ", "))
        : client  ? ""
                  : ", but has no memory to serve one on";
    report(result.can_send     ? fmt::format("This machine can send a durable FLUSH{}.", serving)
           : result.can_answer ? fmt::format("This machine can flush only by request{}.", serving)
                               : "This machine cannot send or serve a durable FLUSH.",
           {{"can_send", result.can_send}, {"can_serve", can_serve}});
    if (!(client ? result.can_send : can_serve)) {
        return program::Exit::no_guarantee;
    }
    return healthy ? program::Exit::ok : program::Exit::failure;
}

} // namespace

int main(int argc, char** argv) {
    std::vector<std::string> paths;
    bool client = false;
    const auto describe = [&](CLI::App& app) {
        app.description(
            "Says whether this machine can do a durable RDMA FLUSH, and if not, what to run.");
        auto* path = app.add_option("path", paths,
                                    "Files, directories, block devices or DAX nodes [all NVDIMMs]");
        app.add_flag("--client", client, "This machine only sends, and needs no such memory")
            ->excludes(path);
    };
    return program::main(argc, argv, describe, [&] { return run(paths, client); });
}
