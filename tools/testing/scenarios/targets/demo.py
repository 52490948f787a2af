# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Catch a mistake and explain a failure; then durable writes, a power cut and a missing FLUSH."""

import tempfile
from pathlib import Path

from harness import build
from harness.channel import Process
from harness.guest import Guest, Pmem, linked
from harness.host import BUILD, CHECKOUT, Failure, echo, say, setting
from harness.nodes import Node
from scenarios.log import log_stream

FILE = CHECKOUT / "Documentation/development/testing.md"
CHECK_FAILED = 6


def show(guest: Guest, command: str) -> str:
    echo(f"{guest.name}$ {command}\n")
    return guest.run(command, echo=echo).output


def serve(server: Guest, client: Guest) -> Process:
    command = (f"rdma_flush_server -s {server.address} -m {server.dax[0].path} --persistent "
               f"--allow {client.address}")
    echo(f"server$ {command} &\n")
    process = server.spawn(command)
    echo(process.wait_for(r"^listening.*\n")[0])
    return process


def expect_failure(guest: Guest, command: str, words: str) -> None:
    echo(f"{guest.name}$ {command}\n")
    result = guest.run(command, check=False, echo=echo)
    if result.status == 0 or words not in result.output:
        raise Failure(f"'{command}' did not fail with '{words}'")


def catch_a_mistake(guest: Guest) -> None:
    say("\n1. A mistake caught, and a failure explained")
    say("This program changes its send buffer too early. Software RDMA forgives that:")
    show(guest, "example_mistakes reuse-send && echo passed")
    say("Strict mode does not:")
    expect_failure(guest, "rxe-lab run --strict -- example_mistakes reuse-send",
                   "send_buffer_changed")
    say("This one gets only a status for its failed request, but the driver knows more:")
    expect_failure(guest, "example_mistakes past-the-end", "remote access error")
    if "which has 4096 bytes" not in show(guest, "rxe-lab why | grep -A1 'refused a WRITE'"):
        raise Failure("the failure was not explained")


def copy_a_file(server: Guest, client: Guest) -> None:
    say("\n2. A durable write")
    show(client, f"rdma_flush_client -s {server.address} put {FILE.relative_to(CHECKOUT)}")
    expected = FILE.read_bytes()
    if server.dax[0].read(0, len(expected)) != expected:
        raise Failure("the NVDIMM's backing file does not hold the file")
    say(f"Seen from outside, the NVDIMM's backing file holds the same {len(expected)} bytes.")


def survive_a_power_cut(server: Guest, client: Guest) -> None:
    say("\n3. A log, and a power cut")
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
    serving = serve(server, client)
    show(client, f"rdma_flush_client -s {server.address} verify")
    found = log_stream.read(client, server)
    if len(found) < acknowledged or found != log_stream.lines("demo", len(found)):
        raise Failure(f"{acknowledged} records were acknowledged, but the log's {len(found)} "
                      "are not those")
    say(f"All {acknowledged} acknowledged records are there, byte for byte.")
    serving.kill()
    serving.wait(check=False)


def explore(server: Guest, client_options: str) -> tuple[int, str]:
    store, address = server.dax[0].path, server.address
    workload = (f"example_store_server {address} {store} & "
                f"example_store_client {address} {client_options} >/tmp/acks")
    command = " \\\n    ".join([
        f"rflush-powercut explore rxe0 --reset 'example_store_erase {store}'",
        f"--run '{workload}'", f"--check 'example_store_check {store} /tmp/acks'"])
    echo(f"server$ {command}\n")
    result = server.run(command, check=False, echo=echo)
    return result.status, result.output


def catch_a_missing_flush(server: Guest) -> None:
    say("\n4. A missing FLUSH")
    say("That cut lost nothing, since an emulator has no cache. These lose what was not flushed.")
    show(server, "rflush-powercut watch rxe0")
    say("A record store on plain verbs survives a cut before each request and response:")
    if explore(server, "--records 1")[0] != 0:
        raise Failure("the correct store did not pass")
    say("The same store, without its FLUSHes:")
    status, output = explore(server, "--records 1 --bug no-flush")
    if status != CHECK_FAILED or "no FLUSH followed" not in output:
        raise Failure("the missing FLUSH was not caught")
    say("Caught. Documentation/testing/powercut-tutorial.md shows how to test your own program.")


def demonstrate(folder: Path, driver: str = "ours") -> None:
    build.relocated("rdma_flush_server", "rdma_flush_client", "rflush-powercut", "rxe-lab",
                    "examples/powercut/all", "example_mistakes")
    say("Booting two guests; the server has an emulated NVDIMM ...")
    with linked(Node("server", driver=driver, cpus=1, shares=[CHECKOUT],
                     pmem=[Pmem(folder / "nvdimm", 64 << 20)]),
                Node("client", driver=driver, cpus=1, shares=[CHECKOUT])) as (server, client):
        if driver != "stock":
            catch_a_mistake(client)
        serve(server, client)
        copy_a_file(server, client)
        survive_a_power_cut(server, client)
        if driver != "stock":
            catch_a_missing_flush(server)


if __name__ == "__main__":
    BUILD.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        demonstrate(Path(scratch), setting("DRIVER", "ours"))
