// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// nbdkit's callbacks. nbdkit itself checks each request's range, and turns a request to zero into
// writes.
#include "disk.hpp"
#include "nbdkit.hpp"
#include "peer.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace rflush::nbd {
namespace {

Options options;
std::uint64_t* hold = nullptr; ///< shared with the child that takes the region
std::optional<Disk> disk;

/// A callback's result. nbdkit answers a request that fails with EIO.
template <class Action>
int reported(Action action) noexcept {
    try {
        action();
        return 0;
    } catch (const std::exception& problem) {
        nbdkit_error("%s", problem.what());
        return -1;
    }
}

int on_config(const char* key, const char* value) {
    bool taken = false;
    reported([&] { taken = options.set(key, value); });
    return taken ? 0 : -1;
}

int on_config_complete() {
    if (options.server.host.empty()) {
        nbdkit_error("say which rdma_flush_server to export: server=HOST[:PORT]");
        return -1;
    }
    return 0;
}

// This is the last callback whose errors reach the terminal, and nbdkit forks after it. librdmacm
// keeps its devices open, and they do not work across a fork, so a child takes the region.
int on_get_ready() {
    void* shared =
        mmap(nullptr, sizeof(*hold), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        nbdkit_error("cannot map a page: %m");
        return -1;
    }
    hold = static_cast<std::uint64_t*>(shared);
    const pid_t child = fork();
    if (child == 0) {
        _exit(reported([] { *hold = take_region(options); }) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = 0;
    if (child == -1 || waitpid(child, &status, 0) == -1) {
        nbdkit_error("cannot try the server from a child process: %m");
        return -1;
    }
    if (WIFSIGNALED(status)) {
        nbdkit_error("cannot try the server: signal %d ended the attempt", WTERMSIG(status));
    }
    return status == 0 ? 0 : -1;
}

// By default nbdkit listens on every address, and would pass a guarded region on to anybody.
int on_preconnect(int /*read_only*/) {
    return options.allow_remote_clients ? 0 : reported(require_local_peer);
}

/// All NBD connections share one handle, which points to the ExportInfo.
void* on_open(int /*read_only*/) {
    const ExportInfo* info = nullptr;
    reported([&] { info = &disk->open(); });
    return const_cast<ExportInfo*>(info);
}

const ExportInfo& info_of(void* handle) {
    return *static_cast<const ExportInfo*>(handle);
}

int on_read(void* /*handle*/, void* buffer, std::uint32_t count, std::uint64_t offset,
            std::uint32_t /*flags*/) {
    return reported([&] { disk->read(offset, {static_cast<std::byte*>(buffer), count}); });
}

int on_write(void* /*handle*/, const void* buffer, std::uint32_t count, std::uint64_t offset,
             std::uint32_t flags) {
    const bool durable = (flags & NBDKIT_FLAG_FUA) != 0;
    return reported(
        [&] { disk->write(offset, {static_cast<const std::byte*>(buffer), count}, durable); });
}

int on_flush(void* /*handle*/, std::uint32_t /*flags*/) {
    return reported([] { disk->flush(); });
}

nbdkit_plugin describe() noexcept {
    nbdkit_plugin plugin{};
    plugin.name = "rflush";
    plugin.version = RFLUSH_VERSION;
    plugin.description = "Exports another machine's persistent memory or disk, over RDMA.";
    plugin.config_help = options_help;
    plugin.magic_config_key = "server";
    plugin.config = on_config;
    plugin.config_complete = on_config_complete;
    plugin.get_ready = on_get_ready;
    plugin.after_fork = [] { return reported([] { disk.emplace(options, *hold); }); };
    plugin.cleanup = [] { disk.reset(); };
    plugin.preconnect = on_preconnect;
    plugin.open = on_open;
    // Unflushed writes are kept only in this process, so a client's leaving flushes them.
    plugin.close = [](void* handle) { on_flush(handle, 0); };
    plugin.get_size = [](void* handle) { return static_cast<std::int64_t>(info_of(handle).size); };
    plugin.can_write = [](void* handle) { return info_of(handle).placement ? 1 : 0; };
    plugin.can_fua = [](void*) { return NBDKIT_FUA_NATIVE; };
    plugin.can_multi_conn = [](void*) { return 1; };
    plugin.pread = on_read;
    plugin.pwrite = on_write;
    plugin.flush = on_flush;
    return plugin;
}

nbdkit_plugin callbacks = describe();

} // namespace
} // namespace rflush::nbd

#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL
NBDKIT_REGISTER_PLUGIN(rflush::nbd::callbacks)
