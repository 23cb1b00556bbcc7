weft_module(mdh weft_tune weft_stage weft_print weft_lang)
foreach(name layout inputs map reduce join test)
  weft_embed(weft_mdh weft_mdh_${name} cuda/${name}.cuh)
endforeach()
