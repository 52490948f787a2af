# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Lost packets, and things that vanish under traffic."""
