# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Which memory may be called persistent, and regions of any size."""
