# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The harness itself: its guests and its lint."""
