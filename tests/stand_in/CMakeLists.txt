# The target stand_ins builds them all. They have no sanitizers, so that Python can load them.
set_directory_properties(PROPERTIES LINK_OPTIONS "")
add_compile_options(-fno-sanitize=all -fvisibility=default -Wno-missing-prototypes -Wno-unused-parameter)
add_custom_target(stand_ins)

function(weft_stand_in name file)
  add_library(stand_in_${name} MODULE common.c ${ARGN})
  get_filename_component(folder ${CMAKE_CURRENT_BINARY_DIR}/${file} DIRECTORY)
  get_filename_component(file ${file} NAME)
  set_target_properties(stand_in_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} OUTPUT_NAME ${file} PREFIX "" SUFFIX "")
  target_compile_definitions(stand_in_${name} PRIVATE STAND_IN_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_options(stand_in_${name} PRIVATE LINKER:-Bsymbolic)
  target_link_libraries(stand_in_${name} PRIVATE m pthread ${CMAKE_DL_LIBS})
  add_dependencies(stand_ins stand_in_${name})
endfunction()

set(gpu driver.c queue.c blocks.c ptx.c tma.c wgmma.c)
weft_stand_in(cuda drivers/libcuda.so.1 ${gpu} graph.c)
weft_stand_in(hip drivers/libamdhip64.so ${gpu})
weft_stand_in(nvrtc nvrtc/libnvrtc.so.13 rtc.c)
weft_stand_in(hiprtc drivers/libhiprtc.so rtc.c)
target_compile_definitions(stand_in_hip PRIVATE STAND_IN_FOR_HIP)
target_compile_definitions(stand_in_hiprtc PRIVATE STAND_IN_FOR_HIP)
find_library(WEFT_OPENCL_LOADER libOpenCL.so.1)
if(WEFT_OPENCL_LOADER)
  weft_stand_in(opencl drivers/libOpenCL.so.1 opencl.c opencl_forward.c)
  target_compile_definitions(stand_in_opencl PRIVATE REAL_OPENCL="${WEFT_OPENCL_LOADER}")
endif()

# Tests share the folder `cache`, whose keys would not show a change to the way in which kernels are compiled.
set(compiled_with device.cuh kernel.h compile.sh)
list(TRANSFORM compiled_with PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_target_properties(stand_in_nvrtc PROPERTIES LINK_DEPENDS "${compiled_with}")
add_custom_command(TARGET stand_in_nvrtc POST_BUILD COMMAND ${CMAKE_COMMAND} -E rm -rf cache)

# The runtime's own tests of CUDA and HIP, which are skipped without a GPU.
set(here ${CMAKE_CURRENT_BINARY_DIR})
set(environment LD_LIBRARY_PATH=${here}/drivers WEFT_NVRTC=${here}/nvrtc/libnvrtc.so.13 WEFT_CACHE=${here}/cache
                STAND_IN_CUDA=sm_86 STAND_IN_HIP=gfx1100 STAND_IN_LAZY=1 WEFT_REQUIRE_GPU=1)
foreach(name device fork)
  weft_test_command(${name}_on_stand_ins ${CMAKE_COMMAND} -E env ${environment} $<TARGET_FILE:test_${name}>)
endforeach()
