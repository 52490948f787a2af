# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
cmake_minimum_required(VERSION 3.25)
project(rxe-flush VERSION 0.1.0 LANGUAGES C CXX)

include(GNUInstallDirs)
option(BUILD_TESTING "Build the tests" ON)
enable_testing()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Most of the time of a compile, and of clang-tidy, goes into the standard headers.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 14)
add_compile_options(-Wall -Wextra)

set(parts rflush etcd programs examples bench powercut)
if(BUILD_TESTING)
  list(APPEND parts testing/wire testing/rflush testing/selftests/rxe)
endif()
foreach(part IN LISTS parts)
  add_subdirectory(${part})
endforeach()
