# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# These run in a guest, for bench_log.py and bench_etcd.py.
add_executable(rflush-log-bench log_bench.cpp)
target_link_libraries(rflush-log-bench PRIVATE rflush-etcd-internal)

find_package(CURL REQUIRED)
add_executable(rflush-etcd-puts etcd_puts.cpp)
target_link_libraries(rflush-etcd-puts PRIVATE CURL::libcurl fmt::fmt)
