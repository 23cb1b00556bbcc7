weft_test(reference LIBRARIES weft_eval)
weft_test(second LIBRARIES weft_compile weft_lang weft_runtime)
