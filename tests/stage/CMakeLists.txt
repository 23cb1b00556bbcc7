weft_test(passes SOURCES test_passes.c LIBRARIES weft_compile weft_lang)
