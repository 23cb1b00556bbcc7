/* The loop IR as source text. The results lie in the IR's arena. */
#ifndef WEFT_PRINT_PRINT_H
#define WEFT_PRINT_PRINT_H

#include "base/machine.h"
#include "ir/stmt.h"

/* A complete source file in the machine's dialect. math holds WEFT_MATH_ flags.
 *
 * These callees need no support text, on the GPU dialects:
 *   weft_block_index(), weft_thread_index()                       an i32 or an i64
 *   weft_shuffle_xor(value, mask), weft_shuffle_up(value, delta)  any wide type, among all threads of a warp */
const char *weft_print_unit(weft_ir *ir, const weft_unit *unit, const weft_machine *machine, unsigned math);

/* A finite value in decimal, whatever the locale: the shortest that is exact in the type. */
const char *weft_float_digits(weft_arena *arena, weft_type type, double value);

#endif
