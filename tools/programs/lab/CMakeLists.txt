# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rflush_program(rxe-lab
  causes.cpp explore.cpp incident.cpp journal.cpp main.cpp names.cpp plan.cpp rule.cpp run.cpp
  session.cpp)
target_link_libraries(rxe-lab PRIVATE rflush-explorer)
install(FILES ../../../uapi/rdma/rxe_cause.h ../../../uapi/rdma/rxe_cause_table.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rflush)
install(FILES rxe_lab.py DESTINATION ${CMAKE_INSTALL_DATADIR}/rxe-lab)
