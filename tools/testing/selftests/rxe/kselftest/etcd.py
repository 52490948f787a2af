# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Starting etcd, for the selftests, the scenarios and the benchmarks."""

import contextlib
import socket
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from . import machine, shell

# etcd prints this once for each of its client URLs.
READY = "serving client traffic"


def command(data: str | Path, urls: Sequence[str], peer_urls: Mapping[str, str],
            name: str = "default") -> list[str]:
    """The command line of one member. `peer_urls` has every member of the cluster, by name."""
    cluster = ",".join(f"{member}={url}" for member, url in peer_urls.items())
    return ["etcd", f"--name={name}", f"--data-dir={data}",
            f"--listen-client-urls={','.join(urls)}", f"--advertise-client-urls={urls[0]}",
            f"--listen-peer-urls={peer_urls[name]}",
            f"--initial-advertise-peer-urls={peer_urls[name]}", f"--initial-cluster={cluster}"]


def free_urls(*schemes: str) -> list[str]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in schemes]
        return [f"{scheme}://127.0.0.1:{probe.getsockname()[1]}"
                for scheme, probe in zip(schemes, probes)]


@contextlib.contextmanager
def running(data: str | Path, *options: shell.Word,
            schemes: Sequence[str] = ("http",)) -> Iterator[list[str]]:
    """Runs a cluster of one member on this machine, and gives its URL for each scheme."""
    machine.need_program("etcd", "etcd-server")
    peer, *urls = free_urls("http", *schemes)
    with shell.background(*command(data, urls, {"default": peer}), "--unsafe-no-fsync",
                          *options) as member:
        member.wait_until(lambda: member.output().count(READY) == len(urls), "etcd")
        yield urls
