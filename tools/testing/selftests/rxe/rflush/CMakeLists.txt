# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rxe_selftest(rflush connection_test.cpp event_loop_test.cpp failure_test.cpp order_test.cpp
  replication_test.cpp server_test.cpp served.cpp test_disk.cpp)
