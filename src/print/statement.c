/* The statements of a function. */
#include "base/number.h"
#include "print/printer.h"

#include <inttypes.h>

static void put_let(weft_printer *p, const weft_stmt *s)
{
    weft_code code = weft_value(p, s->value);
    weft_type type = weft_held_as(p, s->var->expr, code.lanes);
    if (weft_held_as(p, s->value, code.lanes) == WEFT_I32)
        type = WEFT_I32;
    if (!code.is_mask && (code.lanes > 1 || code.type == WEFT_I64))
        code = weft_code_as(p, code, type, code.lanes);
    else if (!code.is_mask)
        code.type = type;
    weft_bind_value(p, s->var->expr, weft_define(p, weft_take_name(p, s->var->name), code));
}

static void put_declaration(weft_printer *p, const weft_buffer *buffer)
{
    int lanes = weft_buffer_lanes(p, buffer);
    const char *alignment = "";
    if (lanes == 1 && buffer->align_bytes > weft_types[buffer->type].bytes)
        alignment = weft_format(p->arena, " __attribute__((aligned(%d)))", buffer->align_bytes);
    weft_put_line(p, "%s%s %s[%" PRId64 "]%s;", buffer->is_volatile ? "volatile " : "",
                  weft_spell_type(p, buffer->type, lanes), weft_bind_buffer(p, buffer, buffer->name),
                  WEFT_MAX(buffer->count / lanes, 1), alignment);
}

static void put_store(weft_printer *p, const weft_stmt *s)
{
    const char *value = weft_value(p, s->value).text;
    if (weft_buffer_lanes(p, s->buffer) > 1 && !weft_types[s->buffer->type].is_float)
        value = weft_format(p->arena, "%s(%s)", weft_helper_name(p, "alone", s->buffer->type, 1), value);
    weft_put_line(p, "%s = %s;", weft_element(p, s->buffer, s->offset), value);
}

bool weft_adds_atomically(const weft_printer *p, const weft_buffer *buffer)
{
    return !weft_prints(p, WEFT_DIALECT_C) || (buffer->space == WEFT_SPACE_GLOBAL && p->is_parallel);
}

static void put_atomic_add(weft_printer *p, const weft_stmt *s)
{
    const char *value = weft_value(p, s->value).text, *element = weft_element(p, s->buffer, s->offset);
    bool is_global = s->buffer->space == WEFT_SPACE_GLOBAL;
    const char *verb = weft_adds_atomically(p, s->buffer) ? "atomic_add" : "add_to", *space = "";
    if (weft_prints(p, WEFT_DIALECT_OPENCL))
        space = is_global ? "__global, " : "__local, ";
    weft_put_line(p, "%s(%s&%s, %s);", weft_helper_name(p, verb, s->buffer->type, 1), space, element, value);
}

static void put_filling(weft_printer *p, const weft_stmt *s, const char *to, const char *piece)
{
    const weft_expr *filling = s->value->args[2];
    if (piece && weft_is_const(filling) && weft_number_to_bits(filling->type, filling->value) == 0) {
        weft_put_line(p, "*(%s *)&%s = %s();", piece, to, piece);
        return;
    }
    const char *value = weft_named_value(p, filling).text, *k = weft_take_name(p, "k");
    weft_put_line(p, "%s", p->dialect->unroll);
    weft_put_line(p, "for (int %s = 0; %s < %d; %s++)", k, k, s->count, k);
    weft_put_line(p, "    (&%s)[%s] = %s;", to, k, value);
}

static void put_copy(weft_printer *p, const weft_stmt *s)
{
    const weft_expr *load = s->value;
    int bytes = s->count * weft_types[s->buffer->type].bytes, mark = 0;
    const char *to = weft_element(p, s->buffer, s->offset), *from = weft_element(p, load->buffer, load->args[0]);
    const char *piece = weft_prints(p, WEFT_DIALECT_OPENCL) ? NULL : weft_format(p->arena, "weft_bytes%d", bytes);
    if (load->count > 1) {
        weft_put_line(p, "if (%s) {", weft_value(p, load->args[1]).text);
        mark = weft_open_scope(p);
    }
    if (s->count == 1)
        weft_put_line(p, "%s = %s;", to, from);
    else if (piece)
        weft_put_line(p, "*(%s *)&%s = *(const %s *)&%s;", piece, to, piece, from);
    else
        weft_put_line(p, "vstore%d(vload%d(0, &%s), 0, &%s);", s->count, s->count, from, to);
    if (load->count > 1) {
        weft_close_scope(p, mark, "} else {");
        mark = weft_open_scope(p);
        put_filling(p, s, to, piece);
        weft_close_scope(p, mark, "}");
    }
}

/* The counter passes the limit by up to a step, so its variable's range is not enough to go by. */
weft_type weft_counter_type(const weft_printer *p, const weft_stmt *s, const weft_expr *step)
{
    if (s->var->type != WEFT_I64)
        return s->var->type;
    bool fits = weft_held_as(p, s->value, 1) == WEFT_I32 && weft_fits_i32(s->limit) && weft_fits_i32(step) &&
                s->limit->most + step->most <= INT32_MAX;
    return fits ? WEFT_I32 : WEFT_I64;
}

static void put_loop_pragma(weft_printer *p, const weft_stmt *s, const weft_expr *step)
{
    int64_t times = s->unroll;
    if (s->loop_kind == WEFT_FOR_PARALLEL) {
        if (p->is_parallel)
            weft_put_line(p, "#pragma omp for schedule(%s) nowait", s->on_demand ? "dynamic" : "static");
        return;
    }
    if (s->loop_kind != WEFT_FOR_SERIAL && !weft_prints(p, WEFT_DIALECT_C)) {
        weft_append(&p->out, "%s\n", p->dialect->unroll); /* Not indented: these are a sixth of the lines. */
        return;
    }
    if (s->loop_kind != WEFT_FOR_SERIAL)
        times = (s->limit->most - s->value->least + step->least - 1) / step->least;
    if (times > 0)
        weft_put_line(p, "%s %" PRId64, p->dialect->unroll, times);
}

static const char *loop_bound(weft_printer *p, const weft_expr *e)
{
    return (e->count > 0 ? weft_named_value(p, e) : weft_value(p, e)).text;
}

static bool is_rolled(const weft_stmt *s)
{
    return s->kind == WEFT_STMT_FOR && (s->loop_kind == WEFT_FOR_SERIAL || s->loop_kind == WEFT_FOR_PARALLEL);
}

/* Whether the block stores something, leaving aside the rolled loops in it. */
static bool stores_directly(weft_block block)
{
    WEFT_EACH (each, block) {
        const weft_stmt *s = *each;
        if (s->kind == WEFT_STMT_STORE || s->kind == WEFT_STMT_ADD ||
            (!is_rolled(s) && (stores_directly(s->body) || stores_directly(s->otherwise))))
            return true;
    }
    return false;
}

static void put_loop(weft_printer *p, const weft_stmt *s)
{
    const weft_expr *step = s->step ? s->step : weft_int(p->ir, 1);
    const char *first = weft_value(p, s->value).text, *limit = loop_bound(p, s->limit), *stride = loop_bound(p, step);
    weft_type type = weft_counter_type(p, s, step);
    put_loop_pragma(p, s, step);
    int mark = p->names.count;
    weft_code counter = weft_code_of(WEFT_BINDS_ATOM, type, 1, weft_take_name(p, s->var->name));
    counter.is_name = true;
    weft_bind_value(p, s->var->expr, counter);
    weft_put_line(p, "for (%s %s = %s; %s < %s; %s%s%s) {", weft_spell_type(p, type, 1), counter.text, first,
                  counter.text, limit, counter.text,
                  weft_is_int(step, 1) ? "++" : " += ", weft_is_int(step, 1) ? "" : stride);
    weft_open_scope(p);
    /* The schedule chooses the vectors. GCC 12's own are wrong for sums of floats that are read backwards, for sums of
     * integers that are added to later, and for some conditional reads with gaps. */
    if (weft_prints(p, WEFT_DIALECT_C) && is_rolled(s) && stores_directly(s->body))
        weft_put_line(p, "__asm__(\"\"); /* Not for GCC to vectorise. */");
    weft_put_block(p, s->body);
    weft_close_scope(p, mark, "}");
}

static bool has_barrier(weft_block block)
{
    WEFT_EACH (s, block) {
        if ((*s)->kind == WEFT_STMT_BARRIER || has_barrier((*s)->body) || has_barrier((*s)->otherwise))
            return true;
    }
    return false;
}

static void put_if(weft_printer *p, const weft_stmt *s)
{
    weft_put_line(p, "if (%s) {", weft_value(p, s->value).text);
    int mark = weft_open_scope(p);
    weft_put_block(p, s->body);
    if (s->otherwise.count) {
        weft_close_scope(p, mark, "} else {");
        weft_open_scope(p);
        weft_put_block(p, s->otherwise);
    }
    weft_close_scope(p, mark, "}");
    /* Without it, PoCL miscompiles what follows a barrier that a block may skip. */
    if (weft_prints(p, WEFT_DIALECT_OPENCL) && (has_barrier(s->body) || has_barrier(s->otherwise)))
        weft_put_line(p, "%s", p->dialect->barrier);
}

void weft_put_plain_statement(weft_printer *p, const weft_stmt *s)
{
    switch (s->kind) {
    case WEFT_STMT_LET: put_let(p, s); break;
    case WEFT_STMT_DECLARE: put_declaration(p, s->buffer); break;
    case WEFT_STMT_STORE: put_store(p, s); break;
    case WEFT_STMT_ADD: put_atomic_add(p, s); break;
    case WEFT_STMT_COPY: put_copy(p, s); break;
    case WEFT_STMT_CALL: weft_put_line(p, "%s;", weft_value(p, s->value).text); break;
    case WEFT_STMT_IF: put_if(p, s); break;
    case WEFT_STMT_COMMENT: weft_put_line(p, "/* %s */", s->text); break;
    case WEFT_STMT_BARRIER:
        if (*p->dialect->barrier)
            weft_put_line(p, "%s", p->dialect->barrier);
        break;
    case WEFT_STMT_FOR:
        if (s->loop_kind == WEFT_FOR_VECTOR && weft_prints(p, WEFT_DIALECT_C) && s->limit->least > 1)
            weft_put_vector_loop(p, s);
        else
            put_loop(p, s);
    }
}

void weft_put_block(weft_printer *p, weft_block block)
{
    WEFT_EACH (each, block) {
        const weft_stmt *s = *each;
        const weft_expr *const roots[] = {s->offset, s->value, s->limit, s->step};
        weft_begin_statement(p);
        for (int k = 0; k < WEFT_COUNT(roots); k++)
            weft_count_uses(p, roots[k]);
        if (!p->lane || p->one_lane || !weft_put_vector_statement(p, s))
            weft_put_plain_statement(p, s);
    }
}
