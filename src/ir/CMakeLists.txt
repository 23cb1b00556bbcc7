weft_module(ir weft_base)
