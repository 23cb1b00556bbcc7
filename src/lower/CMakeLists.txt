weft_module(lower weft_schedule weft_tile)
foreach(name async bit_field cluster cluster_barrier halves hopper keys ldmatrix prefetch quotient relay
             sigmoid_quotient team tiny_quotient turns)
  weft_embed(weft_lower weft_support_${name} ptx/${name}.cuh)
endforeach()
