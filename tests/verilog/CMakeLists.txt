weft_test(design LIBRARIES weft_static)

set(pytest ${CMAKE_COMMAND} -E env WEFT_BUILD=${PROJECT_BINARY_DIR} python3 -m pytest -q -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/test_verilog.py)
set(quick "each_construct or random_programs or ctrl_c or without_a_simulator")
weft_test_command(verilog ${pytest} -k "${quick}")
if(NOT WEFT_SANITIZE) # The time of the others goes to outside tools.
  weft_test_command(verilog_tools ${pytest} -k "not (${quick})")
  set_tests_properties(verilog_tools PROPERTIES LABELS unsanitized)
endif()
