weft_module(schedule weft_stage weft_target)
