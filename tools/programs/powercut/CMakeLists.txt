# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rflush_program(rflush-powercut
  command.cpp cut.cpp explore.cpp main.cpp model.cpp owners.cpp updates.cpp watch.cpp)
install(FILES ../../../uapi/rdma/rxe_powercut.h ../../../uapi/rdma/rxe_refusal.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rflush)
