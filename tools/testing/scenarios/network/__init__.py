# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Traffic between guests, with other drivers, and through emulated NICs."""
