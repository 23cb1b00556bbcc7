find_package(Threads REQUIRED)
weft_module(eval weft_lang Threads::Threads)
