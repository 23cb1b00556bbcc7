#include "bwc/planes.h"

#define WORD u32
#define NAMED(name) name##_narrow
#include "bwc/word_loops.h"

#define WORD u64
#define NAMED(name) name##_wide
#include "bwc/word_loops.h" /* NOLINT(readability-duplicate-include) */

const bwc_word_loops *weft_bwc_word_loops(bool is_wide)
{
    return is_wide ? &loops_wide : &loops_narrow;
}
