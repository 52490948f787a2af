# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A pytest plugin that applies the markers of setup.cfg."""

import pytest

from . import kernels
from .host import setting


def _is_wanted(item: pytest.Item) -> bool:
    if setting("TEST"):
        return True
    if item.get_closest_marker("install"):
        return False
    if item.get_closest_marker("slow") and not setting("RXE_SLOW"):
        return False
    own = item.get_closest_marker("kernel")
    return not own or kernels.chosen() in own.args


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    config.hook.pytest_deselected(items=[item for item in items if not _is_wanted(item)])
    items[:] = filter(_is_wanted, items)
