weft_test(view LIBRARIES weft_api)

# Each of these programs takes a target, and runs on the interpreter without one.
foreach(name calls semantics)
  weft_test(${name} SOURCES test_${name}.c fixture.c LIBRARIES weft_static pthread)
  foreach(target cpu opencl cuda)
    weft_test_command(${name}_${target} $<TARGET_FILE:test_${name}> ${target})
  endforeach()
  set_tests_properties(${name}_cuda PROPERTIES LABELS gpu)
endforeach()

weft_test(library LIBRARIES weft_shared ${CMAKE_DL_LIBS})
weft_test(schedules SOURCES test_schedules.c fixture.c LIBRARIES weft_static)
weft_test_command(schedules_cuda $<TARGET_FILE:test_schedules> cuda)
set_tests_properties(schedules_cuda PROPERTIES LABELS gpu)
