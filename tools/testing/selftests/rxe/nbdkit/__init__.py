# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The nbdkit plugin, with other people's NBD clients."""
