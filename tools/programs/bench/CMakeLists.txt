# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
add_executable(rflush-bench main.cpp measure.cpp movers.cpp target.cpp)
target_compile_options(rflush-bench PRIVATE -O2)
target_link_libraries(rflush-bench PRIVATE rflush-program)
install(TARGETS rflush-bench)
