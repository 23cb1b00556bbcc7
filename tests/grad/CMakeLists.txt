weft_test(grad SOURCES test_grad.c differences.c generate.c LIBRARIES weft_static m)

weft_test_command(derived ${CMAKE_COMMAND} -E env WEFT_BUILD=${PROJECT_BINARY_DIR} python3 -m pytest -q -p no:cacheprovider
                  ${PROJECT_SOURCE_DIR}/tests/users/test_derived.py)
set_tests_properties(derived PROPERTIES LABELS "gpu;unsanitized")
