# weft._core, the extension module. It keeps to the stable ABI, so one build serves Python 3.10 and all later ones.
if(SKBUILD)
  set(required REQUIRED)
endif()
find_package(Python 3.10 ${required} COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(STATUS "Python's headers are missing, so the Python package is left out")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_core MODULE ${sources})
target_include_directories(weft_core SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_compile_definitions(weft_core PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(weft_core PRIVATE weft_shared)
set_target_properties(
  weft_core PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/weft
                       BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
target_link_options(weft_core PRIVATE LINKER:--disable-new-dtags) # Its own libweft comes before LD_LIBRARY_PATH's.
