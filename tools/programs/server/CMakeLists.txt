# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rflush_program(rdma_flush_server main.cpp server_state.cpp settings_file.cpp)
target_link_libraries(rdma_flush_server PRIVATE PkgConfig::SYSTEMD)
