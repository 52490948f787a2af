# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rflush_program(rflush-doctor examine.cpp fixes.cpp main.cpp netdev.cpp)
