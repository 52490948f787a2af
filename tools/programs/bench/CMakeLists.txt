# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
rflush_program(rflush-bench main.cpp measure.cpp movers.cpp target.cpp)
target_compile_options(rflush-bench PRIVATE -O2)
