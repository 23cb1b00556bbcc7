weft_test(device LIBRARIES weft_runtime GPU)
weft_test(cuda LIBRARIES weft_runtime GPU)
weft_test(cache LIBRARIES weft_runtime)
weft_embed(test_cuda hopper_source hopper.cu)
weft_test(cgroup LIBRARIES weft_runtime)
weft_test(affinity LIBRARIES weft_runtime)
weft_test(fork LIBRARIES weft_runtime GPU)

set(pytest ${CMAKE_COMMAND} -E env WEFT_BUILD=${PROJECT_BINARY_DIR} python3 -m pytest -q -p no:cacheprovider)
foreach(name machines nvrtc)
  weft_test_command(${name} ${pytest} ${PROJECT_SOURCE_DIR}/tests/users/test_${name}.py)
endforeach()

# Python cannot load a library that is built with the sanitizers.
if(NOT WEFT_SANITIZE)
  weft_test_command(processes ${pytest} ${PROJECT_SOURCE_DIR}/tests/users/test_processes.py)
  set_tests_properties(processes PROPERTIES LABELS unsanitized)
endif()
