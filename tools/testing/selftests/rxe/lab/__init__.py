# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rxe-lab, and the causes, faults and checks of the driver beneath it."""
