# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
rxe_selftest(verbs ${sources})
