# weft_module(NAME [LIBRARY...]): the static library weft_NAME, from the C files of the calling folder.
function(weft_module name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(weft_${name} STATIC ${sources})
  target_link_libraries(weft_${name} PUBLIC ${ARGN})
endfunction()

# weft_embed(TARGET SYMBOL FILE): links FILE into TARGET as `const char SYMBOL[]`, with a NUL after it.
function(weft_embed target symbol file)
  get_filename_component(input ${file} ABSOLUTE)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Embed.cmake)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${output} -DSYMBOL=${symbol} -P ${script}
    DEPENDS ${input} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

# weft_test(NAME [SOURCES FILE...] [LIBRARIES TARGET...] [DEPENDS TARGET...] [GPU]): the cmocka program test_NAME, from
# test_NAME.c if no source is named. With GPU, `make test-gpu` runs it too. A case that cannot run calls skip().
# Its sources may use the strings WEFT_SOURCE_DIR, WEFT_BINARY_DIR and WEFT_SHARED_DIR (which may not exist).
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "GPU" "" "SOURCES;LIBRARIES;DEPENDS")
  if(NOT test_SOURCES)
    set(test_SOURCES test_${name}.c)
  endif()
  add_executable(test_${name} ${test_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${test_LIBRARIES} cmocka)
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(
    test_${name} PRIVATE WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" WEFT_BINARY_DIR="${PROJECT_BINARY_DIR}"
                         WEFT_SHARED_DIR="${PROJECT_SOURCE_DIR}/../shared")
  if(test_DEPENDS)
    add_dependencies(test_${name} ${test_DEPENDS})
  endif()
  weft_test_command(${name} $<TARGET_FILE:test_${name}>)
  if(test_GPU)
    set_tests_properties(${name} PROPERTIES LABELS gpu)
  endif()
endfunction()

# weft_test_command(NAME COMMAND...): any command as a test, with the build's own cache. Exit status 77 skips it.
function(weft_test_command name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set(environment WEFT_CACHE=${PROJECT_BINARY_DIR}/test-cache POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache/pocl
                  WEFT_VERIFY=1)
  if(WEFT_SANITIZE)
    # The CUDA driver maps memory where the sanitizer would keep a gap. GCC 12's leak check crashes if a loaded
    # library's thread-local block happens to start 16 bytes into a page, unless __tls_get_addr is left alone.
    # A long quarantine slows the compilers of the drivers by a quarter.
    set(options protect_shadow_gap=0:allocator_may_return_null=1:intercept_tls_get_addr=0:quarantine_size_mb=32)
    list(APPEND environment ASAN_OPTIONS=${options}
         LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/support/leaks.txt:print_suppressions=0)
  endif()
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()
