weft_module(schedule weft_stage)
