# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The replicated log under power cuts."""
