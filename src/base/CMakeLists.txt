weft_module(base m)
