# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# These run in a guest, for bench_log.py.
add_executable(rflush-log-bench log_bench.cpp)
target_link_libraries(rflush-log-bench PRIVATE rflush-etcd-internal)
