weft_module(compile weft_lower weft_print)
