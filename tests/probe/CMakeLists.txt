weft_test(probe LIBRARIES weft_probe jansson DEPENDS weft_command GPU)
