/* What lies behind a weft_family: its kernels, the shapes that it has met, and the choice of dynamic sizes. */
#ifndef WEFT_API_FAMILY_H
#define WEFT_API_FAMILY_H

#include "api/handles.h"

enum { WEFT_MAX_MEMBERS = 1024, WEFT_SHAPE_BUCKETS = 256, WEFT_MAX_SHAPES = 8192 };
enum { WEFT_MAX_SHAPE_WORDS = WEFT_MAX_PARAMS * (1 + WEFT_MAX_RANK) };

/* A call's shape is a row of words: for each input its type, or -1 for a number, and then its dims. */
typedef struct weft_shape_word {
    uint32_t sizes;  /* A bit for each of the family's sizes that the dim mentions. */
    bool is_dynamic; /* It mentions a size that the caller has made dynamic. */
} weft_shape_word;

/* A size that an input's dim shows, as N or N+2 does, and that the family may make dynamic. */
typedef struct weft_open_size {
    const char *name;
    int word;
    int64_t bits; /* The bitwise or of its values so far. */
} weft_open_size;

typedef struct weft_member {
    struct weft_member *next;
    weft_kernel *kernel; /* NULL if these sizes were found unfit to be dynamic. */
    uint32_t adapted;    /* A bit for each size that the family has made dynamic. */
    bool is_kept;
    uint64_t last_use;
    int64_t key[]; /* The shape, with a negative word for each dim that is dynamic. */
} weft_member;

struct weft_family {
    weft_context *context;
    weft_program *program;
    weft_arena arena;
    const char *name;
    weft_options options; /* Its lists lie in the arena. */
    const weft_param *params;
    int param_count, input_count, word_count, size_count;
    weft_shape_word *words;
    weft_open_size sizes[WEFT_MAX_DYNAMIC_SIZES];

    weft_lock lock;   /* Guards the rest, and is held while a kernel is bound and planned. */
    uint32_t varying; /* A bit for each size that keeps changing. */
    weft_member *members;
    struct weft_known_shape *shapes[WEFT_SHAPE_BUCKETS];
    int member_count, shape_count;
    uint64_t clock;
};

/* Finds or adds the member for a shape that is not known. The caller holds the lock. */
weft_status weft_family_choose(weft_family *family, const int64_t *words, const weft_call *inputs, unsigned flags,
                               weft_member **out, weft_diag *diag);

#endif
