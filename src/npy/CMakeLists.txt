weft_module(npy weft_base)
