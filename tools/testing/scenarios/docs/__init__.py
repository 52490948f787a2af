# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The commands of the documentation, run as they are printed."""
