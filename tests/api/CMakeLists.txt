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

weft_test(null LIBRARIES weft_static)

# These run on the CPU without a target. The stand-in driver keeps launches queued until something waits for them.
set(stand_in ${PROJECT_BINARY_DIR}/tests/stand_in)
foreach(name faults eviction families)
  weft_test(${name} SOURCES test_${name}.c fixture.c LIBRARIES weft_static pthread DEPENDS stand_ins)
  weft_test_command(${name}_cuda $<TARGET_FILE:test_${name}> cuda)
  set_tests_properties(${name}_cuda PROPERTIES LABELS gpu)
  weft_test_command(
    ${name}_on_stand_in ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${stand_in}/drivers
    WEFT_NVRTC=${stand_in}/nvrtc/libnvrtc.so.13 WEFT_CACHE=${stand_in}/cache STAND_IN_CUDA=sm_86 STAND_IN_LAZY=1
    $<TARGET_FILE:test_${name}> cuda)
endforeach()
weft_test_command(faults_opencl $<TARGET_FILE:test_faults> opencl)
