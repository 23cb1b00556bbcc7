/* Brings a convolution into the form in which TMA can fetch it: its channels last, in whole chunks. */
#include "stage/product.h"

enum { LEAST_TURNED_CHANNELS = 16 };

typedef struct {
    int axes[2];          /* By side, of the array. */
    int64_t extent, unit; /* It is (index / unit) % extent. */
} channel;

/* The longest; or one with no extent. */
static channel find_channel(weft_ir *ir, const weft_product *product, bool must_be_last)
{
    const weft_loop *loop = product->loop->loop;
    const weft_expr *a = product->factors[0], *b = product->factors[1];
    channel best = {0};
    if (!weft_is_plain_read(ir, a) || !weft_is_plain_read(ir, b) || !weft_is_const(loop->hi))
        return best;
    for (int pair = 0; pair < a->buffer->rank * b->buffer->rank; pair++) {
        channel c = {{pair / b->buffer->rank, pair % b->buffer->rank}, 0, 1};
        const weft_expr *at = a->args[c.axes[0]], *dim = a->buffer->dims[c.axes[0]];
        const weft_expr *quotient = weft_is_op(at, WEFT_OP_MOD) ? at->args[0] : at;
        c.extent = weft_is_const(dim) ? dim->value.i : 0;
        if (weft_is_op(quotient, WEFT_OP_DIV) && weft_is_const(quotient->args[1]) && !must_be_last)
            c.unit = quotient->args[1]->value.i;
        if (c.extent > best.extent && c.extent < loop->hi->value.i && c.unit > 0 && loop->hi->value.i % c.extent == 0 &&
            loop->hi->value.i / c.extent % c.unit == 0 && at == b->args[c.axes[1]] &&
            dim == b->buffer->dims[c.axes[1]] &&
            at == weft_modi(ir, weft_divi(ir, loop->index->expr, c.unit), c.extent))
            best = c;
    }
    return best;
}

typedef struct {
    weft_ir *ir;
    const weft_expr *old, *fresh; /* Flattened indices. */
    int64_t extent, padded;       /* Of the last digit. */
} padding;

static const weft_expr *pad_rule(void *data, const weft_expr *e)
{
    const padding *p = data;
    if (e->kind != WEFT_EXPR_OP || e->count != 2 || e->args[0] != p->old || !weft_is_const(e->args[1]))
        return NULL;
    int64_t by = e->args[1]->value.i;
    if (e->op == WEFT_OP_MOD && by == p->extent)
        return weft_modi(p->ir, p->fresh, p->padded);
    return e->op == WEFT_OP_DIV && by % p->extent == 0 ? weft_divi(p->ir, p->fresh, by / p->extent * p->padded) : NULL;
}

bool weft_pad_channel(weft_ir *ir, weft_stage *stage, const weft_product *product, int granule)
{
    weft_loop loop = *product->loop->loop;
    channel c = find_channel(ir, product, true);
    int64_t extent = c.extent;
    if (4 * extent < granule)
        return false;
    padding p = {ir, loop.index->expr, NULL, extent, (extent + granule - 1) / granule * granule};
    loop.hi = weft_int(ir, loop.hi->value.i / extent * p.padded);
    loop.index = weft_new_index(ir, loop.index->name, WEFT_VAR_INDEX, loop.lo, loop.hi);
    p.fresh = loop.index->expr;
    const weft_expr *factors[2];
    for (int side = 0; side < 2; side++) {
        factors[side] = weft_rewrite(&(weft_rewriter){.ir = ir, .rule = pad_rule, .data = &p}, product->factors[side]);
        if (weft_uses(factors[side], p.old->var))
            return false;
    }
    weft_replace_product(ir, stage, product, &loop, factors);
    return true;
}

static bool lies_last(const weft_buffer *buffer, int axis)
{
    bool fits = buffer->align_bytes >= WEFT_FULL_ALIGN_BYTES && weft_is_int(buffer->strides[axis], 1);
    for (int k = 0; k < buffer->rank; k++)
        fits &= k == axis || (buffer->strides[k]->least >= 0 &&
                              WEFT_MIN(weft_known_divisor(buffer->strides[k]), WEFT_FULL_ALIGN_BYTES) *
                                      weft_types[buffer->type].bytes >=
                                  WEFT_FULL_ALIGN_BYTES);
    return fits;
}

/* Returns a stage that copies the array with this axis last, and makes `read` read the copy. */
static weft_stage *copy_turned(weft_ir *ir, const weft_expr **read, int axis)
{
    const weft_buffer *from = (*read)->buffer;
    const weft_expr *dims[WEFT_MAX_RANK], *there[WEFT_MAX_RANK], *here[WEFT_MAX_RANK];
    weft_stage *copy = WEFT_NEW(ir->arena, weft_stage);
    int last = from->rank - 1, unit = WEFT_FULL_ALIGN_BYTES / weft_types[from->type].bytes;
    for (int k = 0; k <= last; k++) {
        int old = k == last ? axis : k + (k >= axis);
        dims[k] = k < last ? from->dims[old] : weft_muli(ir, weft_ceil_div(ir, from->dims[old], unit), unit);
        there[old] = weft_add_axis(ir, copy, weft_format(ir->arena, "i%d", old), from->dims[old])->expr;
        here[k] = (*read)->args[old];
    }
    weft_buffer *turned = weft_new_temporary(ir, "turned", from->type, from->rank, dims);
    turned->dims[last] = from->dims[axis];
    weft_add_store(ir, copy, turned, weft_read(ir, from, there, NULL));
    copy->why = "copies a factor with its channels last, so that TMA can fetch its tiles";
    *read = weft_read(ir, turned, here, NULL);
    return copy;
}

bool weft_put_channel_last(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_stage *copies[2])
{
    const weft_loop *loop = product->loop->loop;
    channel c = find_channel(ir, product, false);
    if (c.extent < LEAST_TURNED_CHANNELS)
        return false;
    const weft_expr *others = weft_divi(ir, loop->index->expr, c.extent), *factors[2];
    const weft_expr *digits = weft_add(ir, weft_muli(ir, weft_divi(ir, others, c.unit), c.extent),
                                       weft_modi(ir, loop->index->expr, c.extent));
    const weft_expr *old = weft_add(ir, weft_muli(ir, digits, c.unit), weft_modi(ir, others, c.unit));
    for (int side = 0; side < 2; side++) {
        factors[side] = weft_substitute1(ir, product->factors[side], loop->index, old);
        if (factors[side]->kind != WEFT_EXPR_READ)
            return false;
        if (copies)
            copies[side] =
                lies_last(factors[side]->buffer, c.axes[side]) ? NULL : copy_turned(ir, &factors[side], c.axes[side]);
    }
    weft_replace_product(ir, stage, product, loop, factors);
    return true;
}
