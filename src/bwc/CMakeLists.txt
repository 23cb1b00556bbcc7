weft_module(bwc weft_api m)

# A GPU compiles the kernels from their text, in this order.
foreach(name portable jobs bytes values patches gaps wavelet mq block_coder hull blocks strand_coder strands entries)
  weft_embed(weft_bwc weft_bwc_${name}_text kernels/${name}.h)
endforeach()

# The CPU's are compiled here: weft_bwc_NAME_REAL for each bwc_real, and on x86-64 again for AVX2.
function(weft_bwc_kernels target name)
  foreach(real double single)
    add_library(bwc_${name}_${real} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/host.c)
    target_compile_definitions(bwc_${name}_${real} PRIVATE BWC_TABLE=weft_bwc_${name}_${real}
                                                           $<$<STREQUAL:${real},single>:BWC_SINGLE>)
    target_compile_options(bwc_${name}_${real} PRIVATE -fno-strict-aliasing -fno-trapping-math ${ARGN}
                                                       $<$<NOT:$<BOOL:${WEFT_SANITIZE}>>:-O3>)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:bwc_${name}_${real}>)
    set_property(GLOBAL APPEND PROPERTY ${target}_objects $<TARGET_OBJECTS:bwc_${name}_${real}>)
  endforeach()
endfunction()
weft_bwc_kernels(weft_bwc plain)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT WEFT_SANITIZE)
  weft_bwc_kernels(weft_bwc avx2 -mavx2 -mbmi -mbmi2 -mlzcnt -mpopcnt)
  target_compile_definitions(weft_bwc PRIVATE BWC_HAS_AVX2)
endif()
