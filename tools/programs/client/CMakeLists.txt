# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rflush_program(rdma_flush_client cluster.cpp erase.cpp info.cpp lines.cpp log.cpp main.cpp
  output_file.cpp record_text.cpp region.cpp writer.cpp)
target_link_libraries(rdma_flush_client PRIVATE rflush-etcd-internal)
