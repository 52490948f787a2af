# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""FLUSH on ordinary disks, with the module's disk_flush parameter."""
