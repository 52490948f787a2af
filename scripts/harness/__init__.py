# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Builds the project in a Debian root and tests it in QEMU guests."""
