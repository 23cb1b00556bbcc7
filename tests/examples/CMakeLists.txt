set(examples ${PROJECT_SOURCE_DIR}/examples)
add_library(example_common STATIC ${examples}/common/example.c)
target_link_libraries(example_common PUBLIC weft_shared m)

# weft_example(NAME ARGUMENT...): the program examples/NAME, run on each target. <target> in an argument is replaced.
function(weft_example name)
  add_executable(${name} ${examples}/${name}/${name}.c)
  target_link_libraries(${name} PRIVATE example_common)
  foreach(target cpu cuda)
    string(REPLACE <target> ${target} arguments "${ARGN}")
    weft_test_command(example_${name}_${target} $<TARGET_FILE:${name}> --target ${target} ${arguments})
  endforeach()
  set_tests_properties(example_${name}_cuda PROPERTIES LABELS gpu)
endfunction()

weft_example(picture ${examples}/picture/picture.weft card-<target>.png)
weft_example(poisson ${examples}/poisson/poisson.weft)
weft_example(perceptron ${examples}/perceptron/perceptron.weft)
weft_example(metropolis ${PROJECT_SOURCE_DIR}/kernels/mcmc.weft)
target_link_libraries(picture PRIVATE png)

# The linter needs its headers. tests/install runs it as its own project.
set(WEFT_COMMAND weft_command)
include(${PROJECT_SOURCE_DIR}/cmake/weft-kernels.cmake)
add_executable(norms EXCLUDE_FROM_ALL ${examples}/ahead/norms.c)
foreach(type f32 f64)
  weft_add_kernels(norms FILE ${examples}/ahead/norm.weft KERNELS norm SUFFIX _${type} DEFINE T=${type} DYNAMIC N)
endforeach()

# tests/users/test_mpi.py runs it.
find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(poisson_mpi ${examples}/mpi/poisson_mpi.c)
  target_link_libraries(poisson_mpi PRIVATE example_common MPI::MPI_C)
endif()

weft_test(examples LIBRARIES weft_runtime png DEPENDS picture poisson perceptron metropolis)
