set(pytest ${CMAKE_COMMAND} -E env WEFT_BUILD=${PROJECT_BINARY_DIR} python3 -m pytest -q -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/test_released.py)
weft_test_command(released ${pytest} -k "not hdf5")
if(NOT WEFT_SANITIZE) # HDF5 cannot load a plugin that is built with the sanitizers.
  weft_test_command(released_hdf5 ${pytest} -k hdf5)
  set_tests_properties(released_hdf5 PROPERTIES LABELS unsanitized)
endif()
