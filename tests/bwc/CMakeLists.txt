add_library(bwc_fixture STATIC fixture.c)
target_link_libraries(bwc_fixture PUBLIC weft_bwc weft_npy)
target_include_directories(bwc_fixture PRIVATE ${PROJECT_SOURCE_DIR}/tests)
weft_bwc_kernels(bwc_fixture lanes -DBWC_TEAM=32)

weft_test(bwc_parts LIBRARIES bwc_fixture)

# Each of these programs takes a target. "lanes" is the CPU, playing a GPU's 32 lanes and its separate memory.
foreach(name bwc_codec bwc_streams)
  weft_test(${name} LIBRARIES bwc_fixture)
  foreach(target lanes cuda)
    weft_test_command(${name}_${target} $<TARGET_FILE:test_${name}> ${target})
  endforeach()
  set_tests_properties(${name}_cuda PROPERTIES LABELS gpu)
endforeach()
