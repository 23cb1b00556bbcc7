/* A layout says where each element of a tile lies: in which register of which thread, or at which offset in memory.
 *
 * Each of those numbers is written in digits, and each digit counts along one axis of the tile. An element's coordinate
 * is the sum of the digits along that axis, each times its stride. */
#ifndef WEFT_TARGET_LAYOUT_H
#define WEFT_TARGET_LAYOUT_H

#include <stdint.h>

enum { WEFT_MAX_DIGITS = 12 };

/* Of a product: A has the axes M and K, B has N and K, and the accumulators have M and N. */
typedef enum { WEFT_AXIS_M, WEFT_AXIS_N, WEFT_AXIS_K, WEFT_TILE_AXES } weft_tile_axis;

/* The number that a digit is part of. REGISTER counts a thread's elements, of which one register may hold several. */
typedef enum { WEFT_REGISTER, WEFT_LANE, WEFT_WARP, WEFT_OFFSET, WEFT_SOURCES } weft_digit_source;

typedef struct weft_digit {
    weft_digit_source source;
    int extent;
    weft_tile_axis axis;
    int stride;
    const char *name; /* For the variable, if the generated code loops over it. */
} weft_digit;

typedef struct weft_layout {
    int count;
    weft_digit digits[WEFT_MAX_DIGITS]; /* Those of one source stand in order, the lowest first. */
} weft_layout;

#define WEFT_LAYOUT(...)                                          \
    {                                                             \
        sizeof((weft_digit[]){__VA_ARGS__}) / sizeof(weft_digit), \
        {                                                         \
            __VA_ARGS__                                           \
        }                                                         \
    }

int64_t weft_layout_count(const weft_layout *layout,
                          weft_digit_source source); /* Of registers, lanes, warps or offsets. */
int weft_layout_extent(const weft_layout *layout, weft_tile_axis axis);
int64_t weft_digit_weight(const weft_layout *layout, int digit); /* What one step of it adds to its source. */
/* Lays `times` copies of the tile side by side along an axis, and counts them by a new highest digit of the source. */
void weft_repeat_layout(weft_layout *layout, weft_digit_source source, int times, weft_tile_axis axis,
                        const char *name);

#endif
