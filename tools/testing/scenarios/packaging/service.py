# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""`make test-install`: the packages on a machine that runs systemd, and loses power.

The tests share one machine, and each but the last leaves its log served.
"""

import json
import shlex
import shutil
from pathlib import Path

from kselftest.waiting import Timeout, wait_until
from scenarios.log import log_stream
import pytest

from harness import build, deb, kernels
from harness.guest import Guest, Pmem, Process, linked
from harness.host import CHECKOUT
from harness.systemd import Machine

pytestmark = pytest.mark.install

PATIENCE = 900
PACKAGES = ["rxe-flush-dkms", "rxe-flush-tools", "librflush1"]
LOG_DISK, SPARE_DISK = "/dev/vdd", "/dev/vde"
NETDEV = "ens5"
LINK, SERVICE = f"rxe-link@{NETDEV}", "rflush-server@log"
LOG, STATE = "/var/lib/rflush/log/log", "/var/lib/rflush/log/server.state"
KEY = "/etc/rflush/log.key"


def run(guest: Guest, script: str) -> str:
    return guest.run(f"set -e; cd /\n{script}", PATIENCE).output


def write(guest: Guest, path: str, *lines: str) -> None:
    run(guest, f"mkdir -p {Path(path).parent}; printf '%s\\n' {shlex.join(lines)} >{path}")


def in_guest(path: Path) -> Path:
    return "/checkout" / path.relative_to(CHECKOUT)


def show(server: Guest, name: str, unit: str = SERVICE) -> str:
    return run(server, f"systemctl show -P {name} {unit}").strip()


def wait_for_journal(server: Guest, pattern: str) -> None:
    journal = server.spawn(f"journalctl -b -f -n all -o cat -u {SERVICE}")
    try:
        journal.wait_for(pattern, PATIENCE)
    finally:
        journal.kill()


def ask(client: Guest, server: Guest) -> Process:
    return client.run(f"{log_stream.client([server])} --timeout 10 --json info", check=False)


def wait_until_served(client: Guest, server: Guest) -> dict[str, object]:
    """Only the client is told to do anything."""
    answers: list[Process] = []

    def is_served() -> bool:
        answers.append(ask(client, server))
        return answers[-1].status == 0

    try:
        wait_until(is_served, "the service", PATIENCE, pause=2)
    except Timeout:
        raise AssertionError(answers[-1].output + run(server, "journalctl -b -n 60")) from None
    return dict(json.loads(answers[-1].output))


def doctor(server: Guest, *arguments: str) -> tuple[list[str], bool]:
    """In a fresh login of an ordinary user: the fixes, and whether she could serve."""
    command = shlex.join(["rflush-doctor", "--json", *arguments])
    output = server.run(["runuser", "-l", "alice", "-c", command], check=False).output
    *findings, verdict = map(json.loads, output.splitlines())
    return [*dict.fromkeys(one["fix"] for one in findings if one["fix"])], verdict["can_serve"]


def follow_the_doctor(server: Guest, expected: str, *arguments: str) -> None:
    [fix] = [one for one in doctor(server, *arguments)[0] if expected in one]
    # The guest has no sudo.
    run(server, f'sudo() {{ "$@"; }}\n{fix}')


def prepare(server: Guest) -> None:
    """What any machine has: a network, a user, and a filesystem for /var/lib/rflush."""
    write(server, "/etc/systemd/network/lan.network", "[Match]", f"Name={NETDEV}", "[Network]",
          f"Address={server.address}/24", f"Address={server.address6}/64", "IPv6AcceptRA=no")
    write(server, "/etc/fstab", "LABEL=logs /var/lib/rflush ext4 defaults 0 2")
    run(server, f"mkfs.ext4 -q -L logs {LOG_DISK}; mkdir /var/lib/rflush\n"
                "systemctl enable --now systemd-networkd; mount /var/lib/rflush\n"
                "useradd -m alice")


def install(server: Guest, packages: list[Path], folder: Path) -> None:
    # Emulated compilers would take half an hour, so DKMS finds that step done.
    module = Path(shutil.copy(build.module(kernels.DEFAULT), folder))
    write(server, "/etc/dkms/rxe-flush.conf", f'MAKE[0]="cp {in_guest(module)} .; :"')
    run(server, shlex.join(["dpkg", "--install", *(str(in_guest(one)) for one in packages)]))


def enable(server: Guest, client: Guest) -> None:
    """As Documentation/storage/service.md has it, but for the fixes, which are the doctor's."""
    follow_the_doctor(server, LINK, "--client")
    run(server, "install -d -o alice /var/lib/rflush/alice")
    follow_the_doctor(server, "disk_flush=1", "/var/lib/rflush/alice")
    write(server, "/etc/rflush/log.conf", f"address = {server.address}",
          f"read-only = {server.address6}", "allow = 198.51.100.0/24",
          f"allow = {client.address6}", "memory = log", "size = 16M", "persistent = true")
    run(server, f"systemctl enable --now {SERVICE}; sync")


def reboot(server: Guest) -> None:
    run(server, "sync")
    server.kill()
    server.boot()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, packages = tmp_path_factory.mktemp("service"), deb.packages()
    disks = [folder / "logs", folder / "spare"]
    machine = Machine("server", folder, disks, [Pmem(folder / "nvdimm", 64 << 20)])
    with linked(machine, Guest("client", kernel=kernels.DEFAULT, cpus=1)) as (server, client):
        prepare(server)
        install(server, [packages[name] for name in PACKAGES], folder)
        enable(server, client)
        yield server, client


def test_the_log_is_served_again_after_a_power_cut(pair):
    server, client = pair
    writer = log_stream.append(client, [server], "before", batch=4)
    writer.wait_for(r"^acknowledged \d{3}", PATIENCE)
    server.kill()
    writer.wait(check=False)
    server.boot()

    assert wait_until_served(client, server)["persistent"] == "native"
    records = log_stream.read(client, server)
    assert len(records) >= log_stream.acknowledged(writer) >= 100
    assert records == log_stream.lines("before", len(records))
    assert f"acknowledged {len(records) + 1}\n" in run(
        client, f"echo after | {log_stream.client([server])} --method native append")

    status = run(server, f"cat /proc/{show(server, 'MainPID')}/status")
    assert f"Uid:\t{run(server, 'id -u rflush').strip()}\t" in status
    assert "CapEff:\t0000000000000000" in status
    assert run(server, "cat /proc/1/comm") == "systemd\n"


def test_the_units_are_well_formed(pair):
    assert run(pair[0], f"systemd-analyze verify --man=no {SERVICE}.service {LINK}.service") == ""


def test_a_read_only_address_gives_the_log_and_takes_nothing(pair):
    server, client = pair
    run(client, f"echo last | {log_stream.client([server])} append")
    reader = f"rdma_flush_client -s {server.address6}"
    assert client.run(f"echo more | {reader} append", check=False).status != 0
    assert run(client, f"{reader} read | tail -n1") == "last\n"


def test_link_and_service_return_with_the_interface(pair):
    server, client = pair
    before = show(server, "InvocationID")
    device = run(server, f"basename $(readlink /sys/class/net/{NETDEV}/device)").strip()
    run(server, f"echo {device} >/sys/bus/virtio/drivers/virtio_net/unbind")
    wait_for_journal(server, "no RDMA device")
    run(server, f"echo {device} >/sys/bus/virtio/drivers/virtio_net/bind")
    assert wait_until_served(client, server)["persistent"] == "native"
    assert show(server, "InvocationID") != before


def test_the_link_unit_leaves_a_link_of_another_name_alone(pair):
    names = run(pair[0], "ip link add a-b type dummy; rdma link add mine type rxe netdev a-b\n"
                         "unit=rxe-link@$(systemd-escape a-b)\n"
                         'systemctl start "$unit"; systemctl stop "$unit"\n'
                         "ls /sys/class/infiniband; rdma link delete mine\n"
                         'systemctl start "$unit"; ls /sys/class/infiniband\n'
                         'systemctl stop "$unit"; ls /sys/class/infiniband; ip link delete a-b')
    ours = f"rxe_{NETDEV}"
    assert names.split() == ["mine", ours, "rxe_a-b", ours, ours]


def test_a_lost_log_is_not_replaced_by_a_blank_one(pair):
    server, client = pair
    run(server, f"cp -p {LOG} {LOG}.saved; rm {LOG}")
    wait_for_journal(server, "no longer serving")
    assert "was deleted" in show(server, "StatusText")
    run(server, f"systemctl kill -s KILL {SERVICE}")
    wait_for_journal(server, f"an earlier run lost data.*remove {STATE}")
    run(server, f"until systemctl -q is-failed {SERVICE}; do sleep 1; done; test ! -e {LOG}")
    assert show(server, "SubState") == "failed"

    run(server, f"mv {LOG}.saved {LOG}; rm {STATE}; systemctl start {SERVICE}")
    assert not ask(client, server).status  # It is ready as soon as systemctl returns.


def test_the_doctors_fixes_last_and_only_the_link_unit_brings_the_link(pair):
    server, client = pair
    dax = run(server, "/checkout/scripts/guest/dax.sh 1 nfit; udevadm settle").split()[2]
    assert run(server, f"stat -c '%G %a' {dax} {SPARE_DISK}") == "rflush 660\ndisk 660\n"
    follow_the_doctor(server, "usermod", dax)
    follow_the_doctor(server, "limits.d", dax)
    follow_the_doctor(server, "udev", SPARE_DISK)
    run(server, "head -c 32 /dev/urandom | base64 | "
                f"install -m 640 -g rflush /dev/stdin {KEY}")
    write(client, KEY, run(server, f"cat {KEY}").strip())
    others = {"dax": (dax, 7472), "disk": (SPARE_DISK, 7473)}
    for name, (path, port) in others.items():
        write(server, f"/etc/rflush/{name}.conf", f"address = {server.address}:{port}",
              f"memory = {path}", f"key-file = {KEY}")
        run(server, f"systemctl enable rflush-server@{name}")
    run(server, f"systemctl disable --now {LINK}; systemctl stop 'rflush-server@*'\n"
                "udevadm settle; rmmod rdma_ucm")
    follow_the_doctor(server, "modules-load.d", "--client")
    reboot(server)

    wait_for_journal(server, "no RDMA device")
    assert ask(client, server).status == 3
    run(server, "test -e /dev/infiniband/rdma_cm")
    follow_the_doctor(server, LINK, "--client")
    assert wait_until_served(client, server)["persistent"] == "native"
    for name, (path, port) in others.items():
        run(server, f"until systemctl -q is-active rflush-server@{name}; do sleep 1; done")
        append = f"echo x | {log_stream.client([server])} -p {port} --method native append"
        assert "requires a key" in client.run(append, check=False).output
        run(client, f"{append} --key-file {KEY}")
        assert doctor(server, path) == ([], True)
    assert run(server, f"stat -c %G {SPARE_DISK} {LOG_DISK}") == "rflush\ndisk\n"


def test_purging_stops_the_service_and_keeps_the_log(pair):
    server, _ = pair
    run(server, "dpkg --purge rxe-flush-tools librflush1")
    assert server.run("pgrep -u rflush", check=False).status == 1
    assert run(server, "find /etc/systemd /usr/lib /usr/libexec "
                       "-name '*rflush*' -o -name 'rxe-link*'") == ""
    run(server, f"test -s {LOG}")
