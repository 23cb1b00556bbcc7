weft_module(tile weft_print weft_target)
