weft_test(tile SOURCES test_tile.c model.c trace.c LIBRARIES weft_compile weft_lang)
