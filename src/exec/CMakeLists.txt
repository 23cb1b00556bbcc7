weft_module(exec weft_runtime weft_ir)
