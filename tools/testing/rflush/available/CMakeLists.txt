# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
add_executable(rflush-available-tests admin_test.cpp appends_test.cpp failover_test.cpp
  follower_test.cpp in_sync_test.cpp operator_test.cpp rig.cpp samples_test.cpp)
target_compile_definitions(rflush-available-tests PRIVATE
  SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/../samples/")
target_compile_options(rflush-available-tests PRIVATE -O0)
target_link_libraries(rflush-available-tests PRIVATE rflush-model rflush-test-etcd GTest::gtest_main)
gtest_discover_tests(rflush-available-tests TEST_PREFIX rflush. DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 240)
