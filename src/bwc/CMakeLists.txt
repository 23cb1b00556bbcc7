weft_module(bwc weft_api zstd m)
set(vectorised $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${WEFT_SANITIZE}>>>:-O3>)
set_source_files_properties(planes.c delta_read.c delta_write.c PROPERTIES COMPILE_OPTIONS "${vectorised}")

# A GPU compiles the kernels from their text, in this order.
foreach(name portable jobs block_jobs packet_jobs fast_jobs bytes arrays values lattice patches gaps wavelet volume mq
             block_coder hull blocks cuts headers strand_coder strands corrections entries)
  weft_embed(weft_bwc weft_bwc_${name}_text kernels/${name}.h)
  string(APPEND declared "extern const char weft_bwc_${name}_text[];\n")
  string(APPEND listed "weft_bwc_${name}_text, ")
endforeach()
file(CONFIGURE OUTPUT texts.c CONTENT "${declared}const char *const weft_bwc_kernel_texts[] = {${listed}0};\n")
target_sources(weft_bwc PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/texts.c)

# The CPU's are compiled here: weft_bwc_NAME_REAL for each bwc_real, and on x86-64 again for AVX2.
function(weft_bwc_kernels target name)
  foreach(real double single)
    add_library(bwc_${name}_${real} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/host.c)
    target_compile_definitions(bwc_${name}_${real} PRIVATE BWC_TABLE=weft_bwc_${name}_${real}
                                                           $<$<STREQUAL:${real},single>:BWC_SINGLE>
                                                           $<$<BOOL:${WEFT_SANITIZE}>:BWC_UNHURRIED>)
    target_compile_options(bwc_${name}_${real} PRIVATE -fno-strict-aliasing -fno-trapping-math
                                                       $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${WEFT_SANITIZE}>>>:-O3> ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:bwc_${name}_${real}>)
    set_property(GLOBAL APPEND PROPERTY ${target}_objects $<TARGET_OBJECTS:bwc_${name}_${real}>)
  endforeach()
endfunction()
weft_bwc_kernels(weft_bwc plain)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT WEFT_SANITIZE)
  weft_bwc_kernels(weft_bwc avx2 -mavx2 -mbmi -mbmi2 -mlzcnt -mpopcnt)
  target_compile_definitions(weft_bwc PRIVATE BWC_HAS_AVX2)
endif()

add_library(bwc_files STATIC command/eas3.c command/files.c)
target_link_libraries(bwc_files PUBLIC weft_bwc weft_npy)
add_executable(bwc_command command/main.c command/options.c command/report.c)
target_link_libraries(bwc_command PRIVATE bwc_files)
set_target_properties(bwc_command PROPERTIES OUTPUT_NAME bwc)

# libbwc, for programs written against upstream's bwc.h, and the HDF5 filter. Each has its own copy of the codec.
add_library(bwc_compatible SHARED adapters/compatible.c)
add_library(h5z_bwc MODULE adapters/hdf5_filter.c adapters/hdf5_library.c adapters/hdf5_values.c)
foreach(adapter bwc_compatible h5z_bwc)
  target_link_libraries(${adapter} PRIVATE weft_bwc)
  target_link_options(${adapter} PRIVATE LINKER:--exclude-libs,ALL)
endforeach()
set_target_properties(bwc_compatible PROPERTIES OUTPUT_NAME bwc EXPORT_NAME bwc SOVERSION 1)
target_include_directories(bwc_compatible INTERFACE $<INSTALL_INTERFACE:include>)
set_target_properties(h5z_bwc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hdf5)
