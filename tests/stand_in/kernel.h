/* What the stand-in driver and a compiled kernel know of each other. */
#ifndef WEFT_TESTS_STAND_IN_KERNEL_H
#define WEFT_TESTS_STAND_IN_KERNEL_H

enum { STAND_IN_MAX_ARGS = 256, STAND_IN_SHARED_BYTES = 227 << 10 };

typedef struct stand_in_index {
    unsigned x, y, z; /* Launches have one axis, so the last two are 0. */
} stand_in_index;

typedef struct stand_in_operand { /* Of an asm statement. */
    void *place;
    unsigned long bytes;
} stand_in_operand;

/* The thread that runs now. A module has a pointer to it, stand_in_now. */
typedef struct stand_in_thread {
    stand_in_index thread, block, threads, blocks;
    int warp;
    void (*barrier)(void);
    /* Each thread of an aligned group of `width` gives a value, and gets those of all. */
    void (*exchange)(unsigned long long value, int width, unsigned long long *all);
    void (*execute)(const char *ptx, const stand_in_operand *operands);
} stand_in_thread;

/* A module has one for each kernel, stand_in_entry_NAME. */
typedef struct stand_in_entry {
    void (*run)(void *const *args);
    unsigned char *shared;
    unsigned cluster; /* Its blocks. */
    int arg_count;
    unsigned long arg_bytes[STAND_IN_MAX_ARGS];
} stand_in_entry;

#endif
