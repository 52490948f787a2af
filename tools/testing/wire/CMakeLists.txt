# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The driver's wire/ and abi/ layers, built for the host.
option(RXE_FUZZ "Build the libFuzzer programs, with sanitizers" OFF)
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

set(top ${PROJECT_SOURCE_DIR}/..)
set(driver ${top}/drivers/infiniband/sw/rxe)
foreach(header linux/bits.h linux/bitfield.h linux/compiler.h compat/crc32.h)
  file(CONFIGURE OUTPUT include/${header} CONTENT "#include <kernel.h>\n")
endforeach()

add_library(rxe-wire STATIC
  ${driver}/wire/icrc.c ${driver}/wire/opcode.c ${driver}/wire/packet.c ${driver}/abi/wqe.c)
target_include_directories(rxe-wire PUBLIC
  . ${CMAKE_CURRENT_BINARY_DIR}/include ${driver} ${top}/uapi)
target_compile_options(rxe-wire PRIVATE -fno-strict-aliasing -Wno-missing-field-initializers)
target_link_libraries(rxe-wire PUBLIC isal)
set_target_properties(rxe-wire PROPERTIES UNITY_BUILD OFF)

add_executable(rxe-wire-tests packet_test.cpp wqe_test.cpp)
target_compile_options(rxe-wire-tests PRIVATE -O0)
target_link_libraries(rxe-wire-tests PRIVATE rxe-wire GTest::gtest_main rapidcheck)
gtest_discover_tests(rxe-wire-tests TEST_PREFIX wire. DISCOVERY_MODE PRE_TEST
  PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=1000")

if(RXE_FUZZ)
  target_compile_options(rxe-wire PUBLIC
    -g -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  target_link_options(rxe-wire PUBLIC -fsanitize=fuzzer,address,undefined)
endif()
# Without RXE_FUZZ they are only compiled, so that they are linted and cannot rot.
foreach(name packet wqe)
  if(RXE_FUZZ)
    add_executable(rxe-fuzz-${name} fuzz_${name}.cpp)
  else()
    add_library(rxe-fuzz-${name} OBJECT fuzz_${name}.cpp)
  endif()
  target_link_libraries(rxe-fuzz-${name} PRIVATE rxe-wire)
endforeach()
