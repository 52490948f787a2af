# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The checker of histories accepts what a log may do, and catches each thing that it may not."""

from dataclasses import replace

import pytest

from scenarios.failover.feed import content
from scenarios.failover.history import History, Record, Violation

# The old writer has 1 to 3 acknowledged. Its fourth record is kept, and its fifth is not.
OLD = [Record(number, 1, content("old", number)) for number in range(1, 6)]
LOG = [*OLD[:4], *(Record(4 + number, 2, content("new", number)) for number in (1, 2))]


def failover(start: int = 5) -> History:
    history = History()
    history.take_over(1, 1, "old")
    history.acknowledge(1, 3)
    history.take_over(2, start, "new")
    history.acknowledge(2, 6)
    return history


def test_the_checker_accepts_a_failover_a_late_acknowledgement_and_a_trim() -> None:
    history = failover()
    for record in LOG:
        history.show(record)
    history.acknowledge(1, 4)
    history.audit("a", LOG, 6)
    history.trim(3)
    history.audit("a", [*LOG[2:], Record(7, 2, "not promised yet")], 6)


@pytest.mark.parametrize(("records", "complaint"), [
    pytest.param([], "1 is lost", id="all lost"),
    pytest.param(LOG[:-1], "6 is lost", id="end lost"),
    pytest.param(LOG[1:], "1 is lost", id="trimmed unasked"),
    pytest.param([LOG[0], *LOG[2:]], "3 is out of order", id="gap"),
    pytest.param([LOG[0], *LOG], "1 is out of order", id="twice"),
    pytest.param([*LOG[:5], replace(LOG[5], epoch=1)], "6 is out of order", id="older epoch"),
    pytest.param([*LOG[:5], replace(LOG[5], data=LOG[5].data[:-1])], "6 was acknowledged",
                 id="changed"),
    pytest.param([replace(LOG[1], sequence=1), replace(LOG[0], sequence=2), *LOG[2:]],
                 "1 was acknowledged", id="reordered"),
    pytest.param([*LOG[:3], replace(LOG[3], data="?"), *LOG[4:]], "no writer", id="made up"),
    pytest.param([*LOG[:3], replace(LOG[3], epoch=2), *LOG[4:]], "no writer", id="wrong writer")])
def test_the_checker_catches_a_wrong_replica(records: list[Record], complaint: str) -> None:
    with pytest.raises(Violation, match=complaint):
        failover().audit("a", records, 6)


def test_the_checker_catches_a_takeover_that_drops_a_record() -> None:
    with pytest.raises(Violation, match="3 was acknowledged .* then acknowledged"):
        failover(start=3)


def test_the_checker_catches_a_stale_writer_that_goes_on() -> None:
    with pytest.raises(Violation, match="5 was acknowledged .* then acknowledged"):
        failover().acknowledge(1, 5)


def test_the_checker_catches_a_shared_epoch() -> None:
    with pytest.raises(Violation, match="two writers"):
        failover().take_over(2, 7, "third")


def test_the_checker_catches_acknowledgements_that_go_back() -> None:
    with pytest.raises(Violation, match="out of order"):
        failover().acknowledge(2, 5)


def test_the_checker_catches_a_record_that_is_shown_and_then_replaced() -> None:
    history = History()
    history.show(OLD[0])
    history.take_over(2, 1, "new")
    with pytest.raises(Violation, match="1 was shown to the follower .* then acknowledged"):
        history.acknowledge(2, 1)


@pytest.mark.parametrize("second", [LOG[0], LOG[2]], ids=["repeats", "skips"])
def test_the_checker_catches_a_follower_out_of_step(second: Record) -> None:
    history = failover()
    history.show(LOG[0])
    with pytest.raises(Violation, match="the follower went"):
        history.show(second)
