weft_module(schedule weft_tile)
