# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Programs and kernel consumers that use the driver, unchanged."""
