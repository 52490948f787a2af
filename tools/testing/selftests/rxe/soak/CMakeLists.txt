# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rxe_selftest(soak soak_test.cpp)
