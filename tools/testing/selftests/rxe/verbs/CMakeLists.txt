# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
rxe_selftest(verbs ${sources})
set_target_properties(rxe_test_verbs PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
