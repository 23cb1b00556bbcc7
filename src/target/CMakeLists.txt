weft_module(target weft_base)
