# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual's links, and the commands of the README and of the block device's page."""

import re

import pytest

from harness import build
from harness.guest import Guest, Pmem, linked
from harness.host import CHECKOUT, echo

# As in `make shell`.
MOUNT = "mkfs.ext4 -q /dev/vdc; mkdir -p /mnt/disk; mount /dev/vdc /mnt/disk"


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (CHECKOUT / page).read_text(), re.M | re.S)


def block_with(page, words):
    [found] = [block for block in blocks(page) if words in block]
    return found


def disk(folder):
    with open(folder / "disk", "wb") as image:
        image.truncate(2 << 30)
    return [folder / "disk"]


def links(page):
    return [link.partition("#")[::2] for link in re.findall(r"\]\(([^):\s]+)\)", page.read_text())]


def anchors(page):
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", page.read_text(), re.M)]


def test_every_link_leads_somewhere():
    broken = []
    for page in (CHECKOUT / name for name in build.sources("*.md")):
        for file, anchor in links(page):
            target = page.parent / (file or page.name)
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page}: {file}#{anchor}")
    assert broken == []


def test_the_index_lists_every_page():
    folder = CHECKOUT / "Documentation"
    listed = {folder / file for file, _ in links(folder / "README.md")}
    assert set(folder.glob("*/*.md")) - listed == set()


def test_no_example_offers_a_disk_to_the_network():
    commands = [line for name in build.sources("*.md", "*.1") for line in
                (CHECKOUT / name).read_text().replace("\\-", "-").splitlines()
                if re.search(r"nbdkit [^`]*rflush +(server=|\$|\d)", line)]
    assert len(commands) >= 4
    assert [line for line in commands if " -U " not in line] == []


def test_the_readmes_durable_write_between_two_machines(tmp_path):
    with linked(Guest("server", cpus=1, disks=disk(tmp_path)),
                Guest("client", cpus=1)) as (server, client):
        script = block_with("README.md", "rdma_flush_server").replace(
            "CLIENT_ADDRESS", client.address).replace("ADDRESS", server.address)
        server.spawn(f'{MOUNT}; cd /mnt/disk; sudo() {{ "$@"; }}\n{script}').wait_for("created")
        said = client.run(["example_durable_write", server.address]).output
        assert "by the native method" in said
        server.kill()
        server.boot()
        assert server.run("mkdir -p /mnt/disk; mount /dev/vdc /mnt/disk; "
                          "head -c 23 /mnt/disk/data.bin").output == "hello, persistent world"


@pytest.mark.slow
def test_the_block_devices_page(tmp_path):
    def script(words):
        return block_with("Documentation/storage/nbd.md", words)

    def serve(words):
        process = guest.spawn(f"{script(words)}wait")
        process.wait_for(rf"(?s)(listening.*){{{script(words).count('rdma_flush_server')}}}")

    def run(*scripts, check=True):
        return guest.run(["sh", "-ec", "".join(scripts)], 600, check, echo)

    with Guest(pmem=[Pmem(tmp_path / "nvdimm")], disks=disk(tmp_path)) as guest:
        run(MOUNT)
        serve("/mnt/disk/wal")
        run(script("sqlite3"), script("umount"), "pkill rdma_flush_serv")
        serve("-m sector")
        run("rm /run/wal.sock\n", script("sqlite3"), script("umount"))

        serve(":7002 -m")
        run(script("mdadm --create"), "mdadm --wait /dev/md0 || true\n")
        run(script("mdadm --create").split("attach 0")[0], script("--re-add"),
            "mdadm --wait /dev/md0 || true\n")
        run("mdadm /dev/md0 --fail /dev/nbd1\n",
            "echo newer | dd of=/dev/md0 conv=fsync\nmdadm --stop /dev/md0\n")
        if run(script("--assemble"), check=False).status:
            run("mdadm --stop /dev/md0 || true\nmdadm --assemble /dev/md0 --run /dev/nbd0")
        assert run("head -c 5 /dev/md0").output == "newer"
