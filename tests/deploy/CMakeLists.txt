# The container's steps and the cloud's module. They build Weft themselves, and share one fresh root.
if(NOT WEFT_SANITIZE)
  weft_test_command(deploy python3 -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(deploy PROPERTIES LABELS unsanitized TIMEOUT 1200)
endif()
