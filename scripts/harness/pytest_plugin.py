# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The `rxe_machines` fixture. Users load it as rxe_vm.pytest_plugin.

It has no assertions, so a test may import it before pytest does: PYTEST_DONT_REWRITE.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from . import nodes
from .host import Failure
from .nodes import Node
from .options import Options

__all__ = ["Failure", "Machines", "Node"]


class Machines:
    """Boots machines, which run until the test ends."""

    def __init__(self, stack: contextlib.ExitStack, scratch: Path) -> None:
        self._stack, self._scratch = stack, scratch

    def __call__(self, count: int = 1, **given: Any) -> Sequence[Node]:
        """The keywords are rxe-vm's options: nvdimm="64M", kernel="7.3" and so on."""
        options = Options(**given)
        options = dataclasses.replace(options, share=[*options.shared, self._scratch])
        try:
            return self._stack.enter_context(nodes.running(count, options))
        except Failure as failure:  # The message says all; our own frames would bury it.
            raise failure.with_traceback(None) from None


@pytest.fixture
def rxe_machines(tmp_path: Path) -> Iterator[Machines]:
    """server, client = rxe_machines(2). Both share the working directory and tmp_path."""
    with contextlib.ExitStack() as stack:
        yield Machines(stack, tmp_path)
