# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_library(rflush-model STATIC model.cpp)
target_link_libraries(rflush-model PUBLIC rflush-internal)

add_executable(rflush-host-tests cluster_test.cpp crash_test.cpp divergence_test.cpp
  intent_test.cpp log_test.cpp memory_test.cpp reader_test.cpp takeover_test.cpp
  verify_test.cpp)
target_compile_definitions(rflush-host-tests PRIVATE SAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/version-1.sample")
target_compile_options(rflush-host-tests PRIVATE -O0)
target_link_libraries(rflush-host-tests PRIVATE rflush-model GTest::gtest_main rapidcheck)
gtest_discover_tests(rflush-host-tests TEST_PREFIX rflush. DISCOVERY_MODE PRE_TEST
  PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=1000")

# Runs in a guest, for scenarios/log_explore.py.
add_executable(rflush-log-workload log_workload.cpp)
target_link_libraries(rflush-log-workload PRIVATE rflush-internal)

# Likewise, for scenarios/bench_log.py.
add_executable(rflush-log-bench log_bench.cpp)
target_link_libraries(rflush-log-bench PRIVATE rflush-etcd-internal)

add_library(rflush-test-etcd STATIC etcd_server.cpp)
target_include_directories(rflush-test-etcd INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rflush-test-etcd PUBLIC rflush-etcd-internal)

add_subdirectory(available)

find_package(CURL REQUIRED)
add_executable(rflush-etcd-tests etcd_test.cpp)
target_compile_definitions(rflush-etcd-tests PRIVATE
  CERTIFICATES="${CMAKE_CURRENT_SOURCE_DIR}/certificates.sh")
target_compile_options(rflush-etcd-tests PRIVATE -O0)
target_link_libraries(rflush-etcd-tests PRIVATE rflush-test-etcd CURL::libcurl GTest::gmock_main)
gtest_discover_tests(rflush-etcd-tests TEST_PREFIX rflush. DISCOVERY_MODE PRE_TEST)
