// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>

/// The commands that rflush-doctor prints. Each is one line for a shell, and outlasts a reboot
/// unless its comment says otherwise.
namespace rflush::doctor::fix {

/// Whether modprobe would choose a module from outside the kernel's own.
bool is_driver_installed();
std::string install_driver();
std::string install_series();
std::string upgrade_rdma_core();
std::string load_connection_manager();
std::string turn_disk_flush_on();

/// On the likeliest interface.
std::string add_link();
/// For a link that exists; empty if its unit is enabled, or there is no systemd.
std::string keep_link(const std::string& netdev);
/// This one lasts until the netdev goes.
std::string offload(const std::string& netdev);
std::string bring_up(const std::string& netdev);
std::string add_address(const std::string& netdev);

/// These two only show what is wrong: its repair erases data, or belongs in /etc/fstab.
std::string list_bad_blocks();
std::string show_mount_options(const std::string& path);

std::string remove_nbd_scheduler(const std::string& name);
std::string raise_memlock();
/// Lets this user read and write a file or a device node, and no other disk with it.
std::string grant_access(const std::string& path);

} // namespace rflush::doctor::fix
