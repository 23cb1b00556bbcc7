/* Accesses to the two parts of a complex number, or of any array whose last axis is a pair, as one. */
#include "lower/parts.h"

#include "stage/interleave.h"

/* The digit that counts neighbouring pairs, or 0. */
static const weft_expr *digit_of_pairs(const weft_lowering *l, const weft_expr *load)
{
    int64_t step;
    WEFT_EACH (digit, l->vectors) {
        if (!weft_is_open(l, *digit) && weft_coefficient(load->args[0], (*digit)->var, &step) && step == 2)
            return *digit;
    }
    return weft_int(l->ir, 0);
}

/* A LOAD of the number that is so far on from the first part of the digit's first pair. */
static const weft_expr *number_at(weft_ir *ir, const weft_expr *first, const weft_expr *digit, const weft_expr *number)
{
    const weft_expr *args[3] = {weft_add(ir, weft_at(ir, first->args[0], digit, weft_int(ir, 0)), number)};
    for (int k = 1; k < first->count; k++)
        args[k] = weft_at(ir, first->args[k], digit, weft_divi(ir, number, 2));
    return weft_rebuild(ir, first, args);
}

const weft_expr *weft_fetch_part(weft_lowering *l, const weft_expr *read, const weft_expr *load)
{
    weft_ir *ir = l->ir;
    const weft_expr *part = weft_holds_pairs(read->buffer) ? read->args[read->buffer->rank - 1] : NULL;
    if (!part || !(weft_is_int(part, 0) || weft_is_int(part, 1)))
        return load;
    const weft_expr **args = weft_copy(l->arena, load->args, (size_t)load->count, sizeof(weft_expr *));
    args[0] = weft_sub(ir, args[0], part);
    const weft_expr *first = weft_rebuild(ir, load, args), *digit = digit_of_pairs(l, first);
    const weft_expr *key = weft_raw_op(ir, WEFT_OP_BITCAST, first->type, &first); /* It stands for both parts. */
    const weft_expr *const *parts = weft_recall(l, key);
    if (parts)
        return parts[part->value.i];
    const weft_expr *number = weft_new_digit(l, "number", 2 * weft_digit_count(digit));
    weft_lowering along_numbers = *l;
    along_numbers.vectors = (weft_exprs){&number, 1, 1};
    const weft_expr *each = number_at(ir, first, digit, number), *fetched = weft_fetch(&along_numbers, each), *both[2];
    if (fetched == each)
        return load;
    for (int k = 0; k < 2; k++)
        both[k] = weft_at(ir, fetched, number, weft_addi(ir, weft_muli(ir, digit, 2), k));
    weft_remember(l, key, weft_copy(l->arena, both, 1, sizeof both));
    return both[part->value.i];
}

static bool are_parts(weft_ir *ir, const weft_expr *const to[2])
{
    return to[0]->kind == WEFT_EXPR_LOAD && to[0]->buffer == to[1]->buffer && weft_holds_pairs(to[0]->buffer) &&
           to[0]->count == to[1]->count && (to[0]->count == 1 || to[0]->args[1] == to[1]->args[1]) &&
           to[1]->args[0] == weft_addi(ir, to[0]->args[0], 1);
}

/* In one loop, so that what the two share is worked out once. */
static void keep_both(weft_lowering *l, const weft_expr *const values[2], const weft_expr *kept[2])
{
    weft_exprs digits = weft_digits_of(l, 2, values);
    for (int k = 0; k < 2; k++)
        kept[k] = weft_fragment(l, k ? "second" : "first", values[k]->type, digits);
    weft_frame *outer = weft_open_digits(l, digits, true);
    for (int k = 0; k < 2; k++)
        weft_assign(l, kept[k], values[k]);
    weft_close(l, outer);
}

static void put_numbers(weft_lowering *l, const weft_expr *first, const weft_expr *const kept[2],
                        const weft_expr *digit, const weft_expr *number)
{
    weft_ir *ir = l->ir;
    const weft_expr *pair = weft_divi(ir, number, 2), *is_first = weft_eqi(ir, weft_modi(ir, number, 2), 0);
    weft_put_store(l, number_at(ir, first, digit, number),
                   weft_select(ir, is_first, weft_at(ir, kept[0], digit, pair), weft_at(ir, kept[1], digit, pair)));
}

bool weft_put_parts(weft_lowering *l, const weft_expr *const to[2], const weft_expr *const values[2])
{
    weft_ir *ir = l->ir;
    if (!are_parts(ir, to))
        return false;
    const weft_expr *digit = digit_of_pairs(l, to[0]), *kept[2];
    keep_both(l, values, kept);
    if (l->is_cpu && (!digit->var || (to[0]->count > 1 && weft_uses(to[0]->args[1], digit->var)))) {
        for (int k = 0; k < 2; k++)
            weft_put_store(l, to[k], kept[k]);
    } else if (l->is_cpu) {
        for (int half = 0; half < 2; half++)
            put_numbers(l, to[0], kept, digit, weft_addi(ir, digit, half * weft_digit_count(digit)));
    } else {
        const weft_expr *number = weft_new_digit(l, "number", 2 * weft_digit_count(digit));
        weft_lowering along_numbers = *l;
        along_numbers.vectors = (weft_exprs){&number, 1, 1};
        put_numbers(&along_numbers, to[0], kept, digit, number);
    }
    return true;
}
