# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(PkgConfig REQUIRED)
find_package(nlohmann_json REQUIRED GLOBAL)
pkg_check_modules(ETCD_PRIVATE REQUIRED IMPORTED_TARGET libcrypto libcurl>=7.87)

# For this project's own programs and tests.
add_library(rflush-etcd-internal STATIC coordinator.cpp facts.cpp gateway.cpp http.cpp)
set_target_properties(rflush-etcd-internal PROPERTIES
  POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(rflush-etcd-internal PUBLIC rflush-internal
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::ETCD_PRIVATE)

# The same objects, on top of the shared librflush.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(rflush-etcd SHARED $<TARGET_OBJECTS:rflush-etcd-internal>)
add_library(rflush::etcd ALIAS rflush-etcd)
set_target_properties(rflush-etcd PROPERTIES EXPORT_NAME etcd
  VERSION ${PROJECT_VERSION} SOVERSION 1 LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
target_link_options(rflush-etcd PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
target_link_libraries(rflush-etcd PUBLIC rflush PRIVATE fmt::fmt PkgConfig::ETCD_PRIVATE)

configure_file(rflush-etcd.pc.in rflush-etcd.pc @ONLY)
install(TARGETS rflush-etcd EXPORT rflush)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rflush-etcd.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
