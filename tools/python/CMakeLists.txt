# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# A folder to put on PYTHONPATH, laid out as it is installed.
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)

# The libraries are linked in, so that the module needs nothing else of this project.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
set(CMAKE_UNITY_BUILD OFF) # for nanobind's own sources
nanobind_add_module(rflush-native NB_DOMAIN rflush NOSTRIP PROTECT_STACK ${sources})
set_target_properties(rflush-native PROPERTIES
  UNITY_BUILD ON OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${site}/rflush)
target_compile_definitions(rflush-native PRIVATE RFLUSH_VERSION="${PROJECT_VERSION}")
target_link_libraries(rflush-native PRIVATE rflush-etcd-internal)
target_link_options(rflush-native PRIVATE LINKER:--exclude-libs,ALL)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} rflush/*.py rflush/py.typed)
foreach(file IN LISTS files)
  configure_file(${file} ${site}/${file} COPYONLY)
endforeach()
# pytest finds its plugins through a distribution's metadata, which pip writes by itself.
if(NOT SKBUILD)
  set(metadata ${site}/rflush-${PROJECT_VERSION}.dist-info)
  file(CONFIGURE OUTPUT ${metadata}/METADATA
    CONTENT "Metadata-Version: 2.1\nName: rflush\nVersion: ${PROJECT_VERSION}\n")
  file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
    CONTENT "[pytest11]\nrflush = rflush.pytest_plugin\n")
endif()

nanobind_add_stub(rflush-python MODULE rflush._native OUTPUT ${site}/rflush/_native.pyi
  PYTHON_PATH ${site} PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stubs.pattern DEPENDS rflush-native)

set(RFLUSH_PYTHON_DIR ${Python_SITEARCH} CACHE STRING "Where to install the Python package")
install(DIRECTORY ${site}/ DESTINATION ${RFLUSH_PYTHON_DIR} COMPONENT python
  PATTERN __pycache__ EXCLUDE)
