weft_module(exec weft_runtime $<TARGET_NAME_IF_EXISTS:weft_compile>)
