# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rflush-powercut, and the driver's watch beneath it."""
