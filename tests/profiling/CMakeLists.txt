# NVIDIA's own headers are the reference for NVTX and for occupancy. Without them, those cases are skipped.
find_path(WEFT_CUDA_HEADERS cuda_occupancy.h PATHS /usr/local/cuda/include)
weft_test(launch_facts LIBRARIES weft_static)
if(WEFT_CUDA_HEADERS)
  target_include_directories(test_launch_facts SYSTEM PRIVATE ${WEFT_CUDA_HEADERS})
endif()

add_library(mock_profiler MODULE mock_profiler.c)
set_target_properties(mock_profiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(WEFT_CUDA_HEADERS)
  target_include_directories(mock_profiler SYSTEM PRIVATE ${WEFT_CUDA_HEADERS})
endif()
add_dependencies(test_launch_facts mock_profiler)

weft_test_command(profiling ${CMAKE_COMMAND} -E env WEFT_BUILD=${PROJECT_BINARY_DIR} python3 -m pytest -q -p
                  no:cacheprovider ${PROJECT_SOURCE_DIR}/tests/users/test_profiling.py)
set_tests_properties(profiling PROPERTIES LABELS gpu)
