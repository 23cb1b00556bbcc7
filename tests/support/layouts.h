/* Layouts, worked out element by element. */
#ifndef WEFT_TESTS_SUPPORT_LAYOUTS_H
#define WEFT_TESTS_SUPPORT_LAYOUTS_H

#include "target/layout.h"

#include <stdbool.h>
#include <stdlib.h>

typedef struct coordinates {
    int along[WEFT_TILE_AXES];
} coordinates;

/* `numbers` has one for each source. */
static inline coordinates coordinates_of(const weft_layout *layout, const int *numbers)
{
    coordinates found = {0};
    int rest[WEFT_SOURCES];
    for (int k = 0; k < WEFT_SOURCES; k++)
        rest[k] = numbers[k];
    for (const weft_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++) {
        found.along[digit->axis] += rest[digit->source] % digit->extent * digit->stride;
        rest[digit->source] /= digit->extent;
    }
    return found;
}

/* Whether each element of an m x n x k tile has exactly one place, and each place an element. */
static inline bool is_bijection(const weft_layout *layout, int m, int n, int k)
{
    int places = 1, count = m * n * k;
    for (weft_digit_source source = 0; source < WEFT_SOURCES; source++)
        places *= weft_layout_count(layout, source);
    bool *is_taken = calloc((size_t)count, sizeof *is_taken), holds = places == count;
    for (int place = 0; holds && place < places; place++) {
        int numbers[WEFT_SOURCES], rest = place;
        for (weft_digit_source source = 0; source < WEFT_SOURCES; rest /= weft_layout_count(layout, source++))
            numbers[source] = rest % weft_layout_count(layout, source);
        coordinates at = coordinates_of(layout, numbers);
        int element = (at.along[WEFT_AXIS_M] * n + at.along[WEFT_AXIS_N]) * k + at.along[WEFT_AXIS_K];
        holds =
            at.along[WEFT_AXIS_M] < m && at.along[WEFT_AXIS_N] < n && at.along[WEFT_AXIS_K] < k && !is_taken[element];
        if (holds)
            is_taken[element] = true;
    }
    free(is_taken);
    return holds;
}

#endif
