weft_module(print weft_ir)
foreach(name common cpu x86 vector vector_math vector_angles vector_special vector_random cuda hip gpu opencl portable)
  weft_embed(weft_print weft_prelude_${name} prelude/${name}.txt)
endforeach()
