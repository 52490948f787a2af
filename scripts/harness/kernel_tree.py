# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A directory in which the user has built a kernel: what it holds, and what it lacks."""

import re
import shutil
from pathlib import Path

from .host import Failure, output

# What a guest needs to boot and to set up its links. The driver's build names its own needs.
_BUILT_IN = ("X86_64 MODULES BLK_DEV_INITRD DEVTMPFS TMPFS TMPFS_XATTR PROC_SYSCTL BINFMT_ELF "
             "BINFMT_SCRIPT SERIAL_8250_CONSOLE IP_MULTIPLE_TABLES IP_ROUTE_MULTIPATH IPV6 "
             "IPV6_MULTIPLE_TABLES INFINIBAND_ADDR_TRANS").split()
_BUILT = ("VIRTIO_PCI VIRTIO_BLK VIRTIO_CONSOLE VIRTIO_NET NET_9P_VIRTIO 9P_FS EXT4_FS OVERLAY_FS "
          "VETH DUMMY INFINIBAND_USER_ACCESS").split()
_MODULE_LISTS = ("modules.order", "modules.builtin", "modules.builtin.modinfo")


class KernelTree:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.image = path / "arch/x86/boot/bzImage"
        if not (path / ".config").exists():
            raise Failure(f"{path} is not a kernel's build directory: it has no .config")
        self.config = dict(re.findall(r"^CONFIG_(\w+)=(.*)", (path / ".config").read_text(), re.M))
        lacking = [*(f"CONFIG_{name}=y" for name in _BUILT_IN if self.config.get(name) != "y"),
                   *(f"CONFIG_{name}=m" for name in _BUILT if name not in self.config)]
        if lacking:
            raise Failure(f"the kernel in {path} cannot run a guest without {' '.join(lacking)}")
        for file in (self.image, path / "Module.symvers", path / "modules.order"):
            if not file.exists():
                raise Failure(f"there is no {file}: run `make bzImage modules` in {path}")

    @property
    def compiler(self) -> list[str]:
        """What make must be told, to use the kind of compiler that built the kernel."""
        if "CC_IS_CLANG" not in self.config:
            return []
        return ["LLVM=1"] if "LD_IS_LLD" in self.config else ["CC=clang"]

    def _modules(self) -> list[Path]:
        # Since Linux 6.2 the list names each module's object file.
        return [Path(name).with_suffix(".ko")
                for name in (self.path / "modules.order").read_text().split()]

    def last_change(self) -> float:
        files = [self.image, *(self.path / name for name in self._modules())]
        if missing := [file for file in files if not file.exists()]:
            raise Failure(f"there is no {missing[0]}: run `make modules` in {self.path}")
        return max(file.stat().st_mtime for file in files)

    def install_modules(self, folder: Path) -> None:
        """As `make modules_install` would, but without writing to the build directory."""
        self.last_change()
        folder /= (self.path / "include/config/kernel.release").read_text().strip()
        folder.mkdir(parents=True)
        for name in _MODULE_LISTS:
            shutil.copy(self.path / name, folder)
        for module in self._modules():
            copy = folder / "kernel" / module
            copy.parent.mkdir(parents=True, exist_ok=True)
            output(["strip", "--strip-debug", "-o", copy, self.path / module])
