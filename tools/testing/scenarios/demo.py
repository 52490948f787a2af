# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Copy a file durably; then append records, cut the server's power, and find them all."""

import tempfile
from pathlib import Path

import log_stream
from harness.guest import Guest, Pmem, linked
from harness.host import BUILD, CHECKOUT, Failure, echo, say, setting

FILE = CHECKOUT / "Documentation/testing.md"


def show(guest: Guest, command: str) -> None:
    echo(f"{guest.name}$ {command}\n")
    guest.run(command, echo=echo)


def serve(server: Guest) -> None:
    command = f"rdma_flush_server -s {server.address} -m {server.dax[0].path} --persistent"
    echo(f"server$ {command} &\n")
    echo(server.spawn(command).wait_for(r"^listening.*\n")[0])


def copy_a_file(server: Guest, client: Guest) -> None:
    say("\n1. A durable write")
    show(client, f"rdma_flush_client -s {server.address} put {FILE.relative_to(CHECKOUT)}")
    expected = FILE.read_bytes()
    if server.dax[0].read(0, len(expected)) != expected:
        raise Failure("the NVDIMM's backing file does not hold the file")
    say(f"Seen from outside, the NVDIMM's backing file holds the same {len(expected)} bytes.")


def survive_a_power_cut(server: Guest, client: Guest) -> None:
    say("\n2. A log, and a power cut")
    show(client, f"rdma_flush_client -s {server.address} erase --force")
    echo(f"client$ (endless lines) | rdma_flush_client -s {server.address} append\n")
    writer = log_stream.append(client, [server], "demo", batch=1)
    writer.wait_for(r"^acknowledged 1000$")
    server.kill()
    writer.wait(check=False)
    echo("\n".join(["...", *writer.output.splitlines()[-3:], ""]))
    acknowledged = log_stream.acknowledged(writer)
    say("The server's VM was killed in mid-stream. Booting it again ...")
    server.boot()
    serve(server)
    show(client, f"rdma_flush_client -s {server.address} verify")
    found = log_stream.read(client, server)
    if len(found) < acknowledged or found != log_stream.lines("demo", len(found)):
        raise Failure(f"{acknowledged} records were acknowledged, but the log's {len(found)} "
                      "are not those")
    say(f"All {acknowledged} acknowledged records are there, byte for byte.")


def demonstrate(folder: Path, driver: str = "ours") -> None:
    say("Booting two guests; the server has an emulated NVDIMM ...")
    with linked(Guest("server", driver=driver, cpus=1, pmem=[Pmem(folder / "nvdimm", 64 << 20)]),
                Guest("client", driver=driver, cpus=1)) as (server, client):
        serve(server)
        copy_a_file(server, client)
        survive_a_power_cut(server, client)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        demonstrate(Path(scratch), setting("DRIVER", "ours"))
