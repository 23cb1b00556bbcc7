weft_test(target LIBRARIES weft_target)
