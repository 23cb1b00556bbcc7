file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(weft_command ${sources})
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_command PRIVATE weft_probe weft_static weft_npy $<IF:$<BOOL:${SKBUILD}>,-l:libjansson.a,jansson>)
