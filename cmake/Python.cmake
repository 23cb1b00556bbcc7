# The Python package, ready to import from python/ in the build folder: its modules, libweft and the kernel library.
set(package ${PROJECT_BINARY_DIR}/python/weft)
add_custom_target(
  weft_python ALL
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/python/weft ${package}
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/kernels ${package}/kernels
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:weft_shared> ${package}/libweft.so
  DEPENDS weft_shared
  VERBATIM)

# A wheel has that package and the commands, and needs no jansson where it is installed.
if(SKBUILD)
  install(DIRECTORY ${package} DESTINATION . COMPONENT wheel)
  install(TARGETS weft_command bwc_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
