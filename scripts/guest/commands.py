# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs the host's commands in a guest; harness/channel.py is the other end.

A message is a kind, a command's number, a length and that many bytes. Every
import costs each boot its time under emulation, so there are few.
"""

import os
import resource
import select

SIGPIPE = 13
# Waits for the port to be announced, which happens after the driver loads.
while not (ports := [name for name in os.listdir("/dev")
                     if name.startswith("vport") and name.endswith("p1")]):
    select.select([], [], [], 0.01)
port = os.open(f"/dev/{ports[0]}", os.O_RDWR)
pids: dict[int, int] = {}
outputs: dict[int, int] = {}
exits: dict[int, tuple[int, int]] = {}


def send(kind: bytes, number: int, data: bytes) -> None:
    message = kind + number.to_bytes(4) + len(data).to_bytes(4) + data
    while message:
        message = message[os.write(port, message):]


def receive(length: int) -> bytes:
    data = b""
    while len(data) < length:
        data += os.read(port, length - len(data))
    return data


def start(number: int, script: bytes) -> None:
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    pids[number] = os.posix_spawn(
        "/bin/sh", [b"sh", b"-c", script], {}, setsid=True, setsigdef=[SIGPIPE],
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, "/dev/null", os.O_RDONLY, 0),
                      (os.POSIX_SPAWN_DUP2, writer, 1),
                      (os.POSIX_SPAWN_DUP2, writer, 2)])
    os.close(writer)
    outputs[reader] = number
    exits[os.pidfd_open(pids[number])] = number, reader


def obey() -> None:
    header = receive(9)
    number = int.from_bytes(header[1:5])
    data = receive(int.from_bytes(header[5:]))
    if header.startswith(b"R"):
        start(number, data)
    elif number in pids:
        os.killpg(pids[number], int(data))


def forward(reader: int) -> None:
    try:
        data = os.read(reader, 1 << 20)
    except BlockingIOError:
        return
    if data:
        send(b"O", outputs[reader], data)
    else:
        del outputs[reader]
        os.close(reader)


def reap(pidfd: int) -> None:
    number, reader = exits.pop(pidfd)
    os.close(pidfd)
    if outputs.get(reader) == number:
        forward(reader)
    code = os.waitstatus_to_exitcode(os.waitpid(pids.pop(number), 0)[1])
    send(b"X", number, b"%d" % (code if code >= 0 else 128 - code))


resource.setrlimit(resource.RLIMIT_NOFILE, (65536, 65536))
send(b"X", 0, b"0")
while True:
    for ready in select.select([*outputs, *exits, port], [], [])[0]:
        if ready == port:
            obey()
        elif ready in exits:
            reap(ready)
        elif ready in outputs:
            forward(ready)
