# The script behind weft_embed.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
file(WRITE ${OUTPUT} "const char ${SYMBOL}[] = {${bytes}0};\n")
