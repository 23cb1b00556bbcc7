weft_module(exec weft_runtime weft_ir)
weft_embed(weft_exec weft_decide_source decide.cu)
