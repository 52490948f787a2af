# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(CLI11 REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

# A program, installed with the man page of its name from the current folder.
function(rflush_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE rflush-program)
  install(TARGETS ${name})
  install(FILES ${name}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endfunction()

foreach(folder common explorer server client doctor bench powercut lab service)
  add_subdirectory(${folder})
endforeach()
add_custom_target(programs DEPENDS rdma_flush_server rdma_flush_client rflush-doctor)
