# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An append of the largest record, with the default time-outs, costs no replica its place."""

import json
from pathlib import Path

import pytest

from harness.guest import Guest, Pmem
from harness.host import say
from scenarios.failover.lab import Lab

REPLICAS = "a", "b", "c"
REPLICA_TIMEOUT = 0.5
# The second thread needs the writer's lock, as the thread that serves the replicas does.
WRITER = """
import json, logging, sys, threading, time, rflush
logging.basicConfig(level=logging.INFO, format="notice: %(message)s")
log = rflush.AvailableLog(rflush.etcd_coordinator("log", [sys.argv[1]]), sys.argv[2:])
log.append(b"before")
appending = threading.Thread(target=log.append, args=[bytes(1 << 30)])
fewest, longest, start = len(log.in_sync), 0, time.monotonic()
appending.start()
while appending.is_alive():
    asked = time.monotonic()
    fewest = min(fewest, len(log.in_sync))
    longest = max(longest, time.monotonic() - asked)
    time.sleep(0.01)
print(json.dumps({"last": log.append(b"after"), "fewest": min(fewest, len(log.in_sync)),
                  "longest": longest, "seconds": time.monotonic() - start}))
"""


@pytest.mark.slow
@pytest.mark.kernel("6.12")
def test_an_append_of_1_gib_drops_no_replica(tmp_path: Path) -> None:
    # The guest's clock counts instructions, so a busy host cannot make a replica late.
    with Guest(icount=True, memory_mib=3072,
               pmem=[Pmem(tmp_path / one, 1088 << 20) for one in REPLICAS]) as guest:
        lab = Lab(guest, [*REPLICAS, "writer"])
        lab.serve({one: dax.path for one, dax in zip(REPLICAS, guest.dax)})
        addresses = " ".join(map(lab.address, REPLICAS))
        said = guest.run(lab.on("writer", f"python3 - {lab.etcd_url} {addresses}")
                         + f" <<'END'{WRITER}END", timeout=3000).output
        say(said)
        seen = json.loads(said.splitlines()[-1])
        assert (seen["last"], seen["fewest"]) == (3, len(REPLICAS))
        assert "notice: " not in said
        assert seen["longest"] < REPLICA_TIMEOUT
        for one in REPLICAS:
            # Without etcd, info reads every record and checks it.
            info = lab.operate(f"{lab.plain([one])} info").wait(1800).output
            assert json.loads(info)["last"] == 3
    for one in REPLICAS:
        (tmp_path / one).unlink()
