/* Single values of the element types: in memory, converted, and from text. */
#ifndef WEFT_BASE_NUMBER_H
#define WEFT_BASE_NUMBER_H

#include "base/type.h"

/* The element `index` of a dense array, at any alignment. A bool loads as 0 or 1. A stored value is of the type. */
weft_number weft_number_load(weft_type type, const void *array, int64_t index);
void weft_number_store(weft_type type, void *array, int64_t index, weft_number value);

/* Converts as the language does: floats round once to nearest even, float to integer truncates and saturates (NaN
 * gives 0), a cast to an f8 type saturates even an infinity, integer to integer wraps. Any double may be passed as an
 * f64, and any integer as an i64. */
weft_number weft_number_cast(weft_type from, weft_type to, weft_number value);

/* The bits of a value, zero-extended, and back. */
uint64_t weft_number_to_bits(weft_type type, weft_number value);
weft_number weft_number_from_bits(weft_type type, uint64_t bits);

/* Reads a whole text as a value of the type, whatever the locale. Floats: decimal or hexadecimal, inf, nan. Integers:
 * decimal or 0x, within the type's range. A bool: 0, 1, true or false. Returns false for anything else. */
bool weft_number_parse(weft_type type, const char *text, weft_number *out);

/* Likewise for a complex type, as Python writes its values: 2, 3j, -1.5+2e3j, or that in brackets. */
bool weft_complex_parse(weft_type type, const char *text, weft_number parts[2]);

__extension__ typedef __int128 weft_int128;

weft_int128 weft_common_divisor(weft_int128 a, weft_int128 b); /* The greatest; 0 only for two zeros. */

/* The type of this name, such as "f32". Returns false if there is none. */
bool weft_type_parse(const char *name, weft_type *out);

#endif
