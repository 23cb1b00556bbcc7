/* Facts about the element types. */
#ifndef WEFT_BASE_TYPE_H
#define WEFT_BASE_TYPE_H

#include <stdbool.h>
#include <stdint.h>
#include <weft/types.h>

enum { WEFT_TYPE_COUNT = WEFT_C128 + 1 };

#define WEFT_TYPE_NAMES                                                                           \
    "f8e4m3 f8e5m2 f16 bf16 f32 f64 c64 c128 i8 u8 i16 u16 i32 u32 i64 u64 bool" /* For messages. \
                                                                                  */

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

static inline bool weft_is_f8(weft_type type)
{
    return type == WEFT_F8E4M3 || type == WEFT_F8E5M2;
}

/* Only parameters have these types. A tree and all that follows it hold the parts. */
static inline bool weft_is_complex(weft_type type)
{
    return type == WEFT_C64 || type == WEFT_C128;
}

/* Of a real type, that itself. */
static inline weft_type weft_part_type(weft_type type)
{
    return type == WEFT_C64 ? WEFT_F32 : type == WEFT_C128 ? WEFT_F64 : type;
}

static inline weft_type weft_complex_type(weft_type part)
{
    return part == WEFT_F64 ? WEFT_C128 : WEFT_C64;
}

/* A float of 8 or 16 bits. C has no such type, so it is held as its bits. */
static inline bool weft_is_narrow_float(weft_type type)
{
    return weft_types[type].is_float && weft_types[type].wide != type;
}

/* NumPy lacks the type, so a .npy file holds its values as f32. */
static inline bool weft_travels_as_f32(weft_type type)
{
    return type == WEFT_BF16 || weft_is_f8(type);
}

/* The greatest finite value of an f8 type, at which a cast to it saturates. */
static inline double weft_f8_limit(weft_type type)
{
    return type == WEFT_F8E4M3 ? 448 : 57344;
}

/* A value of a known type. A float of any type is in f, exactly; an integer is in i, extended by its signedness. */
typedef union weft_number {
    int64_t i;
    double f;
} weft_number;

#endif
