# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Kinds of persistent memory and disks, and what each keeps through a power cut."""
