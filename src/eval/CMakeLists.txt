weft_module(eval weft_lang weft_runtime)
