# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# This folder also builds alone, against an installed rflush.
cmake_minimum_required(VERSION 3.25)
project(rflush-examples CXX)

if(NOT TARGET rflush::rflush)
  find_package(rflush REQUIRED)
endif()

foreach(name durable_write commit echo_server replicated_log)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE rflush::rflush)
endforeach()
add_executable(example_kv_store kv_store.cpp)
target_link_libraries(example_kv_store PRIVATE rflush::etcd)

add_subdirectory(lab)

# These post FLUSH themselves, which takes rdma-core 45.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES ibverbs)
check_cxx_symbol_exists(ibv_wr_flush infiniband/verbs.h VERBS_HAVE_FLUSH)
if(VERBS_HAVE_FLUSH)
  add_subdirectory(powercut)
endif()
