# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Tests that run on the host and drive guests. Each folder holds one kind."""
