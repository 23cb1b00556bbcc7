/* The plain values that every part of Weft's API shares. Enumerators keep their numbers in every release. */
#ifndef WEFT_TYPES_H
#define WEFT_TYPES_H

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

enum { WEFT_MAX_RANK = 8, WEFT_MESSAGE_BYTES = 1024 };

typedef enum weft_status {
    WEFT_OK = 0,
    WEFT_ERR_SOURCE = 1,      /* The program is wrong, or wrong for these sizes and types. */
    WEFT_ERR_ARGUMENT = 2,    /* The call is wrong: a name, a shape, a type, an option. */
    WEFT_ERR_SCHEDULE = 3,    /* A schedule is malformed, or illegal for this kernel or device. */
    WEFT_ERR_DEVICE = 4,      /* A driver, compiler or device is missing or has failed. */
    WEFT_ERR_MEMORY = 5,      /* A size overflows, or does not fit in memory. */
    WEFT_ERR_BOUNDS = 6,      /* A subscript fell outside its array at run time. */
    WEFT_ERR_CHECK = 7,       /* A result differs from the interpreter's. */
    WEFT_ERR_FILE = 8,        /* A file cannot be read or written. */
    WEFT_ERR_FORMAT = 9,      /* Stored data is damaged, truncated or of another kind. */
    WEFT_ERR_UNVERIFIED = 10, /* A check found nothing wrong, but could not show that the result is right. */
    WEFT_ERR_INTERRUPTED = 11 /* The caller's callback ended the work before it had a result. */
} weft_status;

/* Why a call failed. Every function that takes one accepts NULL. */
typedef struct weft_diag {
    weft_status status;
    int line, column; /* From 1; 0 when the fault has no place in a program. */
    /* UTF-8, with no final newline. With a place: "FILE:LINE:COL: error: ...", the line, and a caret. */
    char message[WEFT_MESSAGE_BYTES];
} weft_diag;

typedef enum weft_type {
    WEFT_BOOL = 0, /* One byte; any value but 0 is true. */
    WEFT_I8 = 1,
    WEFT_U8 = 2,
    WEFT_I16 = 3,
    WEFT_U16 = 4,
    WEFT_I32 = 5,
    WEFT_U32 = 6,
    WEFT_I64 = 7,
    WEFT_U64 = 8,
    WEFT_F16 = 9,
    WEFT_BF16 = 10,
    WEFT_F32 = 11,
    WEFT_F64 = 12,
    WEFT_F8E4M3 = 13, /* OCP's E4M3, which has no infinity: PyTorch's float8_e4m3fn. */
    WEFT_F8E5M2 = 14,
    WEFT_C64 = 15, /* Two f32: the real part, then the imaginary one. */
    WEFT_C128 = 16 /* Two f64. */
} weft_type;

/* What the compiler may trade for speed. The flags combine. */
enum {
    WEFT_MATH_TF32 = 1,  /* f32 products may be rounded to TF32. */
    WEFT_MATH_SPLIT = 2, /* An f32 product may be several tensor-core products, with f32 accuracy. */
    WEFT_MATH_FAST = 4   /* Functions may be approximate. */
};

#ifdef __cplusplus
}
#endif
#endif
