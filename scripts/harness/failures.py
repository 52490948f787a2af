# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A pytest plugin that shows a failure at once, since the rest of a run can take hours."""

import pytest

from .host import echo


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        lines = report.longreprtext.splitlines()[-40:]
        echo("".join(f"\n    {line}" for line in lines) + "\n")
