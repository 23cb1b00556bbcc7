#include "stage/complex.h"

#include "stage/sums.h"

enum { DEEPEST_PRODUCT = 8 };

#define PLACEHOLDER WEFT_OP_SIGMOID /* No stage holds one. Its operand is any operation on the two parts. */

typedef struct {
    const weft_expr *factors[2];
    int sign;
} monomial;

static const weft_expr *with_sign(weft_ir *ir, int sign, const weft_expr *e)
{
    return sign > 0 ? e : weft_operate(ir, WEFT_OP_NEG, e->type, &e);
}

static monomial monomial_of(const weft_expr *e, int sign)
{
    monomial m = {{e->args[0], e->args[1]}, sign};
    for (int k = 0; k < 2; k++)
        for (; weft_is_op(m.factors[k], WEFT_OP_NEG); m.sign = -m.sign)
            m.factors[k] = m.factors[k]->args[0];
    return m;
}

/* The number of products that e adds up, if it is 1 or 2; else 0. */
static int find_monomials(const weft_expr *e, int sign, int room, monomial *found)
{
    if (weft_is_op(e, WEFT_OP_NEG))
        return find_monomials(e->args[0], -sign, room, found);
    bool multiplies = weft_is_op(e, WEFT_OP_MUL) || weft_is_op(e, WEFT_OP_FMA);
    if (multiplies)
        *found = monomial_of(e, sign);
    if (weft_is_op(e, WEFT_OP_MUL))
        return 1;
    bool adds = weft_is_op(e, WEFT_OP_ADD) || weft_is_op(e, WEFT_OP_SUB);
    if (room < 2 || !(multiplies || (adds && find_monomials(e->args[0], sign, 1, found))))
        return 0;
    return 2 * find_monomials(e->args[e->count - 1], e->op == WEFT_OP_SUB ? -sign : sign, 1, found + 1);
}

static bool multiplies(monomial m, const weft_expr *a, const weft_expr *b)
{
    return (m.factors[0] == a && m.factors[1] == b) || (m.factors[0] == b && m.factors[1] == a);
}

static const weft_expr *placeholder(weft_ir *ir, const weft_expr *real, const weft_expr *imaginary)
{
    const weft_expr *both = weft_raw_op(ir, WEFT_OP_ATAN2, real->type, (const weft_expr *[]){real, imaginary});
    return weft_raw_op(ir, PLACEHOLDER, real->type, &both);
}

static const weft_expr *factorise(weft_ir *ir, const weft_expr *real, const weft_expr *imaginary, int depth)
{
    monomial re[2], im[2];
    int count = depth ? find_monomials(real, 1, 2, re) : 0;
    count = count == find_monomials(imaginary, 1, 2, im) ? count : 0;
    for (int way = 0; count && way < 4; way++) {
        int first = way / 2, second = way % 2;
        if (count == 1 && re->factors[first] == im->factors[second]) { /* A real factor. */
            const weft_expr *rest = factorise(ir, with_sign(ir, re->sign, re->factors[!first]),
                                              with_sign(ir, im->sign, im->factors[!second]), depth - 1);
            return weft_mul(ir, re->factors[first], rest);
        }
        if (count == 1)
            continue;
        const weft_expr *a = re[0].factors[0], *c = re[0].factors[1];
        const weft_expr *b = re[1].factors[first], *d = re[1].factors[!first];
        int of_d = im[second].sign, of_b = im[!second].sign * re[0].sign;
        if (multiplies(im[second], a, d) && multiplies(im[!second], b, c) && re[1].sign == -of_b * of_d) {
            const weft_expr *left = factorise(ir, a, with_sign(ir, of_b, b), depth - 1);
            return weft_mul(ir, left, factorise(ir, with_sign(ir, re[0].sign, c), with_sign(ir, of_d, d), depth - 1));
        }
    }
    return placeholder(ir, real, imaginary);
}

const weft_expr *weft_sum_of_placeholders(weft_ir *ir, const weft_loop *loop)
{
    bool is_complex = loop->terms && loop->width == 2;
    for (int k = 0; is_complex && k < 2; k++)
        is_complex = weft_types[loop->terms[k]->type].is_float && loop->terms[k]->type == loop->terms[0]->type &&
                     loop->first[k] == weft_zero(ir, loop->terms[k]->type) && weft_reduces_by(ir, loop, k, WEFT_OP_ADD);
    const weft_expr *term = is_complex ? factorise(ir, loop->terms[0], loop->terms[1], DEEPEST_PRODUCT) : NULL;
    if (!term || !weft_is_op(term, WEFT_OP_MUL))
        return NULL;
    return weft_result(ir, weft_plain_reduction(ir, "sum", WEFT_OP_ADD, loop->index, term), 0);
}

static bool is_real(weft_ir *ir, const weft_expr *e)
{
    weft_exprs operations = weft_glance(ir, &e, 1, WEFT_EXPR_OP);
    WEFT_EACH (each, operations) {
        if ((*each)->op == PLACEHOLDER)
            return false;
    }
    return true;
}

static const weft_expr *multiply_add(weft_ir *ir, const weft_expr *a, const weft_expr *b, const weft_expr *c)
{
    return weft_operate(ir, WEFT_OP_FMA, a->type, (const weft_expr *[]){a, b, c});
}

void weft_resolve_placeholders(weft_ir *ir, const weft_loop *like, const weft_expr *e, const weft_expr *parts[2])
{
    const weft_expr *of[3][2];
    if (weft_is_op(e, PLACEHOLDER)) {
        for (int k = 0; k < 2; k++)
            parts[k] = e->args[0]->args[k];
        return;
    }
    if (e->kind == WEFT_EXPR_RESULT) {
        const weft_loop *own = e->args[0]->loop;
        weft_resolve_placeholders(ir, like, own->terms[0], of[0]);
        const weft_expr *sums = weft_reduce_over(ir, like, own->index, of[0]);
        for (int k = 0; k < 2; k++)
            parts[k] = weft_result(ir, sums, k);
        return;
    }
    int complex_count = 0;
    for (int arg = 0; arg < e->count; arg++) {
        of[arg][0] = of[arg][1] = e->args[arg];
        if (is_real(ir, e->args[arg]))
            continue;
        weft_resolve_placeholders(ir, like, e->args[arg], of[arg]);
        complex_count++;
    }
    if (complex_count == 2) { /* A product. */
        parts[0] = multiply_add(ir, with_sign(ir, -1, of[0][1]), of[1][1], weft_mul(ir, of[0][0], of[1][0]));
        parts[1] = multiply_add(ir, of[0][1], of[1][0], weft_mul(ir, of[0][0], of[1][1]));
        return;
    }
    for (int k = 0; k < 2; k++) { /* It scales both parts, negates them, or chooses between them and 0. */
        const weft_expr *args[3];
        for (int arg = 0; arg < e->count; arg++)
            args[arg] = of[arg][k];
        parts[k] = weft_rebuild(ir, e, args);
    }
}
