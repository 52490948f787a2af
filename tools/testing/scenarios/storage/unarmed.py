# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An NVDIMM that its firmware calls unarmed keeps nothing through a power cut."""

from harness.guest import Guest, Pmem
from scenarios.storage.memory import SELFTESTS, make_disk

REGISTER = """
import mmap, os, ctypes
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
LOCAL_WRITE, REMOTE_WRITE, FLUSH_PERSISTENT = 1, 2, 1 << 9
pages = mmap.mmap(os.open(os.environ["RXE_DAX"], os.O_RDWR), 2 << 20)
MR(PD(Context(name="rxe1")), len(pages), LOCAL_WRITE | REMOTE_WRITE | FLUSH_PERSISTENT,
   address=ctypes.addressof(ctypes.c_char.from_buffer(pages)))
"""
SERVER = "rdma_flush_server -s 192.0.2.2 -m $RXE_DAX --size 2M"


def test_an_unarmed_nvdimm_is_refused_by_driver_library_and_doctor(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / "nvdimm", 64 << 20)]) as guest:
        # Only an armed one can be given a namespace.
        guest.run(["python3", "-c", REGISTER])
        guest.kill()
        guest.qemu_args = ["-global", "nvdimm.unarmed=on"]
        guest.boot()

        for command in (f"{SERVER} --persistent", f"{SERVER} --read-after-write", "rflush-doctor"):
            refusal = guest.run(f"timeout 60 {command}", check=False)
            assert refusal.status == 4 and "is unarmed" in refusal.output, refusal.output
        server = guest.spawn(f"exec {SERVER}")
        server.wait_for("persistent flush: none, since its NVDIMM is unarmed")
        assert guest.run("echo | rdma_flush_client -s 192.0.2.2 put -", check=False).status == 4

        assert guest.run(["python3", "-c", REGISTER], check=False).status != 0
        assert "unarmed" in guest.run("cat /sys/class/infiniband/rxe1/persistent_refusal").output

        # The kernel makes its region read-only, and lets root undo that.
        server.kill()
        server.wait(check=False)
        guest.run("echo 0 >/sys/bus/nd/devices/region0/read_only")
        disk = make_disk(guest, guest.dax[0].path)
        assert "pass:1" in guest.run(["env", f"RXE_UNARMED_DISK={disk}", f"{SELFTESTS}/run.py",
                                      "memory/Unarmed"]).output
