# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs the host's commands in a guest; harness/channel.py is the other end.

A message is a kind, a command's number, a length and that many bytes. Every
import costs each boot its time under emulation, so there are few.

    From the host                           To the host
    R  run: see start()                     O  output
    I  input; none at all is its end        E  error output
    C  close the stream O or E              A  the last input has been taken
    K  send a signal                        X  the exit status
    W  the size of terminals
"""

import fcntl
import os
import select

SIGPIPE, SIGXFSZ = 13, 25
TIOCSWINSZ = 0x5414
# Waits for the port to be announced, which happens after the driver loads.
while not (ports := [name for name in os.listdir("/dev")
                     if name.startswith("vport") and name.endswith("p1")]):
    select.select([], [], [], 0.01)
port = os.open(f"/dev/{ports[0]}", os.O_RDWR)
pids: dict[int, int] = {}
# By descriptor: the command's number; and for an output, the kind of its messages.
outputs: dict[int, tuple[int, bytes]] = {}
exits: dict[int, int] = {}
inputs: dict[int, int] = {}
unwritten: dict[int, bytes] = {}
window = bytearray(8)


def send(kind: bytes, number: int, data: bytes) -> None:
    message = kind + number.to_bytes(4) + len(data).to_bytes(4) + data
    while message:
        message = message[os.write(port, message):]


def receive(length: int) -> bytes:
    data = b""
    while len(data) < length:
        data += os.read(port, length - len(data))
    return data


def output_pipe(number: int, kind: bytes) -> int:
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    outputs[reader] = number, kind
    return writer


def open_streams(number: int, mode: bytes) -> list[int]:
    """The command's ends of its three standard streams."""
    if mode == b"merged":
        return [os.open("/dev/null", os.O_RDONLY), *[output_pipe(number, b"O")] * 2]
    if mode == b"terminal":
        writer, reader = os.openpty()
        fcntl.ioctl(writer, TIOCSWINSZ, window)
        outputs[os.dup(writer)] = number, b"O"
        streams = [reader] * 3
    else:
        reader, writer = os.pipe()
        streams = [reader, output_pipe(number, b"O"), output_pipe(number, b"E")]
    os.set_blocking(writer, False)
    inputs[writer] = number
    return streams


def start(number: int, request: bytes) -> None:
    """Zero bytes part the mode, the folder, the count of words, the words and the variables."""
    mode, folder, count, *rest = request.split(b"\0")
    words = rest[:int(count)]
    environment = dict(variable.split(b"=", 1) for variable in rest[int(count):])
    streams = open_streams(number, mode)
    actions: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_DUP2, stream, target) for target, stream in enumerate(streams)]
    if mode == b"terminal":  # Opening it makes it the new session's own.
        actions.append((os.POSIX_SPAWN_OPEN, 0, os.ttyname(streams[0]), os.O_RDWR, 0))
    os.environb[b"PATH"] = environment.get(b"PATH", b"")
    try:
        os.chdir(folder)
        pids[number] = os.posix_spawnp(words[0], words, environment, setsid=True,
                                       setsigdef=[SIGPIPE, SIGXFSZ], file_actions=actions)
        exits[os.pidfd_open(pids[number])] = number
    except OSError as error:
        send(b"E", number, b"cannot run %s: %s\n" % (
            os.fsencode(error.filename), str(error.strerror).encode()))
        send(b"X", number, b"127" if isinstance(error, FileNotFoundError) else b"126")
    os.chdir("/")
    for stream in set(streams):
        os.close(stream)


def close(descriptor: int) -> None:
    for table in (outputs, inputs, unwritten):
        table.pop(descriptor, None)
    os.close(descriptor)


def obey() -> None:
    header = receive(9)
    kind, number = header[:1], int.from_bytes(header[1:5])
    data = receive(int.from_bytes(header[5:]))
    writers = [writer for writer, owner in inputs.items() if owner == number]
    if kind == b"R":
        start(number, data)
    elif kind == b"K" and number in pids:
        os.killpg(pids[number], int(data))
    elif kind == b"I" and writers and data:
        unwritten[writers[0]] = data
    elif kind == b"I" and writers:
        close(writers[0])
    elif kind == b"C":
        for reader in [reader for reader, owner in outputs.items() if owner == (number, data)]:
            close(reader)
    elif kind == b"W":
        window[:] = data
        for terminal in filter(os.isatty, inputs):
            fcntl.ioctl(terminal, TIOCSWINSZ, window)


def feed(writer: int) -> None:
    try:
        unwritten[writer] = unwritten[writer][os.write(writer, unwritten[writer]):]
    except BlockingIOError:
        return
    except OSError:
        return close(writer)
    if not unwritten[writer]:
        del unwritten[writer]
        send(b"A", inputs[writer], b"")


def forward(reader: int) -> int:
    try:
        data = os.read(reader, 1 << 20)
    except BlockingIOError:
        return 0
    except OSError:  # This is how a terminal ends.
        data = b""
    if data:
        number, kind = outputs[reader]
        send(kind, number, data)
    else:
        close(reader)
    return len(data)


def reap(pidfd: int) -> None:
    number = exits.pop(pidfd)
    os.close(pidfd)
    for reader in [reader for reader, (owner, _) in outputs.items() if owner == number]:
        # A child that outlives the command may go on writing for ever.
        left = 1 << 20
        while left > 0 and (length := forward(reader)):
            left -= length
    code = os.waitstatus_to_exitcode(os.waitpid(pids.pop(number), 0)[1])
    send(b"X", number, b"%d" % (code if code >= 0 else 128 - code))


send(b"X", 0, b"0")
while True:
    readable, writable, _ = select.select([*outputs, *exits, port], unwritten, [])
    for ready in writable:
        feed(ready)
    for ready in readable:
        if ready == port:
            obey()
        elif ready in exits:
            reap(ready)
        elif ready in outputs:
            forward(ready)
