/* Loads and stores of several neighbours at once, wherever alignment is provable and one guard serves them all. */
#include "lower/lowering.h"

static bool try_run(weft_lowering *l, const weft_expr *load, const weft_expr *digit, int width, weft_run *run)
{
    weft_ir *ir = l->ir;
    const weft_expr *piece = weft_new_digit(l, "piece", weft_digit_count(digit) / width);
    const weft_expr *element = weft_new_digit(l, "element", width);
    const weft_expr *each = weft_at(ir, load, digit, weft_add(ir, weft_muli(ir, piece, width), element));
    int64_t step;
    if (each->kind != WEFT_EXPR_LOAD || each->buffer != load->buffer ||
        !weft_coefficient(each->args[0], element->var, &step) || step != 1)
        return false;
    for (int k = 1; k < each->count; k++)
        if (weft_uses(each->args[k], element->var))
            return false;
    *run = (weft_run){digit, piece, width, weft_at(ir, each, element, weft_int(ir, 0))};
    return run->load->kind == WEFT_EXPR_LOAD && weft_known_divisor(run->load->args[0]) >= width;
}

bool weft_find_run(weft_lowering *l, const weft_expr *load, weft_run *run)
{
    if (l->is_cpu || load->kind != WEFT_EXPR_LOAD || load->buffer->space == WEFT_SPACE_REGISTER)
        return false;
    int most = WEFT_MIN(load->buffer->align_bytes, WEFT_VECTOR_BYTES) / weft_types[load->type].bytes;
    for (int width = most; width > 1; width /= 2) {
        WEFT_EACH (digit, l->vectors) {
            if (weft_digit_count(*digit) % width == 0 && weft_uses(load->args[0], (*digit)->var) &&
                !weft_is_open(l, *digit) && try_run(l, load, *digit, width, run))
                return true;
        }
    }
    return false;
}

weft_frame *weft_open_runs(weft_lowering *l, weft_exprs digits, const weft_run *run)
{
    digits = weft_without(l, digits, run->digit);
    WEFT_PUSH(l->arena, digits, run->piece);
    return weft_open_digits(l, digits, false);
}

static const weft_expr *fragment_of_runs(weft_lowering *l, const char *name, weft_exprs digits, const weft_run *run)
{
    digits = weft_without(l, digits, run->digit);
    WEFT_PUSH(l->arena, digits, run->digit);
    return weft_fragment(l, name, run->load->type, digits);
}

static void put_copy(weft_lowering *l, const weft_expr *to, const weft_expr *from, int count)
{
    weft_put(l,
             (weft_stmt){
                 .kind = WEFT_STMT_COPY, .buffer = to->buffer, .offset = to->args[0], .value = from, .count = count});
}

static const weft_expr *start_of_run(weft_ir *ir, const weft_expr *fragment, const weft_run *run)
{
    return weft_at(ir, fragment, run->digit, weft_muli(ir, run->piece, run->width));
}

const weft_expr *weft_fetch(weft_lowering *l, const weft_expr *load)
{
    weft_run run;
    if (!weft_find_run(l, load, &run))
        return load;
    weft_exprs digits = weft_digits_of(l, 1, &load);
    const weft_expr *fragment = fragment_of_runs(l, weft_format(l->arena, "from_%s", load->buffer->name), digits, &run);
    weft_frame *outer = weft_open_runs(l, digits, &run);
    put_copy(l, start_of_run(l->ir, fragment, &run), run.load, run.width);
    weft_close(l, outer);
    return fragment;
}

/* Neighbours that are stored backward are a run too, once their digit counts the other way. */
static void turn_forward(weft_lowering *l, const weft_expr **to, const weft_expr **value)
{
    WEFT_EACH (digit, l->vectors) {
        int64_t step;
        if (l->is_cpu || weft_is_open(l, *digit) || !weft_coefficient((*to)->args[0], (*digit)->var, &step) ||
            step != -1)
            continue;
        const weft_expr *back = weft_sub(l->ir, weft_int(l->ir, (*digit)->most), *digit),
                        *turned = weft_at(l->ir, *to, *digit, back);
        if (weft_find_run(l, turned, &(weft_run){0})) {
            *to = turned;
            *value = weft_at(l->ir, *value, *digit, back);
        }
    }
}

void weft_put_store(weft_lowering *l, const weft_expr *to, const weft_expr *value)
{
    if (weft_is_const(to)) /* Its condition never holds, as in an empty array. */
        return;
    turn_forward(l, &to, &value);
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(to, value));
    weft_run run;
    weft_frame *outer = l->frame;
    if (weft_find_run(l, to, &run)) {
        const weft_expr *fragment =
            fragment_of_runs(l, weft_format(l->arena, "to_%s", to->buffer->name), weft_digits_of(l, 1, &value), &run);
        weft_assign_all(l, fragment, value);
        weft_open_runs(l, digits, &run);
        weft_open_if(l, run.load->count > 1 ? run.load->args[1] : weft_truth(l->ir, true));
        put_copy(l, run.load, start_of_run(l->ir, fragment, &run), run.width);
    } else {
        /* A guard takes a vector apart, and on a GPU would keep the loads from going ahead together. */
        if (to->count > 1 && digits.count && value->kind == WEFT_EXPR_OP)
            value = weft_keep(l, "result", value);
        weft_open_digits(l, digits, true);
        weft_open_if(l, to->count > 1 ? to->args[1] : weft_truth(l->ir, true));
        weft_assign(l, to, value);
    }
    weft_close(l, outer);
}
