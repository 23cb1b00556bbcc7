/* The CPU's vector loops, in the vector extensions of GCC and clang. What has no vector form goes lane by lane. */
#include "print/printer.h"

enum { STREAM_ALIGN_BYTES = 16 };

int weft_buffer_lanes(const weft_printer *p, const weft_buffer *buffer)
{
    return weft_prints(p, WEFT_DIALECT_C) && buffer->space == WEFT_SPACE_REGISTER ? WEFT_MAX(buffer->lanes, 1) : 1;
}

/* The first lane's offset, if the others follow it in a way that one access can serve; else NULL. */
static const weft_expr *first_of_run(weft_printer *p, const weft_buffer *buffer, const weft_expr *offset)
{
    int64_t step;
    if (!weft_coefficient(offset, p->lane, &step) || step != 1)
        return NULL;
    const weft_expr *first = weft_substitute1(p->ir, offset, p->lane, weft_int(p->ir, 0));
    int lanes = weft_buffer_lanes(p, buffer);
    if (weft_varies(p, first) || (lanes > 1 && (lanes != p->lanes || weft_known_divisor(first) < lanes)))
        return NULL;
    return first;
}

static const char *vector_at(weft_printer *p, const weft_buffer *buffer, const weft_expr *first, int lanes)
{
    const char *name = weft_buffer_name(p, buffer);
    if (weft_buffer_lanes(p, buffer) > 1)
        return weft_format(p->arena, "%s[%s]", name, weft_value(p, weft_divi(p->ir, first, lanes)).text);
    return weft_format(p->arena, "*(%s *)&%s[%s]", weft_helper_name(p, "loose", buffer->type, lanes), name,
                       weft_value(p, first).text);
}

static int open_lanes(weft_printer *p)
{
    int mark = p->names.count;
    p->one_lane = weft_take_name(p, "lane");
    weft_put_line(p, "for (int %s = 0; %s < %d; %s++) {", p->one_lane, p->one_lane, p->lanes, p->one_lane);
    weft_open_scope(p);
    return mark;
}

static void close_lanes(weft_printer *p, int mark)
{
    p->one_lane = NULL;
    weft_close_scope(p, mark, "}");
}

weft_code weft_lane_by_lane(weft_printer *p, const weft_expr *e)
{
    for (int k = 0; e->kind == WEFT_EXPR_OP && k < e->count; k++)
        if (e->args[k]->count > 0)
            weft_named_value(p, e->args[k]);
    /* GCC 12 takes comparisons that are put into a vector one by one for their mask, so that true becomes -1. */
    weft_type type = weft_held_as(p, e, p->lanes);
    weft_code each = weft_code_of(WEFT_BINDS_ATOM, type, p->lanes, weft_take_temporary(p));
    weft_put_line(p, "%s %s[%d];", weft_spell_type(p, type, 1), each.text, p->lanes);
    if (e->kind == WEFT_EXPR_LOAD && e->count > 1) /* Unrolled, a stencil's branches would take minutes to compile. */
        weft_put_line(p, "%s 1", p->dialect->unroll);
    int mark = open_lanes(p);
    const char *value = weft_value(p, e).text;
    weft_put_line(p, "%s[%s] = %s;", each.text, p->one_lane, value);
    close_lanes(p, mark);
    weft_code code = weft_define(p, weft_take_temporary(p), weft_code_helper(p, "join", type, each));
    weft_bind_value(p, e, code);
    return code;
}

/* A run that some lanes may not read, as at the end of a row. */
static weft_code masked_load(weft_printer *p, const weft_expr *load, const weft_expr *first)
{
    const char *name = weft_helper_name(p, "load_some", load->type, p->lanes);
    if (weft_buffer_lanes(p, load->buffer) > 1 || !weft_has_helper(p, name))
        return weft_lane_by_lane(p, load);
    const char *start = weft_format(p->arena, "&%s", weft_element(p, load->buffer, first));
    weft_code args[3] = {weft_code_of(WEFT_BINDS_PREFIX, load->type, 1, start)};
    args[1] = weft_code_mask(p, weft_value(p, load->args[1]), load->type, p->lanes);
    args[2] = weft_code_as(p, weft_value(p, load->args[2]), load->type, p->lanes);
    return weft_code_call(p, load->type, name, WEFT_COUNT(args), args);
}

static weft_code load_run(weft_printer *p, const weft_buffer *buffer, const weft_expr *first, int lanes)
{
    weft_code code = weft_code_of(WEFT_BINDS_PREFIX, buffer->type, lanes, vector_at(p, buffer, first, lanes));
    if (weft_buffer_lanes(p, buffer) > 1)
        return code;
    /* To GCC, a loosely aligned vector is of another type. */
    return weft_code_prefix(p, weft_format(p->arena, "(%s)", weft_spell_type(p, buffer->type, lanes)), code);
}

/* Lanes that all come from one vector of registers. No text if they do not. */
static weft_code permute_registers(weft_printer *p, const weft_buffer *buffer, const weft_expr *offset)
{
    const weft_expr *first = weft_substitute1(p->ir, offset, p->lane, weft_int(p->ir, 0));
    const weft_expr *start = weft_muli(p->ir, weft_divi(p->ir, first, p->lanes), p->lanes);
    weft_text places = {.arena = p->arena};
    for (int k = 0; k < p->lanes; k++) {
        const weft_expr *place = weft_sub(p->ir, weft_substitute1(p->ir, offset, p->lane, weft_int(p->ir, k)), start);
        if (buffer->lanes != p->lanes || !weft_is_const(place) || place->value.i < 0 || place->value.i >= p->lanes)
            return (weft_code){0};
        weft_append(&places, ", %d", (int)place->value.i);
    }
    const char *vector = vector_at(p, buffer, start, p->lanes), *type = weft_spell_type(p, buffer->type, p->lanes);
    return weft_code_of(WEFT_BINDS_ATOM, buffer->type, p->lanes,
                        weft_format(p->arena, "weft_shuffle(%s, %s, %s%s)", type, vector, vector, places.bytes));
}

/* Lanes that lie close together in a fixed pattern, such as every third or each twice, are picked from two runs. These
 * start at the lowest and end at the highest, so they stay within the array. No text if there is no such pattern. */
static weft_code load_pattern(weft_printer *p, const weft_buffer *buffer, const weft_expr *offset)
{
    const weft_expr *first = weft_substitute1(p->ir, offset, p->lane, weft_int(p->ir, 0));
    int64_t *places = WEFT_NEW_ARRAY(p->arena, int64_t, p->lanes), least = 0, most = 0;
    if (weft_varies(p, first))
        return (weft_code){0};
    if (weft_buffer_lanes(p, buffer) > 1)
        return permute_registers(p, buffer, offset);
    for (int k = 1; k < p->lanes; k++) {
        const weft_expr *gap = weft_sub(p->ir, weft_substitute1(p->ir, offset, p->lane, weft_int(p->ir, k)), first);
        if (!weft_is_const(gap) || !weft_fits_i32(gap))
            return (weft_code){0};
        places[k] = gap->value.i;
        least = WEFT_MIN(least, places[k]);
        most = WEFT_MAX(most, places[k]);
    }
    int64_t span = most - least + 1, width = INT64_C(1) << (63 - __builtin_clzll(span));
    if (width < 2 || width > 2LL * p->lanes || width * weft_types[buffer->type].bytes > p->machine->simd_bytes)
        return (weft_code){0};
    weft_text text = {.arena = p->arena};
    weft_append(&text, "weft_shuffle(%s", weft_spell_type(p, buffer->type, p->lanes));
    weft_append(&text, ", %s", load_run(p, buffer, weft_addi(p->ir, first, least), (int)width).text);
    weft_append(&text, ", %s", load_run(p, buffer, weft_addi(p->ir, first, most + 1 - width), (int)width).text);
    for (const int64_t *place = places; place < places + p->lanes; place++)
        weft_append(&text, ", %d", (int)(*place - least < width ? *place - least : *place - most - 1 + 2 * width));
    weft_append(&text, ")");
    return weft_code_of(WEFT_BINDS_ATOM, buffer->type, p->lanes, weft_text_string(&text));
}

weft_code weft_vector_load(weft_printer *p, const weft_expr *load)
{
    const weft_expr *first = first_of_run(p, load->buffer, load->args[0]);
    if (load->count > 1 && weft_varies(p, load->args[1]))
        return first ? masked_load(p, load, first) : weft_lane_by_lane(p, load);
    weft_code code = first ? load_run(p, load->buffer, first, p->lanes) : load_pattern(p, load->buffer, load->args[0]);
    if (!code.text)
        return weft_lane_by_lane(p, load);
    if (load->type == WEFT_BOOL && load->buffer->space == WEFT_SPACE_GLOBAL)
        code = weft_is_nonzero(p, code);
    if (load->count == 1)
        return code;
    weft_code condition = weft_value(p, load->args[1]);
    return weft_code_choice(p, condition, code, weft_code_as(p, weft_value(p, load->args[2]), load->type, p->lanes));
}

/* The end of a row of dynamic length. With a constant length, the lanes that count become plain stores. */
static bool put_masked_store(weft_printer *p, const weft_stmt *branch)
{
    const weft_stmt *s = branch->body.count == 1 && !branch->otherwise.count ? branch->body.items[0] : NULL;
    if (!s || s->kind != WEFT_STMT_STORE || !weft_uses_role(branch->value, WEFT_VAR_SIZE) ||
        weft_buffer_lanes(p, s->buffer) > 1 ||
        (s->value->count && (s->value->kind != WEFT_EXPR_LOAD || s->value->buffer->space != WEFT_SPACE_REGISTER)))
        return false;
    weft_type type = s->buffer->type;
    const weft_expr *first = first_of_run(p, s->buffer, s->offset);
    const char *name = weft_helper_name(p, "store_some", type, p->lanes);
    if (!first || first->has_memory || !weft_has_helper(p, name))
        return false;
    const char *mask = weft_code_mask(p, weft_value(p, branch->value), type, p->lanes).text;
    const char *value = weft_code_as(p, weft_value(p, s->value), type, p->lanes).text;
    weft_put_line(p, "%s(&%s, %s, %s);", name, weft_element(p, s->buffer, first), mask, value);
    return true;
}

bool weft_put_vector_statement(weft_printer *p, const weft_stmt *s)
{
    if (s->kind == WEFT_STMT_LET || (s->kind == WEFT_STMT_IF && !weft_varies(p, s->value)))
        return false;
    if (s->kind == WEFT_STMT_IF && put_masked_store(p, s))
        return true;
    bool adds = s->kind == WEFT_STMT_ADD && !weft_adds_atomically(p, s->buffer);
    const weft_expr *first = s->kind == WEFT_STMT_STORE || adds ? first_of_run(p, s->buffer, s->offset) : NULL;
    if (first && adds) { /* Unsigned, integers wrap. */
        weft_type type = s->buffer->type, as = weft_types[type].is_float ? type : weft_integer_like(type, false);
        const char *value = weft_code_as(p, weft_value(p, s->value), as, p->lanes).text;
        weft_put_line(p, "*(%s *)&%s += %s;", weft_helper_name(p, "loose", as, p->lanes),
                      weft_element(p, s->buffer, first), value);
        return true;
    }
    if (first) {
        const char *value = weft_code_as(p, weft_value(p, s->value), s->buffer->type, p->lanes).text;
        const char *stream = weft_helper_name(p, "stream", s->buffer->type, p->lanes);
        int bytes = weft_types[s->buffer->type].bytes;
        if (p->streams && s->buffer->space == WEFT_SPACE_GLOBAL && s->buffer->align_bytes >= STREAM_ALIGN_BYTES &&
            WEFT_MIN(weft_known_divisor(first), p->lanes) * bytes >= STREAM_ALIGN_BYTES && weft_has_helper(p, stream))
            weft_put_line(p, "%s(&%s, %s);", stream, weft_element(p, s->buffer, first), value);
        else
            weft_put_line(p, "%s = %s;", vector_at(p, s->buffer, first, p->lanes), value);
        return true;
    }
    if (s->kind != WEFT_STMT_IF && s->value->kind == WEFT_EXPR_OP)
        weft_named_value(p, s->value);
    int mark = open_lanes(p);
    weft_put_plain_statement(p, s);
    close_lanes(p, mark);
    return true;
}

void weft_put_vector_loop(weft_printer *p, const weft_stmt *loop)
{
    p->lane = loop->var;
    p->lanes = (int)loop->limit->value.i;
    weft_put_line(p, "{");
    int mark = weft_open_scope(p);
    weft_put_block(p, loop->body);
    weft_close_scope(p, mark, "}");
    p->lane = NULL;
}
