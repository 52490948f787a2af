# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rxe_selftest(rflush address_test.cpp block_test.cpp connection_test.cpp event_loop_test.cpp failure_test.cpp
  holding_test.cpp order_test.cpp replication_test.cpp server_test.cpp served.cpp stall_test.cpp test_disk.cpp
  unreported_test.cpp)

# Some tests speak the protocol themselves. They take just these parts of the library's sources, so
# that everything else is tested as the shared library exports it.
set(library ${PROJECT_SOURCE_DIR}/rflush)
add_library(rxe_test_dialer STATIC ${library}/client/dial.cpp ${library}/client/refusal.cpp
  ${library}/common/device.cpp ${library}/common/gid.cpp ${library}/common/proof.cpp
  ${library}/common/queue_pair.cpp ${library}/common/rdma_core.cpp ${library}/common/system.cpp)
target_include_directories(rxe_test_dialer PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${library}/../../uapi)
target_link_libraries(rxe_test_dialer PUBLIC rflush fmt::fmt sodium)
target_link_libraries(rxe_test_rflush PRIVATE rxe_test_dialer)
