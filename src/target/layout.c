#include "target/layout.h"

#include <assert.h>

static int64_t count_below(const weft_layout *layout, weft_digit_source source, int end)
{
    int64_t count = 1;
    for (int k = 0; k < end; k++)
        count *= layout->digits[k].source == source ? layout->digits[k].extent : 1;
    return count;
}

int64_t weft_layout_count(const weft_layout *layout, weft_digit_source source)
{
    return count_below(layout, source, layout->count);
}

int weft_layout_extent(const weft_layout *layout, weft_tile_axis axis)
{
    int extent = 1;
    for (int k = 0; k < layout->count; k++)
        extent *= layout->digits[k].axis == axis ? layout->digits[k].extent : 1;
    return extent;
}

int64_t weft_digit_weight(const weft_layout *layout, int digit)
{
    return count_below(layout, layout->digits[digit].source, digit);
}

void weft_repeat_layout(weft_layout *layout, weft_digit_source source, int times, weft_tile_axis axis, const char *name)
{
    assert(layout->count < WEFT_MAX_DIGITS);
    layout->digits[layout->count] = (weft_digit){source, times, axis, weft_layout_extent(layout, axis), name};
    layout->count++;
}
