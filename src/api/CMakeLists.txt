weft_module(api weft_export weft_grad weft_lean weft_mdh weft_verilog weft_tune weft_exec weft_compile weft_eval weft_lang weft_runtime weft_base)
weft_embed(weft_api weft_roofline_text roofline.weft)
target_compile_definitions(weft_api PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
