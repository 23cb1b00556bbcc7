weft_module(probe weft_static)
weft_embed(weft_probe weft_probe_source experiments.cu)
