set(flags)
if(WEFT_SANITIZE)
  set(flags -fsanitize=address,undefined)
endif()
foreach(language c fortran)
  weft_test_command(install_${language} sh ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${language} ${PROJECT_SOURCE_DIR}
                    ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER} ${flags})
endforeach()
