# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Test results, printed as KTAP (the kernel's Documentation/dev-tools/ktap.rst)."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field


class Verdict(enum.Enum):
    """The values are kselftest's exit codes."""

    PASS = 0
    FAIL = 1
    SKIP = 4


@dataclass
class Outcome:
    verdict: Verdict = Verdict.PASS
    reason: str = ""
    seconds: float = 0
    output: list[str] = field(default_factory=list)
    expected_messages: list[str] = field(default_factory=list)

    def fail(self, reason: str, evidence: Iterable[str] = ()) -> None:
        self.verdict = Verdict.FAIL
        self.output += [reason, *evidence]


class Report:
    def __init__(self, count: int, subtest: str | None = None) -> None:
        self._indent = "  " if subtest else ""
        self._outcomes: list[Outcome] = []
        self._print("KTAP version 1")
        if subtest:
            self.note(f"Subtest: {subtest}")
        self._print(f"1..{count}")

    def note(self, text: str) -> None:
        self._print(f"# {text}")

    def add(self, name: str, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        failed = outcome.verdict is Verdict.FAIL
        for line in outcome.output if failed else ():
            self.note(line)
        skipped = outcome.verdict is Verdict.SKIP
        remark = f"SKIP {outcome.reason}" if skipped else f"{outcome.seconds:.1f} s"
        self._print(f"{'not ok' if failed else 'ok'} {len(self._outcomes)} {name} # {remark}")

    def summary(self) -> Outcome:
        verdicts = {outcome.verdict for outcome in self._outcomes}
        verdict = next((v for v in (Verdict.FAIL, Verdict.PASS) if v in verdicts), Verdict.SKIP)
        return Outcome(verdict, "every test was skipped", sum(o.seconds for o in self._outcomes))

    def _print(self, line: str) -> None:
        print(self._indent + line, flush=True)
