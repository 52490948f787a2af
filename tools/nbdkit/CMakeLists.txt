# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(PkgConfig REQUIRED)
pkg_check_modules(NBDKIT IMPORTED_TARGET nbdkit>=1.32)
if(NOT NBDKIT_FOUND)
  message(STATUS "Leaving out the nbdkit plugin, which needs nbdkit-plugin-dev")
  return()
endif()

add_library(nbdkit-rflush-plugin MODULE
  admission.cpp disk.cpp fingerprint.cpp options.cpp peer.cpp pipeline.cpp plugin.cpp)
set_target_properties(nbdkit-rflush-plugin PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(nbdkit-rflush-plugin PRIVATE RFLUSH_VERSION="${PROJECT_VERSION}")
target_compile_options(nbdkit-rflush-plugin PRIVATE -O2)
target_link_libraries(nbdkit-rflush-plugin PRIVATE rflush fmt::fmt PkgConfig::NBDKIT)
if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  set_target_properties(nbdkit-rflush-plugin PROPERTIES INSTALL_RPATH ${CMAKE_INSTALL_FULL_LIBDIR})
endif()
add_dependencies(programs nbdkit-rflush-plugin)

install(TARGETS nbdkit-rflush-plugin DESTINATION ${CMAKE_INSTALL_LIBDIR}/nbdkit/plugins)
set(plugin ${CMAKE_INSTALL_FULL_LIBDIR}/nbdkit/plugins/nbdkit-rflush-plugin.so)
configure_file(rflush-nbd@.service.in rflush-nbd@.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rflush-nbd@.service DESTINATION lib/systemd/system)
install(FILES nbdkit-rflush-plugin.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
