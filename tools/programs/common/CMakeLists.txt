# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# With CLI11_COMPILE, CLI11's functions are compiled once, in program.cpp.
add_library(rflush-program STATIC number.cpp program.cpp shell.cpp signals.cpp)
target_compile_definitions(rflush-program PUBLIC CLI11_COMPILE
  PRIVATE RFLUSH_VERSION="${PROJECT_VERSION}")
target_compile_options(rflush-program PRIVATE -O0)
target_link_libraries(rflush-program PUBLIC rflush-internal CLI11::CLI11
  PRIVATE nlohmann_json::nlohmann_json)
