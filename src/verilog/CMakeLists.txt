weft_module(verilog weft_lang weft_runtime weft_base)
foreach(name streams f32 bench)
  weft_embed(weft_verilog weft_rtl_${name} rtl/${name}.v)
endforeach()
weft_embed(weft_verilog weft_rtl_keywords rtl/keywords.txt) # Of Verilog, SystemVerilog and the two simulators.
