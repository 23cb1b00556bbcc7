add_library(bwc_fixture STATIC fixture.c)
target_link_libraries(bwc_fixture PUBLIC weft_bwc weft_npy cmocka)
target_include_directories(bwc_fixture PRIVATE ${PROJECT_SOURCE_DIR}/tests)
weft_bwc_kernels(bwc_fixture lanes -DBWC_TEAM=32 -O1)

weft_test(bwc_parts LIBRARIES bwc_fixture)

# Each of these programs takes a target. "lanes" is the CPU, playing a GPU's 32 lanes and its separate memory.
foreach(name bwc_codec bwc_modes bwc_specials bwc_streams)
  weft_test(${name} LIBRARIES bwc_fixture)
  foreach(target lanes cuda)
    weft_test_command(${name}_${target} $<TARGET_FILE:test_${name}> ${target})
  endforeach()
  set_tests_properties(${name}_cuda PROPERTIES LABELS gpu)
endforeach()

# The kernels as CUDA code, on the stand-in for NVIDIA's driver.
if(NOT WEFT_SANITIZE)
  set(stand_in ${PROJECT_BINARY_DIR}/tests/stand_in)
  weft_test_command(
    bwc_modes_stand_in ${CMAKE_COMMAND} -E env STAND_IN_CUDA=sm_90 WEFT_REQUIRE_GPU=1 LD_LIBRARY_PATH=${stand_in}/drivers
    WEFT_NVRTC=${stand_in}/nvrtc/libnvrtc.so.13 WEFT_CACHE=${stand_in}/cache $<TARGET_FILE:test_bwc_modes> cuda *device_memory)
  set_tests_properties(bwc_modes_stand_in PROPERTIES LABELS unsanitized)
endif()

weft_test(bwc_compatible LIBRARIES bwc_compatible m)
weft_test(bwc_fuzz SOURCES test_bwc_fuzz.c fuzz.c LIBRARIES bwc_fixture bwc_files)

# With -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link -DWEFT_SANITIZE=ON, for libFuzzer.
add_executable(fuzz_bwc EXCLUDE_FROM_ALL fuzz.c)
target_link_libraries(fuzz_bwc PRIVATE bwc_files)
target_link_options(fuzz_bwc PRIVATE -fsanitize=fuzzer)

find_package(PkgConfig)
pkg_check_modules(PARALLEL_HDF5 QUIET IMPORTED_TARGET hdf5-openmpi)
if(PARALLEL_HDF5_FOUND)
  add_executable(bwc_parallel_hdf5 parallel_hdf5.c)
  target_link_libraries(bwc_parallel_hdf5 PRIVATE PkgConfig::PARALLEL_HDF5 m)
endif()

set(pytest ${CMAKE_COMMAND} -E env WEFT_BUILD=${PROJECT_BINARY_DIR} python3 -m pytest -q -p no:cacheprovider)
weft_test_command(bwc_command ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py)
if(NOT WEFT_SANITIZE) # Python and HDF5 cannot load a library that is built with the sanitizers.
  foreach(name python hdf5 netcdf zarr)
    weft_test_command(bwc_${name} ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  endforeach()
  set_tests_properties(bwc_python PROPERTIES LABELS "gpu;unsanitized")
  set_tests_properties(bwc_hdf5 bwc_netcdf bwc_zarr PROPERTIES LABELS unsanitized)
endif()
