// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "examine.hpp"

#include "fixes.hpp"
#include "netdev.hpp"

#include <rflush/common/fail.hpp>
#include <rflush/common/system.hpp>
#include <rflush/memory/backing.hpp>
#include <rflush/memory/health.hpp>
#include <rflush/memory/pmem.hpp>
#include <rflush/memory/refusal.hpp>
#include <rflush/server/offer.hpp>

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/ranges.h>
#include <net/if.h>
#include <rdma/rxe_powercut.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>

namespace rflush::doctor {
namespace {

using namespace detail;

constexpr std::string_view try_a_disk_command = "rflush-doctor /var/tmp";
constexpr std::string_view dimm_health_command = "sudo ndctl list -DH  # shows each module's state";
constexpr std::uint64_t probe_size = std::uint64_t{2} << 20;

bool exists(const std::string& path) {
    return access(path.c_str(), F_OK) == 0;
}

bool kernel_has_symbol(const std::string& name) {
    std::ifstream symbols("/proc/kallsyms");
    return std::find(std::istream_iterator<std::string>(symbols), {}, name) !=
           std::istream_iterator<std::string>();
}

std::string address_text(const ibv_gid& gid) {
    const auto six = std::bit_cast<in6_addr>(gid);
    const bool four = IN6_IS_ADDR_V4MAPPED(&six);
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(four ? AF_INET : AF_INET6, &gid.raw[four ? 12 : 0], text.data(), text.size());
}

/// A small file in a directory, to stand for those that a server would make there.
class TrialFile {
public:
    explicit TrialFile(const std::string& directory) : path_(directory + "/.rflush-doctor-XXXXXX") {
        const Fd file(mkostemp(path_.data(), O_CLOEXEC), "create a file in", directory);
        if (const int number = posix_fallocate(file.get(), 0, getpagesize()); number != 0) {
            unlink(path_.c_str());
            throw_errno(number, "write a file in " + directory);
        }
    }
    TrialFile(const TrialFile&) = delete;
    TrialFile& operator=(const TrialFile&) = delete;
    ~TrialFile() { unlink(path_.c_str()); }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }

private:
    std::string path_;
};

bool is_claimed(const std::string& block_device) {
    const int fd = open(block_device.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC);
    return fd < 0 ? errno == EBUSY : close(fd) != 0;
}

/// Anywhere in a device-DAX node, and not only in the part that is mapped.
bool has_bad_blocks(const Memory& memory) {
    struct stat node{};
    return memory.kind() == Memory::Kind::dax &&
           fstat(Backing::of(memory).descriptor.get(), &node) == 0 &&
           BadBlocks(node.st_rdev).found();
}

std::string find_durable_memory() {
    return pmem_regions().empty() ? fmt::format("{}  # or another place on a disk, since ndctl has "
                                                "no persistent memory to offer",
                                                try_a_disk_command)
                                  : std::string(create_devdax_command);
}

std::string fix_for(rxe_refusal refusal, const std::string& path) {
    switch (refusal) {
    case RXE_REFUSAL_UNARMED:
        return std::string(dimm_health_command);
    case RXE_REFUSAL_NO_BARRIER:
        return fix::show_mount_options(path);
    default:
        return find_durable_memory();
    }
}

class Examiner {
public:
    Examination run(const std::vector<std::string>& paths, bool serving) && {
        driver();
        core();
        devices();
        memlock();
        nbd_devices();
        note("access", serving ? "a server admits other machines only with --allow PREFIX or "
                                 "--key-file FILE (in a service's settings, allow or key-file)"
                               : "a server on another machine needs --allow with one of these "
                                 "addresses, or the same --key-file as its client");
        for (const std::string& path : paths) {
            memory(path);
        }
        if (paths.empty() && serving) {
            regions();
        }
        return std::move(result_);
    }

private:
    void note(std::string topic, std::string text, std::string_view fix = {},
              rxe_refusal refusal = RXE_REFUSAL_NONE) {
        result_.findings.push_back({std::move(topic), std::move(text), std::string(fix), refusal});
    }

    void driver() {
        if (is_our_driver()) {
            note("driver", "rdma_rxe is rxe-flush");
            note("driver", exists(RXE_OWNER_FILE)
                               ? "'rxe-lab why' says why a request has failed"
                               : "it was built with RXE_LAB=n, so 'rxe-lab why' works, but faults, "
                                 "strict mode and power cuts do not");
            if (OwnerReports().is_watched()) {
                note("driver",
                     "rflush-powercut is watching a device, and a cut would lose data there");
            }
        } else if (exists("/sys/module/rdma_rxe")) {
            note("driver", "rdma_rxe is the kernel's own, not rxe-flush", fix::install_driver());
        } else if (exists("/sys/class/infiniband_verbs/uverbs0")) {
            note("driver", "rdma_rxe is not loaded");
        } else {
            note("driver", "rdma_rxe is not loaded",
                 fix::is_driver_installed() ? fix::add_link() : fix::install_driver());
        }
    }

    void core() {
        utsname system{};
        uname(&system);
        const bool loaded = exists("/dev/infiniband/rdma_cm");
        if (!loaded) {
            note("core", "the connection manager is not loaded", fix::load_connection_manager());
        }
        if (strverscmp(system.release, "6.2") >= 0) {
            note("core", fmt::format("kernel {} knows FLUSH", system.release));
            return;
        }
        for (const std::string module : {"ib_uverbs", "ib_cm"}) {
            const bool patched = kernel_has_symbol(module + "_knows_flush");
            if (patched || loaded) {
                note("core",
                     fmt::format("{} of kernel {} is {}patched for FLUSH", module, system.release,
                                 patched ? "" : "not "),
                     patched ? "" : fix::install_series());
            }
        }
    }

    void devices() {
        int count = 0;
        const verbs::DeviceList list(ibv_get_device_list(&count));
        if (!list || count == 0) {
            note("device", "there is no RDMA device", fix::add_link());
            return;
        }
        for (ibv_device* device : std::span(list.get(), static_cast<std::size_t>(count))) {
            const std::string name = ibv_get_device_name(device);
            verbs::Context context(ibv_open_device(device));
            if (!context) {
                note(name, "it cannot be opened",
                     fix::grant_access(std::string("/dev/infiniband/") + device->dev_name));
                continue;
            }
            const bool up = link(name, context.get());
            const DeviceLimits limits = query_limits(context.get());
            capabilities(name, limits);
            result_.can_send |= up && (limits.abilities & native_persistent) != 0;
            result_.can_answer |= up && (limits.served & native_persistent) != 0;
            contexts_.push_back(std::move(context));
        }
    }

    bool link(const std::string& name, ibv_context* context) {
        ibv_port_attr port{};
        verbs::check(ibv_query_port(context, 1, &port), "query the RDMA port");
        std::array<char, IF_NAMESIZE> netdev{"INTERFACE"};
        std::vector<std::string> gids;
        bool routable = port.link_layer != IBV_LINK_LAYER_ETHERNET;
        for (std::uint32_t index = 0; std::cmp_less(index, port.gid_tbl_len); ++index) {
            if (ibv_gid_entry entry{}; ibv_query_gid_ex(context, 1, index, &entry, 0) == 0) {
                if (gids.empty()) {
                    if_indextoname(entry.ndev_ifindex, netdev.data());
                }
                const std::string address = address_text(entry.gid);
                routable |= !address.starts_with("fe80:");
                gids.push_back(fmt::format("{} (GID {})", address, index));
            }
        }
        const bool up = port.state == IBV_PORT_ACTIVE;
        note(name,
             fmt::format("link {} is {}, with an RDMA MTU of {}", netdev.data(), up ? "up" : "down",
                         128 << port.active_mtu),
             up ? "" : fix::bring_up(netdev.data()));
        note(name,
             fmt::format("addresses: {}{}", fmt::join(gids, ", "),
                         routable ? "" : "; none is routable"),
             routable ? "" : fix::add_address(netdev.data()));
        // Only advice: the machine may have a way of its own.
        const std::string parent = first_line(std::string(context->device->ibdev_path) + "/parent");
        if (const std::string keep = parent.empty() ? "" : fix::keep_link(parent); !keep.empty()) {
            note(name, "to have it back after a reboot: " + keep);
        }
        if (!parent.empty() && is_our_driver() &&
            has_unused_feature(parent, "tx-udp-segmentation")) {
            note(name, "bulk data costs less if the NIC segments it: " + fix::offload(parent));
        }
        return up;
    }

    void capabilities(const std::string& name, const DeviceLimits& limits) {
        const auto word = [](bool has) { return has ? "yes" : "no"; };
        note(name,
             fmt::format(
                 "global FLUSH: {}; persistent FLUSH: {}; ATOMIC WRITE: {}; on-demand regions: {}",
                 word((limits.served & native_global) != 0),
                 word((limits.served & native_persistent) != 0),
                 word((limits.served & native_atomic_write) != 0), word(limits.on_demand)));
        if (limits.has_old_rdma_core()) {
            note(name,
                 fmt::format("{}; programs here serve a native FLUSH, but flush by request",
                             old_rdma_core),
                 fix::upgrade_rdma_core());
        }
    }

    void memlock() {
        const auto limit = memlock_limit();
        note("memlock", limit ? fmt::format("a process may register {} KiB in all", *limit / 1024)
                              : "no limit");
    }

    // 60-rflush-nbd.rules describes the fault. The function that is looked for came with its fix.
    void nbd_devices() {
        std::error_code absent;
        for (const auto& entry : std::filesystem::directory_iterator("/sys/block", absent)) {
            const std::string folder = entry.path();
            const std::string name = entry.path().filename();
            const bool is_attached = name.starts_with("nbd") && exists(folder + "/pid");
            if (is_attached &&
                first_line(folder + "/queue/scheduler").find("[none]") == std::string::npos &&
                !kernel_has_symbol("nbd_pending_cmd_work")) {
                note("/dev/" + name,
                     "it has an I/O scheduler, so on this kernel a signal to a process that "
                     "writes can make it fail for good",
                     fix::remove_nbd_scheduler(name));
            }
        }
    }

    void regions() {
        const std::vector<PmemRegion> regions = pmem_regions();
        if (regions.empty()) {
            note("memory",
                 "there is no persistent memory; a file on a disk, or a block device, does as well",
                 fmt::format(
                     "{}  # or the place to serve; or --client, if this machine serves nothing",
                     try_a_disk_command));
        }
        for (const PmemRegion& region : regions) {
            constexpr std::array media{"an NVDIMM", "RAM set aside with memmap=", "virtio-pmem",
                                       "volatile memory", "an NVDIMM that is unarmed"};
            note(region.name,
                 fmt::format("{} MiB of {}{}", region.size >> 20,
                             media.at(static_cast<std::size_t>(region.medium)),
                             region.namespaces.empty() ? ", without a namespace" : ""),
                 region.namespaces.empty()
                     ? fmt::format("{} -r {}", create_devdax_command, region.name)
                     : "");
            for (const PmemNamespace& space : region.namespaces) {
                if (!space.device.empty()) {
                    memory(space.device);
                } else if (region.medium == Medium::unarmed) {
                    note(space.name, why_not_durable(region.medium), dimm_health_command,
                         RXE_REFUSAL_UNARMED);
                } else if (space.mode == "fsdax") {
                    note(space.name, "it is for a filesystem: try its mount point with "
                                     "'rflush-doctor DIRECTORY'");
                } else {
                    note(
                        space.name,
                        fmt::format("it is in {} mode, and not in devdax or sector mode",
                                    space.mode),
                        fmt::format("{} -f -e {}  # erases it", create_devdax_command, space.name));
                }
            }
        }
    }

    // Registers the start of it as a server would, so the answer is the driver's own.
    void memory(const std::string& path) {
        try {
            std::error_code absent;
            std::optional<TrialFile> trial;
            if (std::filesystem::is_directory(path, absent)) {
                trial.emplace(path);
            }
            const Memory memory =
                Memory::map(trial ? trial->path() : path, probe_size, Memory::Use::inspect);
            if (std::filesystem::is_block_file(path, absent) && is_claimed(path)) {
                note(path,
                     "it is mounted, served or otherwise in use, so no other server can have it");
            }
            if (has_bad_blocks(memory)) {
                note(path, "not durable as a whole: " + explain(RXE_REFUSAL_BAD_BLOCKS),
                     fix::list_bad_blocks(), RXE_REFUSAL_BAD_BLOCKS);
                return;
            }
            for (const verbs::Context& context : contexts_) {
                offer(path, memory, context.get());
            }
            if (const auto limit = memlock_limit(); limit && memory.kind() != Memory::Kind::file) {
                note(path,
                     fmt::format("it is pinned when served, which works for under {} KiB of it",
                                 *limit / 1024),
                     fix::raise_memlock());
            }
        } catch (const Error& problem) {
            note(path, problem.what(),
                 problem.code() == Errc::memlock ? fix::raise_memlock()
                 : problem.code() == std::errc::permission_denied
                     ? fix::grant_access(path)
                     : fmt::format("{}  # or another directory, a block device, a device-DAX node, "
                                   "or a file that is not empty",
                                   try_a_disk_command));
        }
    }

    void offer(const std::string& path, const Memory& memory, ibv_context* context) {
        const Offer offered(context, memory, {});
        const std::uint32_t abilities = offered.welcome.abilities;
        const std::string way = fmt::format("through {} ({})", ibv_get_device_name(context->device),
                                            to_string(memory.kind()));
        if ((abilities & native_persistent) != 0) {
            note(path, fmt::format("durable by native FLUSH {}{}", way,
                                   offered.limits.ours ? "" : ", on that device's own word"));
            if (std::ranges::count(result_.durable, path) == 0) {
                result_.durable.push_back(path);
            }
            return;
        }
        if ((abilities & request_persistent) != 0) {
            const rxe_refusal refusal = offered.driver_refusal;
            note(path,
                 fmt::format("durable by request, not by native FLUSH, {}{}", way,
                             refusal == RXE_REFUSAL_NONE
                                 ? ""
                                 : fmt::format("; the driver says that it is {}",
                                               rxe_refusal_text(refusal))),
                 refusal == RXE_REFUSAL_NEEDS_DISK_FLUSH ? fix::turn_disk_flush_on() : "", refusal);
        } else {
            const rxe_refusal refusal = Backing::of(memory).refusal;
            note(path, fmt::format("not durable {}: {}", way, memory.why_not_persistent()),
                 fix_for(refusal, path), refusal);
        }
    }

    Examination result_;
    std::vector<verbs::Context> contexts_;
};

} // namespace

Examination examine(const std::vector<std::string>& paths, bool serving) {
    return Examiner().run(paths, serving);
}

} // namespace rflush::doctor
