# Tests that use Weft from outside, in Python.
set(pytest ${CMAKE_COMMAND} -E env WEFT_BUILD=${PROJECT_BINARY_DIR} python3 -m pytest -q -p no:cacheprovider)
foreach(name arithmetic sums code_size goldens schedules decisions vectors functions mechanisms products streams
             checks tuner interrupts mdh ladder launchers exports f8 ranks ragged rows)
  weft_test_command(users_${name} ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endforeach()
foreach(name calls loops time_tiles complex spared_work textbook)
  weft_test_command(users_${name} ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endforeach()
foreach(target ref cpu opencl cuda)
  weft_test_command(shared_${target} ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_shared.py -k on_${target})
endforeach()
set_tests_properties(shared_cuda users_arithmetic users_sums users_mechanisms users_products users_streams
                     users_checks users_decisions users_mdh users_ladder users_launchers users_f8 users_ranks users_ragged users_rows
                     PROPERTIES LABELS gpu)
foreach(name tensor_cores hopper older_gpus)
  weft_test_command(users_${name} ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endforeach()
weft_test_command(triton_cuda ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_exports.py -k "triton and cuda")
set_tests_properties(triton_cuda users_loops users_time_tiles users_complex users_hopper users_textbook
                     PROPERTIES LABELS gpu)

# Python and NVIDIA's checker cannot load a library that is built with the sanitizers.
if(NOT WEFT_SANITIZE)
  weft_test_command(binding ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_binding.py)
  weft_test_command(compute_sanitizer ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_compute_sanitizer.py)
  foreach(name frameworks autograd calls_from_python einsum jit enqueued sharing mpi wheel language_model)
    weft_test_command(${name} ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  endforeach()
  set_tests_properties(binding compute_sanitizer frameworks autograd calls_from_python einsum jit enqueued PROPERTIES LABELS "gpu;unsanitized")
  set_tests_properties(sharing mpi wheel language_model PROPERTIES LABELS unsanitized)
endif()
