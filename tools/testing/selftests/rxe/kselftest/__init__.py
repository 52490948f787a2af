# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The selftests' runner, and what tests written in Python share."""
