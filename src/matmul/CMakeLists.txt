add_executable(matmul matmul.c)
target_link_libraries(matmul PRIVATE weft_static weft_npy)
weft_embed(matmul linalg_text ${PROJECT_SOURCE_DIR}/kernels/linalg.weft)
