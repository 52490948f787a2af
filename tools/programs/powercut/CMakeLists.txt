# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rflush_program(rflush-powercut
  cut.cpp explore.cpp main.cpp model.cpp owners.cpp updates.cpp watch.cpp)
target_link_libraries(rflush-powercut PRIVATE rflush-explorer)
install(FILES ../../../uapi/rdma/rxe_powercut.h ../../../uapi/rdma/rxe_refusal.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rflush)
