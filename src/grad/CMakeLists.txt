weft_module(grad weft_lang weft_base m)
weft_embed(weft_grad weft_grad_rules_text rules.weft)
