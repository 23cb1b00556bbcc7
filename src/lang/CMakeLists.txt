weft_module(lang weft_base)
