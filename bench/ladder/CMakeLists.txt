# The rungs travel inside the runners, as one text: each file's path on a line after an @, and then the file.
file(GLOB rungs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/rungs rungs/*/*.schedule)
set(all_rungs "")
foreach(rung IN LISTS rungs)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS rungs/${rung})
  file(READ rungs/${rung} text)
  string(APPEND all_rungs "@${rung}\n${text}")
endforeach()
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/rungs.txt CONTENT "${all_rungs}")

add_library(ladder STATIC ladder.c options.c report.c)
target_link_libraries(ladder PUBLIC weft_static weft_npy jansson)
weft_embed(ladder rungs_text ${CMAKE_CURRENT_BINARY_DIR}/rungs.txt)
weft_embed(ladder linalg_text ${PROJECT_SOURCE_DIR}/kernels/linalg.weft)

add_executable(gemm_runner gemm_runner.c)
add_executable(vecadd_runner vecadd_runner.c)
target_link_libraries(gemm_runner PRIVATE ladder)
target_link_libraries(vecadd_runner PRIVATE ladder)
