# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The product as it is installed, on other systems, and with older programs."""
