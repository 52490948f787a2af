# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME python/interface
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_interface.py)
set_tests_properties(python/interface PROPERTIES
  ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python/site)
