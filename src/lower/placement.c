#include "lower/placement.h"

weft_placement weft_place_layout(weft_ir *ir, const weft_layout *layout)
{
    weft_placement p = {.layout = *layout};
    for (int k = 0; k < layout->count; k++)
        p.values[k] = weft_int(ir, 0);
    return p;
}

void weft_vary_registers(weft_lowering *l, weft_placement *p)
{
    for (int k = p->layout.count - 1; k >= 0; k--)
        if (p->layout.digits[k].source == WEFT_REGISTER)
            p->values[k] = weft_new_digit(l, p->layout.digits[k].name, p->layout.digits[k].extent);
}

/* The terms of a sum stand in the order in which they were made, so a thread's highest digit comes first. */
void weft_set_source(weft_ir *ir, weft_placement *p, weft_digit_source source, const weft_expr *number)
{
    for (int made = 0; made < p->layout.count; made++) {
        int k = source == WEFT_REGISTER ? made : p->layout.count - 1 - made;
        const weft_digit *digit = &p->layout.digits[k];
        if (digit->source == source)
            p->values[k] = weft_modi(ir, weft_divi(ir, number, weft_digit_weight(&p->layout, k)), digit->extent);
    }
}

void weft_add_digit(weft_placement *p, weft_digit_source source, weft_tile_axis axis, const weft_expr *value)
{
    weft_repeat_layout(&p->layout, source, (int)weft_digit_count(value), axis, value->var ? value->var->name : NULL);
    p->values[p->layout.count - 1] = value;
}

const weft_expr *weft_coordinate(weft_ir *ir, const weft_placement *p, weft_tile_axis axis)
{
    const weft_expr *sum = weft_int(ir, 0);
    for (int k = 0; k < p->layout.count; k++)
        if (p->layout.digits[k].axis == axis)
            sum = weft_add(ir, sum, weft_muli(ir, p->values[k], p->layout.digits[k].stride));
    return sum;
}

weft_exprs weft_register_digits(const weft_lowering *l, const weft_placement *p, int first)
{
    weft_exprs digits = {0};
    for (int k = p->layout.count - 1; k >= first; k--)
        if (p->layout.digits[k].source == WEFT_REGISTER)
            weft_add_digits(l, p->values[k], &digits);
    return digits;
}

const weft_expr *weft_locate(weft_ir *ir, const weft_layout *layout, weft_digit_source source, const weft_expr *point,
                             const weft_expr *k)
{
    const weft_expr *sum = weft_int(ir, 0);
    for (int at = layout->count - 1; at >= 0; at--) {
        const weft_digit *digit = &layout->digits[at];
        if (digit->source != source)
            continue;
        const weft_expr *value = weft_divi(ir, digit->axis == WEFT_AXIS_K ? k : point, digit->stride);
        if (digit->stride * digit->extent < weft_layout_extent(layout, digit->axis))
            value = weft_modi(ir, value, digit->extent);
        sum = weft_add(ir, sum, weft_muli(ir, value, weft_digit_weight(layout, at)));
    }
    return sum;
}
