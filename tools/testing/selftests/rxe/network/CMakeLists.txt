# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rxe_selftest(network lab.cpp cgroup_test.cpp change_test.cpp link_test.cpp offload_test.cpp
             policy_test.cpp queue_test.cpp)
