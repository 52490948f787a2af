# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Other kernels, the patches for 6.1, and Linux's own rxe selftests."""
