# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A responder reboots while its old writer keeps trying."""

import pytest

from harness.guest import Guest, Pmem, linked

# Without address randomisation, only the driver's own numbers can differ between boots.
END = ["env", "-C", "tools/testing/selftests/rxe", "setarch", "-R",
       "python3", "-m", "faults.stale_writer"]


@pytest.mark.slow
def test_a_stale_writer_cannot_land_in_the_new_region(tmp_path):
    with linked(Guest("responder", pmem=[Pmem(tmp_path / "nvdimm")]),
                Guest("writer")) as (responder, writer):
        respond = [*END, "respond", writer.address, tmp_path]
        attempts = writer.spawn([*END, "write", responder.address, tmp_path])
        responder.spawn(respond).wait_for("^written")
        attempts.wait_for("^SUCCESS SUCCESS")
        responder.kill()
        responder.boot()
        successes = attempts.output.count("SUCCESS")
        assert responder.spawn(respond).wait_for("^(written|untouched)")[0] == "untouched"
        assert attempts.output.count("SUCCESS") == successes
        assert "RETRY_EXC_ERR" in attempts.output
