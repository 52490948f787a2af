# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(GTest REQUIRED)

file(GLOB fixture_sources CONFIGURE_DEPENDS fixtures/*.cpp)
add_library(rxe_fixtures STATIC ${fixture_sources})
target_include_directories(rxe_fixtures PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rxe_fixtures PUBLIC rflush GTest::gtest)
target_precompile_headers(rxe_fixtures PRIVATE <gtest/gtest.h> <rflush/verbs.hpp>)
# Optimising the tests takes longer than running them.
target_compile_options(rxe_fixtures PUBLIC -O0)
set_source_files_properties(fixtures/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_custom_target(rxe_selftests)

# A program on the fixtures. Unless it has a main of its own, it is a GoogleTest program.
function(rxe_fixture_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE rxe_fixtures)
  target_precompile_headers(${name} REUSE_FROM rxe_fixtures)
endfunction()

# The tests of one directory, where run.py looks for them.
function(rxe_selftest group)
  rxe_fixture_program(rxe_test_${group} ${ARGN})
  add_dependencies(rxe_selftests rxe_test_${group})
  install(TARGETS rxe_test_${group} DESTINATION ${group} COMPONENT selftests EXCLUDE_FROM_ALL)
endfunction()

file(GLOB group_lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS group_lists)
  cmake_path(GET list PARENT_PATH group)
  add_subdirectory(${group})
endforeach()

install(DIRECTORY ./ DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT selftests EXCLUDE_FROM_ALL
        FILES_MATCHING PATTERN *.py PATTERN *.state PATTERN required.txt PATTERN settings
        PATTERN config PATTERN __pycache__ EXCLUDE PATTERN fixtures EXCLUDE)
