# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED GLOBAL)
pkg_check_modules(RFLUSH_PRIVATE REQUIRED IMPORTED_TARGET libdaxctl libisal libndctl libpmem2
  libsodium)
set(headers ${CMAKE_CURRENT_SOURCE_DIR}/../../include)

file(GLOB sources CONFIGURE_DEPENDS
  client/*.cpp cluster/*.cpp common/*.cpp log/*.cpp log/core/*.cpp
  memory/*.cpp server/*.cpp)

# For this project's own programs and tests, which also use the headers in this folder.
add_library(rflush-internal STATIC ${sources})
set_target_properties(rflush-internal PROPERTIES
  POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
# Each folder is compiled as one unit, so that the calls of an append within it are inlined.
set_target_properties(rflush-internal PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder client cluster common log memory server)
  file(GLOB_RECURSE members CONFIGURE_DEPENDS ${folder}/*.cpp)
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${folder})
endforeach()
target_compile_options(rflush-internal PRIVATE -O3 -fno-semantic-interposition)
target_include_directories(rflush-internal PUBLIC ${headers} ${CMAKE_CURRENT_SOURCE_DIR}/..
  ${CMAKE_CURRENT_SOURCE_DIR}/../../uapi)
target_link_libraries(rflush-internal PUBLIC ibverbs rdmacm fmt::fmt PkgConfig::RFLUSH_PRIVATE)

# The library judges a stack of disks with the driver's own code.
set(driver ${CMAKE_CURRENT_SOURCE_DIR}/../../drivers/infiniband/sw/rxe)
target_sources(rflush-internal PRIVATE ${driver}/mem/stack.c)
target_include_directories(rflush-internal PRIVATE ${driver})

# See common/rdma_core.hpp. The answer is not kept, since the headers may be upgraded.
include(CheckSymbolExists)
unset(VERBS_HAVE_FLUSH CACHE)
set(CMAKE_REQUIRED_LIBRARIES ibverbs)
check_symbol_exists(ibv_wr_flush infiniband/verbs.h VERBS_HAVE_FLUSH)
if(NOT VERBS_HAVE_FLUSH)
  target_compile_definitions(rflush-internal PUBLIC RFLUSH_VERBS_LACK_FLUSH)
endif()

# The same objects, of which it exports only what exports.map lists.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(rflush SHARED $<TARGET_OBJECTS:rflush-internal>)
add_library(rflush::rflush ALIAS rflush)
set_target_properties(rflush PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
target_compile_features(rflush PUBLIC cxx_std_20)
target_include_directories(rflush PUBLIC
  $<BUILD_INTERFACE:${headers}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(rflush PRIVATE LINKER:--version-script=${exports})
target_link_libraries(rflush PUBLIC ibverbs rdmacm PRIVATE fmt::fmt PkgConfig::RFLUSH_PRIVATE)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/rflush)
write_basic_package_version_file(rflush-config-version.cmake COMPATIBILITY SameMinorVersion)
file(RELATIVE_PATH includedir_from_libdir
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(rflush.pc.in rflush.pc @ONLY)

install(TARGETS rflush EXPORT rflush)
install(EXPORT rflush NAMESPACE rflush:: FILE rflush-config.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rflush-config-version.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rflush.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(DIRECTORY ${headers}/rflush TYPE INCLUDE)
