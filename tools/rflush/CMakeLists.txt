# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(PkgConfig REQUIRED)
pkg_check_modules(RFLUSH_VERBS REQUIRED IMPORTED_TARGET GLOBAL libibverbs librdmacm)

add_library(rflush error.cpp verbs.cpp)
target_compile_features(rflush PUBLIC cxx_std_20)
target_include_directories(rflush PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/../../include)
target_link_libraries(rflush PUBLIC PkgConfig::RFLUSH_VERBS)
