weft_test(cli LIBRARIES weft_npy jansson DEPENDS weft_command GPU)
