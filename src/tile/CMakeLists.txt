weft_module(tile weft_stage weft_target)
