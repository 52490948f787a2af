# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The log on etcd, under kills, pauses, partitions and power cuts."""
