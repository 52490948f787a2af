# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the peer, oracle, memory and fault tests share."""
