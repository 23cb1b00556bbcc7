/* A product of bytes less their zero points, as in a quantised layer. The matrix units take bytes, and not their
 * differences, so the sum is multiplied out: into the product of the bytes, and the sums of each. That is exact. */
#include "stage/product.h"
#include "stage/sums.h"

typedef struct {
    const weft_expr *byte, *offset; /* The factor is their sum. The second is NULL, or the same at every step. */
} factor;

static bool is_byte(const weft_expr *e)
{
    return weft_is_op(e, WEFT_OP_CAST) && weft_types[e->args[0]->type].bytes == 1;
}

static bool match_factor(weft_ir *ir, const weft_expr *e, const weft_var *index, bool may_wrap, factor *out)
{
    *out = (factor){e, NULL};
    if (is_byte(e) || (!weft_is_op(e, WEFT_OP_ADD) && !weft_is_op(e, WEFT_OP_SUB)) || !(e->exact || may_wrap))
        return is_byte(e);
    int side = e->op == WEFT_OP_ADD && !weft_uses(e->args[0], index);
    *out = (factor){e->args[side], e->args[!side]};
    if (e->op == WEFT_OP_SUB)
        out->offset = weft_sub(ir, weft_zero(ir, e->type), out->offset);
    return is_byte(out->byte) && !weft_uses(out->offset, index) && (may_wrap || e->args[!side]->least > INT32_MIN);
}

static const weft_expr *sum_of(weft_ir *ir, const weft_loop *like, const weft_expr *term)
{
    const weft_var *index = weft_index_like(ir, like->index, like->lo, like->hi);
    term = weft_convert(ir, like->terms[0]->type, weft_substitute1(ir, term, like->index, index->expr));
    return weft_result(ir, weft_reduce_over(ir, like, index, &term), 0);
}

const weft_expr *weft_multiply_out_offsets(weft_ir *ir, const weft_loop *loop)
{
    const weft_expr *term = weft_unwidened_term(loop->terms[0]);
    weft_type type = loop->terms[0]->type;
    bool may_wrap = type == term->type; /* The sum then wraps as its terms do. */
    factor both[2];
    if (term->type != WEFT_I32 || !weft_is_op(term, WEFT_OP_MUL) || !(term->exact || may_wrap) ||
        !match_factor(ir, term->args[0], loop->index, may_wrap, &both[0]) ||
        !match_factor(ir, term->args[1], loop->index, may_wrap, &both[1]) || (!both[0].offset && !both[1].offset) ||
        !weft_varies_alone(loop, both[0].byte, both[1].byte) || !weft_varies_alone(loop, both[1].byte, both[0].byte))
        return NULL;
    const weft_expr *bytes[] = {both[0].byte, both[1].byte};
    const weft_expr *sum = weft_result(ir, weft_sum_of_products(ir, loop, bytes), 0);
    const weft_expr *rest = weft_convert(ir, type, weft_max(ir, weft_sub(ir, loop->hi, loop->lo), weft_int(ir, 0)));
    for (int k = 0; k < 2; k++) {
        const weft_expr *offset = both[k].offset ? weft_convert(ir, type, both[k].offset) : weft_zero(ir, type);
        sum = both[k].offset ? weft_add(ir, sum, weft_mul(ir, offset, sum_of(ir, loop, bytes[!k]))) : sum;
        rest = weft_mul(ir, rest, offset);
    }
    return weft_add(ir, sum, rest);
}
