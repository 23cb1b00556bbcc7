add_executable(weft_worker worker/worker.c channel.c runner.c)
target_link_libraries(weft_worker PRIVATE weft_exec)
target_link_options(weft_worker PRIVATE -s)
set_target_properties(weft_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

weft_module(tune weft_exec weft_compile weft_eval weft_runtime)
add_dependencies(weft_tune weft_worker)
set(worker ${CMAKE_CURRENT_BINARY_DIR}/weft_worker)
set_source_files_properties(child.c PROPERTIES COMPILE_DEFINITIONS WEFT_WORKER_FILE="${worker}" OBJECT_DEPENDS ${worker})
