/* Inline PTX. It is written from the PTX ISA's formulas, and shares nothing with src/target. */
#ifndef WEFT_TESTS_STAND_IN_PTX_H
#define WEFT_TESTS_STAND_IN_PTX_H

#include "common.h"
#include "kernel.h"

#include <stdint.h>
#include <string.h>

/* Runs one asm statement for the current thread. It aborts on one that it does not know. */
void execute_ptx(const char *text, const stand_in_operand *operands);

enum { LANES = 32, MAX_WORDS = 144 };

/* A thread's instruction. Its words are the operands in the order of the text, whatever their numbers. */
typedef struct instruction {
    const char *text;
    unsigned char *shared;
    int count;
    stand_in_operand words[MAX_WORDS];
    long literals[MAX_WORDS];
    bool is_done;
} instruction;

static inline void require(bool condition, const instruction *i, const char *what)
{
    if (!condition)
        misuse(i->text, what);
}

static inline uint64_t get(const instruction *i, int word)
{
    uint64_t bits = 0;
    memcpy(&bits, i->words[word].place, i->words[word].bytes);
    return bits;
}

static inline void put(const instruction *i, int word, const void *value)
{
    memcpy(i->words[word].place, value, i->words[word].bytes);
}

static inline void *global_address(const instruction *i, int word)
{
    return *(void **)i->words[word].place;
}

typedef struct place {
    int row, column;
} place;

/* ---- ptx.c ---- */

int bits_of_type(const char *type);                                         /* As PTX names it, such as "bf16". */
double decode(const char *type, uint64_t bits);                             /* From the lowest of them. */
double element(const instruction *lane, int word, const char *type, int i); /* Of the registers from `word` on. */
/* Where a lane's i-th element lies. The ISA calls `group` groupID, and `member` threadID_in_group. */
place place_in_a(int bits, int group, int member, int i);
place place_in_c(int group, int member, int i);

/* ---- tma.c ---- */

void init_mbarrier(instruction *i);
void arrive_at_mbarrier(instruction *i);
void arrive_in_cluster(instruction *i);
void await_mbarrier(instruction *i);
void begin_tensor_load(instruction *i);
void begin_tensor_store(instruction *i);
void commit_tensor_stores(instruction *i);
void await_tensor_stores(instruction *i);
uint32_t swizzled(uint32_t address, int row_bytes);

/* ---- wgmma.c ---- */

void multiply_in_warpgroup(instruction *i);

#endif
