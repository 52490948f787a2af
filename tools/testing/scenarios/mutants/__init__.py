# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Drivers and plugins with deliberate faults, which the tests must catch."""
