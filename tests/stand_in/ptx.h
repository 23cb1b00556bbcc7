#ifndef WEFT_TESTS_STAND_IN_PTX_H
#define WEFT_TESTS_STAND_IN_PTX_H

#include "kernel.h"

/* Runs one instruction of inline PTX for the current thread. It aborts on one that it does not know. */
void execute_ptx(const char *text, const stand_in_operand *operands, unsigned char *shared);

#endif
