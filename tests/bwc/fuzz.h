#ifndef WEFT_TESTS_BWC_FUZZ_H
#define WEFT_TESTS_BWC_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <weft/types.h>

/* Gives any bytes to the readers of streams and of EAS3 headers. Returns how the decoding ended. */
weft_status read_anything(const uint8_t *bytes, size_t count);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

#endif
