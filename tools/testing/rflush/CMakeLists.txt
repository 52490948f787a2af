# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_library(rflush-model STATIC model.cpp)
target_link_libraries(rflush-model PUBLIC rflush-internal)

add_executable(rflush-host-tests access_test.cpp cluster_test.cpp crash_test.cpp divergence_test.cpp
  intent_test.cpp log_test.cpp memory_test.cpp reader_test.cpp takeover_test.cpp
  verify_test.cpp)
target_compile_definitions(rflush-host-tests PRIVATE SAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/version-1.sample")
target_compile_options(rflush-host-tests PRIVATE -O0)
target_link_libraries(rflush-host-tests PRIVATE rflush-model GTest::gtest_main rapidcheck)
gtest_discover_tests(rflush-host-tests TEST_PREFIX rflush. DISCOVERY_MODE PRE_TEST
  PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=1000")

# Without RXE_FUZZ it is only compiled, so that it is linted and cannot rot.
if(RXE_FUZZ)
  # These sources are compiled again, with the fuzzer's instrumentation.
  set(library ${PROJECT_SOURCE_DIR}/rflush)
  add_executable(rflush-fuzz-handshake fuzz_handshake.cpp ${library}/client/refusal.cpp
    ${library}/common/error.cpp ${library}/common/gid.cpp ${library}/common/key.cpp
    ${library}/common/proof.cpp ${library}/common/system.cpp
    ${library}/server/access_control.cpp ${library}/server/allow_list.cpp)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(rflush-fuzz-handshake PRIVATE -g ${sanitizers})
  target_link_options(rflush-fuzz-handshake PRIVATE ${sanitizers})
else()
  add_library(rflush-fuzz-handshake OBJECT fuzz_handshake.cpp)
endif()
target_include_directories(rflush-fuzz-handshake PRIVATE
  $<TARGET_PROPERTY:rflush-internal,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(rflush-fuzz-handshake PRIVATE fmt::fmt ibverbs rdmacm sodium)

# Runs in a guest, for scenarios/log/log_explore.py.
add_executable(rflush-log-workload log_workload.cpp)
target_link_libraries(rflush-log-workload PRIVATE rflush-internal)

add_library(rflush-test-etcd STATIC etcd_server.cpp)
target_include_directories(rflush-test-etcd INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rflush-test-etcd PUBLIC rflush-etcd-internal)

add_subdirectory(available)
add_subdirectory(simulator)

find_package(CURL REQUIRED)
add_executable(rflush-etcd-tests etcd_test.cpp)
target_compile_definitions(rflush-etcd-tests PRIVATE
  CERTIFICATES="${CMAKE_CURRENT_SOURCE_DIR}/certificates.sh")
target_compile_options(rflush-etcd-tests PRIVATE -O0)
target_link_libraries(rflush-etcd-tests PRIVATE rflush-test-etcd CURL::libcurl GTest::gmock_main)
gtest_discover_tests(rflush-etcd-tests TEST_PREFIX rflush. DISCOVERY_MODE PRE_TEST)
