# The Python package, ready to import from python/ in the build folder: its modules, the extension, libweft, the HDF5
# plugin and the kernel library.
if(NOT TARGET weft_core)
  return()
endif()
set(package ${PROJECT_BINARY_DIR}/python/weft)
add_custom_target(
  weft_python ALL
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/python/weft ${package}
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/kernels ${package}/kernels
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:weft_shared> ${package}/$<TARGET_SONAME_FILE_NAME:weft_shared>
  COMMAND ${CMAKE_COMMAND} -E make_directory ${package}/bwc/plugins
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:h5z_bwc> ${package}/bwc/plugins
  DEPENDS weft_core weft_shared h5z_bwc
  VERBATIM)

# Zarr finds the codecs by the entry points of pyproject.toml, which only an installation would write.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
file(STRINGS pyproject.toml entry_points REGEX "^\\[project.entry-points|^\"weft\\.")
list(TRANSFORM entry_points REPLACE "project.entry-points.|\"" "")
list(JOIN entry_points "\n" entry_points)
set(metadata ${PROJECT_BINARY_DIR}/python/weft_kernels.egg-info)
file(WRITE ${metadata}/entry_points.txt "${entry_points}\n")
file(WRITE ${metadata}/PKG-INFO "Metadata-Version: 2.1\nName: weft-kernels\nVersion: ${PROJECT_VERSION}\n")

# A wheel has that package and the commands, and needs no jansson where it is installed.
if(SKBUILD)
  install(DIRECTORY ${package} DESTINATION . COMPONENT wheel)
  install(TARGETS weft_command bwc_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
