# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(CLI11 REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

# With CLI11_COMPILE, CLI11's functions are compiled once, in program.cpp.
add_library(rflush-program STATIC number.cpp program.cpp shell.cpp signals.cpp)
target_compile_definitions(rflush-program PUBLIC CLI11_COMPILE
  PRIVATE RFLUSH_VERSION="${PROJECT_VERSION}")
target_compile_options(rflush-program PRIVATE -O0)
target_link_libraries(rflush-program PUBLIC rflush-internal CLI11::CLI11
  PRIVATE nlohmann_json::nlohmann_json)

add_executable(rdma_flush_server server.cpp server_state.cpp settings_file.cpp)
target_link_libraries(rdma_flush_server PRIVATE PkgConfig::SYSTEMD)
add_executable(rdma_flush_client client.cpp client_cluster.cpp client_erase.cpp client_info.cpp
  client_log.cpp client_region.cpp client_writer.cpp lines.cpp output_file.cpp record_text.cpp)
target_link_libraries(rdma_flush_client PRIVATE rflush-etcd-internal)
add_executable(rflush-doctor doctor.cpp examine.cpp fixes.cpp)
foreach(program rdma_flush_server rdma_flush_client rflush-doctor)
  target_link_libraries(${program} PRIVATE rflush-program)
  install(TARGETS ${program})
endforeach()
add_custom_target(programs DEPENDS rdma_flush_server rdma_flush_client rflush-doctor)
install(DIRECTORY man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
add_subdirectory(service)
