/* Facts about the element types. */
#ifndef WEFT_BASE_TYPE_H
#define WEFT_BASE_TYPE_H

#include <stdbool.h>
#include <stdint.h>
#include <weft/types.h>

enum { WEFT_TYPE_COUNT = WEFT_F64 + 1 };

typedef struct weft_type_info {
    const char *name;
    int bytes;
    bool is_float, is_signed;
    weft_type wide; /* What its values widen to when read: i32, u32, i64, u64, f32 or f64. */
} weft_type_info;

extern const weft_type_info weft_types[WEFT_TYPE_COUNT];

static inline bool weft_is_long_integer(weft_type type)
{
    return type == WEFT_I64 || type == WEFT_U64;
}

/* A value of a known type. A float of any type is in f, exactly; an integer is in i, extended by its signedness. */
typedef union weft_number {
    int64_t i;
    double f;
} weft_number;

#endif
