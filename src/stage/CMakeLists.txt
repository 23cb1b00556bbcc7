weft_module(stage weft_ir)
