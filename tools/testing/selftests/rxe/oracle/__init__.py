# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The durability oracle: was every byte written back before the answer?"""
