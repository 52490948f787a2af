// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "fixes.hpp"

#include <programs/common/shell.hpp>
#include <rflush/common/device.hpp>
#include <rflush/verbs.hpp>

#include <fmt/core.h>
#include <grp.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace rflush::doctor::fix {
namespace {

namespace fs = std::filesystem;
using program::is_plain;
using program::shell_word;

/// The service's user, and its group.
constexpr const char* service_account = "rflush";

bool is_present(const fs::path& path) {
    return access(path.c_str(), F_OK) == 0;
}

std::string user_name(uid_t id) {
    const passwd* user = getpwuid(id);
    return user != nullptr ? user->pw_name : std::to_string(id);
}

std::string write_line(const std::string& line, const std::string& file, bool append = false) {
    return fmt::format("echo {} | sudo tee {}{}", shell_word(line), append ? "-a " : "",
                       shell_word(file));
}

bool runs_systemd() {
    return is_present("/run/systemd/system");
}

/// What systemd-escape makes of an interface's name.
std::string instance_of(const std::string& netdev) {
    std::string name;
    for (const char c : netdev) {
        name += is_plain({c}, name.empty() ? ":_" : ":_.")
                    ? std::string{c}
                    : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
    return name;
}

/// `command`, after installing the units if they are not there.
std::string with_units(const std::string& command, std::string_view comment) {
    const bool installed = std::ranges::any_of(
        std::array{"/etc", "/usr/local/lib", "/usr/lib"},
        [](const fs::path& top) { return is_present(top / "systemd/system/rxe-link@.service"); });
    return installed
               ? fmt::format("{}  # {}", command, comment)
               : fmt::format("make tools && sudo make install-tools && {}  # in the rxe-flush "
                             "checkout; {}",
                             command, comment);
}

/// The first with an IPv4 address, or else the first that is up, or else the first.
std::string likeliest_netdev() {
    ifaddrs* first = nullptr;
    getifaddrs(&first);
    const verbs::Owner<ifaddrs, freeifaddrs> list(first);
    std::string best = "INTERFACE";
    int best_rank = 0;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        const std::string name = entry->ifa_name;
        const bool four = entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET;
        const int rank = 1 + ((entry->ifa_flags & IFF_UP) != 0 ? 1 : 0) + (four ? 2 : 0);
        // A VLAN is served by the link on its real device.
        if (rank > best_rank && (entry->ifa_flags & IFF_LOOPBACK) == 0 &&
            is_present("/sys/class/net/" + name) && !is_present("/proc/net/vlan/" + name)) {
            best = name;
            best_rank = rank;
        }
    }
    return best;
}

/// A udev rule's condition for this node alone. A disk's own name may differ at the next boot.
std::string udev_match(const struct stat& node) {
    const bool block = S_ISBLK(node.st_mode);
    std::error_code absent;
    for (const fs::path folder : {"disk/by-id", "disk/by-partuuid", "disk/by-path"}) {
        for (const fs::directory_entry& link : fs::directory_iterator("/dev" / folder, absent)) {
            const std::string name = folder / link.path().filename();
            if (struct stat status{}; block && stat(link.path().c_str(), &status) == 0 &&
                                      status.st_rdev == node.st_rdev && is_plain(name, "/_.:+-")) {
                return fmt::format(R"(SUBSYSTEM=="block", SYMLINK=="{}")", name);
            }
        }
    }
    const fs::path device = fmt::format("/sys/dev/{}/{}:{}", block ? "block" : "char",
                                        major(node.st_rdev), minor(node.st_rdev));
    return fmt::format(R"(SUBSYSTEM=="{}", KERNEL=="{}")",
                       fs::read_symlink(device / "subsystem", absent).filename().string(),
                       fs::read_symlink(device, absent).filename().string());
}

std::string join_group(const std::string& name) {
    return fmt::format("sudo usermod -aG {} {}  # then log in again", shell_word(name),
                       shell_word(user_name(geteuid())));
}

std::string grant_node(const std::string& path, const struct stat& node) {
    constexpr mode_t group_access = S_IRGRP | S_IWGRP;
    // The group "disk" may write to every disk, and so is as good as root.
    if (const group* owners = getgrgid(node.st_gid);
        owners != nullptr && node.st_gid != 0 && std::string_view(owners->gr_name) != "disk" &&
        (node.st_mode & group_access) == group_access) {
        return join_group(owners->gr_name);
    }
    const std::string rule =
        fmt::format(R"({}, GROUP="{}", MODE="0660")", udev_match(node), service_account);
    return fmt::format(
        "sudo groupadd -fr {} && {} && sudo udevadm control --reload && sudo udevadm trigger "
        "--settle {} && {}",
        service_account, write_line(rule, "/etc/udev/rules.d/99-rflush.rules", true),
        shell_word(path), join_group(service_account));
}

} // namespace

bool is_driver_installed() {
    utsname system{};
    uname(&system);
    std::ifstream modules(fmt::format("/lib/modules/{}/modules.dep", system.release));
    for (std::string line; std::getline(modules, line);) {
        if (line.starts_with("updates/") && line.find("/rdma_rxe.ko") < line.find(':')) {
            return true;
        }
    }
    return false;
}

std::string install_driver() {
    return is_driver_installed()
               ? "sudo reboot  # rxe-flush is installed, and is loaded from the next boot on"
               : "make && sudo make install-module  # in the rxe-flush checkout; then reboot";
}

std::string install_series() {
    return "make modules series && sudo make install-module  # in the rxe-flush checkout; then "
           "reboot";
}

std::string upgrade_rdma_core() {
    return fmt::format("{}  # in the rxe-flush checkout", detail::upgrade_rdma_core_command);
}

std::string load_connection_manager() {
    return write_line("rdma_ucm", "/etc/modules-load.d/rdma_ucm.conf") +
           " && sudo modprobe rdma_ucm";
}

std::string turn_disk_flush_on() {
    return fmt::format(
        "{} && {}",
        write_line("options rdma_rxe disk_flush=1", "/etc/modprobe.d/rxe-disk-flush.conf"),
        write_line("1", "/sys/module/rdma_rxe/parameters/disk_flush"));
}

std::string add_link() {
    const std::string netdev = likeliest_netdev();
    if (!runs_systemd()) {
        return fmt::format("sudo modprobe -a rdma_rxe rdma_ucm && sudo rdma link add rxe0 type rxe "
                           "netdev {}  # without systemd, put this into a boot script too",
                           shell_word(netdev));
    }
    // The unit may be active although somebody has deleted its link.
    return with_units(fmt::format("sudo systemctl enable {0} && sudo systemctl restart {0}",
                                  shell_word("rxe-link@" + instance_of(netdev))),
                      "it runs rdma link add now and at each boot");
}

std::string keep_link(const std::string& netdev) {
    const std::string instance = instance_of(netdev);
    if (!runs_systemd() ||
        is_present(fmt::format("/etc/systemd/system/sys-subsystem-net-devices-{0}.device.wants/"
                               "rxe-link@{0}.service",
                               instance))) {
        return {};
    }
    return with_units("sudo systemctl enable --now " + shell_word("rxe-link@" + instance),
                      "the link stays as it is");
}

// Each distribution keeps these in a place of its own.
std::string offload(const std::string& netdev) {
    return fmt::format("sudo ethtool -K {} tx-udp-segmentation on  # rxe-link@ does this at each "
                       "boot, if ethtool is installed",
                       shell_word(netdev));
}

std::string bring_up(const std::string& netdev) {
    return fmt::format("sudo ip link set dev {} up  # to make it last, configure the network so",
                       shell_word(netdev));
}

std::string add_address(const std::string& netdev) {
    return fmt::format("sudo ip address add ADDRESS/PREFIX dev {}  # to make it last, configure "
                       "the network so",
                       shell_word(netdev));
}

std::string list_bad_blocks() {
    return "sudo ndctl list -M  # shows the blocks; 'ndctl clear-errors' erases and clears them";
}

std::string show_mount_options(const std::string& path) {
    std::error_code problem;
    return fmt::format("findmnt -T {}  # shows the mount's options; take nobarrier out of them and "
                       "out of /etc/fstab, or run 'tune2fs -o ^nobarrier'",
                       shell_word(fs::absolute(path, problem)));
}

std::string remove_nbd_scheduler(const std::string& name) {
    return fmt::format("{}  # after a reboot, the nbdkit plugin's udev rule does this",
                       write_line("none", fmt::format("/sys/block/{}/queue/scheduler", name)));
}

std::string raise_memlock() {
    return fmt::format("{} && {}  # a service needs LimitMEMLOCK=infinity instead",
                       write_line(user_name(geteuid()) + " - memlock unlimited",
                                  fmt::format("/etc/security/limits.d/rflush-{}.conf", geteuid())),
                       detail::raise_memlock_command);
}

std::string grant_access(const std::string& path) {
    std::error_code problem;
    const std::string whole = fs::absolute(path, problem); // and so it is no option
    struct stat status{};
    const bool is_denied =
        stat(path.c_str(), &status) == 0 && access(path.c_str(), R_OK | W_OK) != 0;
    if (is_denied && (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))) {
        return grant_node(fs::canonical(path, problem), status);
    }
    if (is_denied && S_ISREG(status.st_mode) && status.st_uid == geteuid()) {
        return "chmod u+rw " + shell_word(whole);
    }
    if (is_denied && S_ISREG(status.st_mode) && user_name(status.st_uid) != service_account) {
        return fmt::format("sudo chown {} {}", shell_word(user_name(geteuid())), shell_word(whole));
    }
    // A directory, or the service's own file, is not this user's to take.
    return "sudo rflush-doctor " + shell_word(whole);
}

} // namespace rflush::doctor::fix
