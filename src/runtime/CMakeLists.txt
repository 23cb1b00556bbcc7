find_package(Threads REQUIRED)
weft_module(runtime weft_target Threads::Threads ${CMAKE_DL_LIBS})
weft_embed(weft_runtime weft_settle_source settle.cu)
