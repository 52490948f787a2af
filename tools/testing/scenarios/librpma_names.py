# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The table for those who come from librpma."""

import re

from harness import root
from harness.host import CHECKOUT


def test_it_names_only_calls_that_librpma_has():
    header = (root.TREE / "usr/include/librpma.h").read_text()
    names = re.findall(r"\brpma_\w+", (CHECKOUT / "Documentation/rflush-api.md").read_text())
    assert names
    assert [name for name in names if not re.search(rf"\b{name}\(", header)] == []
