# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A scripted RoCEv2 peer, and the conformance tests that it drives."""
