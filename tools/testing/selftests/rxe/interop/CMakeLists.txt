# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rxe_fixture_program(rxe_interop interop.cpp)
