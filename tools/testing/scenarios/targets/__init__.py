# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The programs behind `make demo` and `make soak`."""
