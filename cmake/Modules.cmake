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
