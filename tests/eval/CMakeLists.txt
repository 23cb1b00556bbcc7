weft_test(reference LIBRARIES weft_eval)
