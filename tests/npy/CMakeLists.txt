weft_test(npy LIBRARIES weft_npy)
weft_test(outputs LIBRARIES weft_npy)
