# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Programs on plain verbs, with bugs for rxe-lab to find. They do not use rflush.
foreach(name uploader mistakes)
  add_executable(example_${name} ${name}.cpp)
  target_compile_features(example_${name} PRIVATE cxx_std_20)
  target_link_libraries(example_${name} PRIVATE ibverbs)
endforeach()
