weft_module(eval weft_lang)
