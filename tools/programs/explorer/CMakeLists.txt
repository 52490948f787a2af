# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# What rflush-powercut and rxe-lab share: the driver's control file, and running commands.
add_library(rflush-explorer STATIC command.cpp control.cpp explorer.cpp spawn.cpp)
target_link_libraries(rflush-explorer PUBLIC rflush-program)
