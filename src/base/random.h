/* SplitMix64, of Steele, Lea and Flood. */
#ifndef WEFT_BASE_RANDOM_H
#define WEFT_BASE_RANDOM_H

#include <stdint.h>

/* The state after so many numbers have been drawn. */
static inline uint64_t weft_skip_random(uint64_t state, int64_t count)
{
    return state + (uint64_t)count * 0x9E3779B97F4A7C15ULL;
}

static inline uint64_t weft_next_random(uint64_t *state)
{
    uint64_t z = *state = weft_skip_random(*state, 1);
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    return z ^ z >> 31;
}

#endif
