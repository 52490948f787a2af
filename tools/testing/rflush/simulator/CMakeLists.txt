# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
add_executable(rflush-simulator checker.cpp faults.cpp main.cpp simulation.cpp)
target_compile_options(rflush-simulator PRIVATE -O2)
target_link_libraries(rflush-simulator PRIVATE rflush-model)
foreach(first 1 501)
  add_test(NAME rflush.Simulator.HistoriesFrom${first} COMMAND rflush-simulator ${first} 500)
endforeach()
# Rare histories, each with what happens in it.
add_test(NAME rflush.Simulator.TheLastWriterTrimsWhileReplicasAreCompared
  COMMAND rflush-simulator 5616 1)
add_test(NAME rflush.Simulator.ARegionWasClaimedUnderANameThatIsRetired
  COMMAND rflush-simulator 2447783768 1)
add_test(NAME rflush.Simulator.TwoWritersRecordSetsThatNeverMeet
  COMMAND rflush-simulator 111958875 1)
