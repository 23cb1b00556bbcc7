weft_test(device LIBRARIES weft_runtime GPU)
weft_test(cuda LIBRARIES weft_runtime GPU)
weft_test(cache LIBRARIES weft_runtime)
weft_embed(test_cuda hopper_source hopper.cu)
