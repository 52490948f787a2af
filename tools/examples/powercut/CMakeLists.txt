# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# A record store on plain verbs, for rflush-powercut to find bugs in. It does not use rflush.
foreach(name server client check erase)
  add_executable(example_store_${name} ${name}.cpp)
  target_compile_features(example_store_${name} PRIVATE cxx_std_20)
endforeach()
foreach(name server client)
  target_link_libraries(example_store_${name} PRIVATE rdmacm ibverbs)
endforeach()
