#include "bwc/unwritten.h"

#include "bwc/kernels/values.h"

typedef struct grid {
    const void *values;
    bool is_wide;
    const int64_t *size;
    i64 strides[BWC_AXES + 1]; /* The last is the count. */
} grid;

/* The first point from `start` on that has these bits, or the count. */
static i64 find_bits(const grid *g, i64 start, u64 bits)
{
    i64 at = start;
    while (at < g->strides[BWC_AXES] && load_bits(g->values, at, g->is_wide) != bits)
        at++;
    return at;
}

static i64 coordinate(const grid *g, i64 at, int axis)
{
    return at / g->strides[axis] % g->size[axis];
}

/* Whether the next point along some axis, in a direction of -1 or 1, is a zero. */
static bool has_zero_next(const grid *g, i64 at, int direction)
{
    for (int axis = 0; axis < BWC_AXES; axis++) {
        i64 next = at + direction * g->strides[axis], last = direction < 0 ? 0 : g->size[axis] - 1;
        if (next >= 0 && next < g->strides[BWC_AXES] && !load_bits(g->values, next, g->is_wide) &&
            coordinate(g, at, axis) != last)
            return true;
    }
    return false;
}

/* A box has one first and one last corner, and a few boxes cost next to nothing. */
static bool are_few_boxes(const grid *g, i64 first_zero)
{
    enum { BOXES = 4, POINTS_FOR_ANOTHER = 2048 };
    i64 count = g->strides[BWC_AXES], corners = 2 * (BOXES + count / POINTS_FOR_ANOTHER);
    for (i64 at = first_zero; at < count && corners >= 0; at = find_bits(g, at + 1, 0))
        corners -= !has_zero_next(g, at, -1) + !has_zero_next(g, at, 1);
    return corners >= 0;
}

/* A field reaches its own zeros by steps like its others. They are compared by their logarithms, which a fill value
 * beside them hardly moves. */
static bool are_reached_by_jumps(const grid *g)
{
    enum { SAMPLED_POINTS = 4096 };
    double octaves[2] = {0}, steps[2] = {0}; /* Of the steps between other values, and of those to a zero. */
    i64 count = g->strides[BWC_AXES], spacing = count / SAMPLED_POINTS;
    for (i64 at = 0; at < count; at += 1 + hashed_place((u32)at, (u32)(2 * spacing))) {
        double own = bwc_value_of(load_bits(g->values, at, g->is_wide), g->is_wide);
        for (int axis = 0; axis < BWC_AXES; axis++) {
            if (coordinate(g, at, axis) == 0)
                continue;
            double other = bwc_value_of(load_bits(g->values, at - g->strides[axis], g->is_wide), g->is_wide);
            if (own != other && isfinite(own - other)) {
                octaves[own == 0 || other == 0] += ilogb(own - other);
                steps[own == 0 || other == 0]++;
            }
        }
    }
    return steps[0] > 0 && steps[1] > 0 && octaves[1] / steps[1] > octaves[0] / steps[0] + 1.5;
}

/* For each axis and coordinate, whether any of that plane was written. What one hyperslab leaves out is whole planes.
 */
static void find_written_planes(weft_arena *arena, const grid *g, bool **is_written)
{
    enum { LEAST_PLANE_POINTS = 16 };
    i64 count = g->strides[BWC_AXES];
    for (int axis = 0; axis < BWC_AXES; axis++)
        is_written[axis] = WEFT_NEW_ARRAY(arena, bool, g->size[axis]);
    for (i64 row = 0; row < count; row += g->size[0]) {
        bool has_value = false;
        for (i64 x = 0; x < g->size[0]; x++)
            if (load_bits(g->values, row + x, g->is_wide))
                is_written[0][x] = has_value = true;
        for (int axis = 1; axis < BWC_AXES; axis++)
            is_written[axis][coordinate(g, row, axis)] |= has_value;
    }
    for (int axis = 0; axis < BWC_AXES; axis++) { /* Small planes amid the data are all zeros by chance. */
        const bool *first = memchr(is_written[axis], true, (size_t)g->size[axis]);
        const bool *last = memrchr(is_written[axis], true, (size_t)g->size[axis]);
        if (first && count / g->size[axis] < LEAST_PLANE_POINTS)
            memset((bool *)first, true, (size_t)(last - first));
    }
}

u64 weft_bwc_mark_unwritten(weft_arena *arena, weft_bwc_field *chunk, bool marks_all)
{
    grid g = {chunk->values, chunk->type == WEFT_F64, chunk->size, {1}};
    for (int axis = 0; axis < BWC_AXES; axis++)
        g.strides[axis + 1] = g.strides[axis] * g.size[axis];
    i64 count = g.strides[BWC_AXES], first_zero = find_bits(&g, 0, 0);
    if (first_zero == count)
        return 0;
    bool are_all = marks_all || are_few_boxes(&g, first_zero) || are_reached_by_jumps(&g), has_any = are_all;
    bool *is_written[BWC_AXES] = {0};
    if (!are_all)
        find_written_planes(arena, &g, is_written);
    for (int axis = 0; axis < BWC_AXES && !has_any; axis++)
        has_any = memchr(is_written[axis], false, (size_t)g.size[axis]);
    if (!has_any)
        return 0;

    u64 marker = bwc_infinity_bits(g.is_wide) | 0x5EF700;
    while (find_bits(&g, 0, marker) < count)
        marker++;
    chunk->values = weft_copy(arena, g.values, (size_t)count, (size_t)weft_type_bytes(chunk->type));
    for (i64 row = 0; row < count; row += g.size[0]) {
        bool is_row_open = are_all;
        for (int axis = 1; axis < BWC_AXES && !is_row_open; axis++)
            is_row_open = !is_written[axis][coordinate(&g, row, axis)];
        for (i64 x = 0; x < g.size[0]; x++)
            if (!load_bits(g.values, row + x, g.is_wide) && (is_row_open || !is_written[0][x]))
                store_bits(chunk->values, row + x, marker, g.is_wide);
    }
    return marker;
}
