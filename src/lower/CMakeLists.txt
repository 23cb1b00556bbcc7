weft_module(lower weft_schedule)
foreach(name async hopper ldmatrix)
  weft_embed(weft_lower weft_support_${name} ptx/${name}.cuh)
endforeach()
