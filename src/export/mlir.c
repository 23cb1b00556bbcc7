/* MLIR: a linalg.generic on tensors for each sweep. */
#include "base/number.h"
#include "export/scalar.h"
#include "ir/affine.h"
#include "print/print.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

extern const char weft_primitives_mlir[];

typedef struct {
    weft_coder coder;      /* First, so that a callback finds the rest. */
    weft_expr_map tensors; /* The latest value of each array, by the ADDRESS of its first element. */
} writer;

/* The parts of a linalg.generic, each a list with commas. */
typedef struct {
    weft_text maps, values, types, scalars;
    bool is_plain[WEFT_SWEEP_AXES]; /* Some operand has the axis as a subscript of its own, and so gives its extent. */
    const char *dims;
} operands;

static const char *literal(weft_arena *arena, weft_type type, weft_number value)
{
    if (!weft_types[type].is_float)
        return weft_format(arena, "%" PRId64, value.i);
    const char *digits = isfinite(value.f) ? weft_float_digits(arena, WEFT_F64, value.f) : "";
    /* Without a point, MLIR takes only the bits. */
    return strchr(digits, '.') ? digits : weft_format(arena, "0x%" PRIX64, weft_number_to_bits(type, value));
}

static weft_value constant(weft_coder *c, weft_type type, weft_number value)
{
    return weft_code_define(c, type, "arith.constant %s : %s", literal(c->out.arena, type, value),
                            c->spelling->types[type]);
}

static const char *tensor_type(const weft_coder *c, weft_type type, int rank, const int64_t *dims)
{
    weft_text text = {.arena = c->out.arena};
    for (int k = 0; k < rank; k++)
        weft_append(&text, "%" PRId64 "x", dims[k]);
    return weft_format(text.arena, "tensor<%s%s>", weft_text_string(&text), c->spelling->types[type]);
}

static const char *type_of(const weft_coder *c, const weft_buffer *array)
{
    int64_t dims[WEFT_MAX_RANK];
    for (int k = 0; k < array->rank; k++)
        dims[k] = array->dims[k]->value.i;
    return tensor_type(c, array->type, array->rank, dims);
}

static const weft_expr *key_of(const writer *w, const weft_buffer *array)
{
    return weft_address(w->coder.all->ir, array, weft_int(w->coder.all->ir, 0));
}

static const char *tensor_of(const writer *w, const weft_buffer *array)
{
    const char *latest = weft_map_get(&w->tensors, key_of(w, array));
    return latest ? latest : weft_format(w->coder.out.arena, "%%%s", weft_array_name(w->coder.all, array));
}

static void add_item(weft_text *list, const char *item)
{
    weft_append(list, "%s%s", list->length ? ", " : "", item);
}

static weft_value read(weft_coder *c, const weft_expr *e)
{
    weft_text at = {.arena = c->out.arena};
    for (int k = 0; k < e->buffer->rank; k++) {
        const char *subscript = weft_code_value(c, e->args[k]).text;
        add_item(&at, weft_code_define(c, WEFT_I64, "arith.index_cast %s : i64 to index", subscript).text);
    }
    return weft_code_define(c, e->type, "tensor.extract %s[%s] : %s", tensor_of((writer *)c, e->buffer),
                            weft_text_string(&at), type_of(c, e->buffer));
}

static const weft_spelling mlir = {
    weft_primitives_mlir,
    {"i8", "i8", "i8", "i16", "i16", "i32", "i32", "i64", "i64", "f16", "bf16", "f32", "f64", [WEFT_BIT] = "i1"},
    "%",
    "  ",
    constant,
    read};

static weft_value add_operand(weft_coder *c, operands *o, const char *map, const char *value, const char *type,
                              weft_type element)
{
    weft_value scalar = {weft_format(c->out.arena, "%%v%d", c->count++), element};
    add_item(&o->maps, weft_format(c->out.arena, "affine_map<(%s) -> (%s)>", o->dims, map));
    add_item(&o->values, value);
    add_item(&o->types, type);
    add_item(&o->scalars, weft_format(c->out.arena, "%s: %s", scalar.text, mlir.types[element]));
    return scalar;
}

static int position_of(const weft_sweep *sweep, const weft_expr *e)
{
    for (int a = 0; a < sweep->axis_count; a++)
        if (sweep->axes[a]->expr == e)
            return a;
    return -1;
}

/* A read whose subscripts grow linearly becomes an operand: the slice that it covers. Others stay in the body. */
static void take_read(writer *w, const weft_sweep *sweep, const weft_expr *e, operands *o)
{
    weft_coder *c = &w->coder;
    weft_text map = {.arena = c->out.arena}, starts = map, counts = map, steps = map;
    operands after = *o;
    int64_t dims[WEFT_MAX_RANK];
    for (int k = 0; k < e->buffer->rank; k++) {
        weft_affine sum = weft_affine_of(e->args[k]);
        add_item(&map, sum.count ? "" : "0");
        dims[k] = 1;
        for (int t = 0; t < sum.count; t++) {
            int a = position_of(sweep, sum.terms[t].atom);
            int64_t factor = sum.terms[t].factor;
            if (a < 0 || factor < 0)
                return;
            weft_append(&map, "%sd%d%s", t ? " + " : "", a,
                        factor > 1 ? weft_format(map.arena, " * %" PRId64, factor) : "");
            dims[k] += factor * (weft_extent(sweep->axes[a]) - 1);
            after.is_plain[a] |= sum.count == 1 && factor == 1;
        }
        weft_append(&starts, "%s%" PRId64, k ? ", " : "", sum.constant);
        weft_append(&counts, "%s%" PRId64, k ? ", " : "", dims[k]);
        add_item(&steps, "1");
    }
    const char *value = tensor_of(w, e->buffer), *whole = type_of(c, e->buffer);
    const char *type = tensor_type(c, e->type, e->buffer->rank, dims);
    if (strcmp(type, whole) != 0)
        value = weft_code_define(c, e->type, "tensor.extract_slice %s[%s] [%s] [%s] : %s to %s", value, starts.bytes,
                                 counts.bytes, steps.bytes, whole, type)
                    .text;
    *o = after;
    weft_code_bind(c, e, add_operand(c, o, weft_text_string(&map), value, type, e->type));
}

static void take_inputs(writer *w, const weft_sweep *sweep, operands *o)
{
    weft_coder *c = &w->coder;
    weft_exprs reads = weft_collect(c->all->ir, sweep->terms, sweep->width, WEFT_EXPR_READ);
    WEFT_EACH (each, reads)
        take_read(w, sweep, *each, o);
    for (int a = sweep->kept; a < sweep->axis_count; a++) {
        if (o->is_plain[a])
            continue;
        const char *type = tensor_type(c, WEFT_I8, 1, &(int64_t){weft_extent(sweep->axes[a])});
        const char *shape = weft_code_define(c, WEFT_I8, "tensor.empty() : %s", type).text;
        add_operand(c, o, weft_format(c->out.arena, "d%d", a), shape, type, WEFT_I8);
    }
}

static const char *first_tensor(weft_coder *c, const weft_sweep *sweep, int k)
{
    const char *type = type_of(c, sweep->arrays[k]);
    weft_value empty = weft_code_define(c, WEFT_I8, "tensor.empty() : %s", type);
    if (!sweep->reducer)
        return empty.text;
    weft_value first = constant(c, sweep->arrays[k]->type, sweep->reducer->first[k]->value);
    return weft_code_define(c, first.type, "linalg.fill ins(%s : %s) outs(%s : %s) -> %s", first.text,
                            mlir.types[first.type], empty.text, type, type)
        .text;
}

static bool needs_axis(const weft_coder *c, const weft_expr *e, const weft_var *axis, weft_expr_map *seen)
{
    if (!weft_uses(e, axis) || weft_map_get(&c->values, e) || weft_map_get(seen, e))
        return false;
    weft_map_put(c->out.arena, seen, e, e);
    bool needs = e == axis->expr;
    for (int k = 0; k < e->count && !needs; k++)
        needs = needs_axis(c, e->args[k], axis, seen);
    return needs;
}

static void put_body(weft_coder *c, const weft_sweep *sweep, const weft_value *state)
{
    weft_text results = {.arena = c->out.arena}, types = results;
    weft_value values[WEFT_SWEEP_WIDTH];
    for (int a = 0; a < sweep->axis_count; a++) {
        weft_expr_map seen = {0};
        bool needs = false;
        for (int k = 0; k < sweep->width; k++)
            needs |= needs_axis(c, sweep->terms[k], sweep->axes[a], &seen);
        if (!needs)
            continue;
        weft_value index = weft_code_define(c, WEFT_I64, "linalg.index %d : index", a);
        weft_code_bind(c, sweep->axes[a]->expr,
                       weft_code_define(c, WEFT_I64, "arith.index_cast %s : index to i64", index.text));
    }
    for (int k = 0; k < sweep->width; k++)
        values[k] = weft_code_value(c, sweep->terms[k]);
    if (sweep->reducer)
        weft_code_combine(c, sweep->reducer, state, values, values);
    for (int k = 0; k < sweep->width; k++) {
        add_item(&results, values[k].text);
        add_item(&types, mlir.types[values[k].type]);
    }
    weft_code_line(c, "linalg.yield %s : %s", results.bytes, types.bytes);
}

static void put_sweep(writer *w, const weft_sweep *sweep)
{
    weft_coder *c = &w->coder;
    weft_text dims = {.arena = c->out.arena}, kept = dims, kinds = dims, results = dims, none = dims;
    weft_value state[WEFT_SWEEP_WIDTH];
    const char *names[WEFT_SWEEP_WIDTH];
    for (int a = 0; a < sweep->axis_count; a++) {
        add_item(&dims, weft_format(dims.arena, "d%d", a));
        add_item(&kinds, a < sweep->kept ? "\"parallel\"" : "\"reduction\"");
        if (a < sweep->kept)
            add_item(&kept, weft_format(dims.arena, "d%d", a));
    }
    operands o = {none, none, none, none, .dims = weft_text_string(&dims)};
    c->values = (weft_expr_map){0};
    take_inputs(w, sweep, &o);
    const char *ins = o.values.length ? weft_format(dims.arena, "ins(%s : %s) ", o.values.bytes, o.types.bytes) : "";
    o.values = o.types = none;
    for (int k = 0; k < sweep->width; k++) {
        const weft_buffer *array = sweep->arrays[k];
        state[k] =
            add_operand(c, &o, weft_text_string(&kept), first_tensor(c, sweep, k), type_of(c, array), array->type);
        add_item(&results, names[k] = weft_format(dims.arena, "%%%s.%d", weft_array_name(c->all, array), c->count++));
    }
    weft_code_line(c, "%s = linalg.generic {", results.bytes);
    weft_code_line(c, "    indexing_maps = [%s],", o.maps.bytes);
    weft_code_line(c, "    iterator_types = [%s]}", weft_text_string(&kinds));
    weft_code_line(c, "    %souts(%s : %s) {", ins, o.values.bytes, o.types.bytes);
    weft_code_line(c, "^point(%s):", o.scalars.bytes);
    c->depth++;
    put_body(c, sweep, state);
    c->depth--;
    weft_code_line(c, "} -> (%s)", o.types.bytes);
    for (int k = 0; k < sweep->width; k++)
        weft_map_put(dims.arena, &w->tensors, key_of(w, sweep->arrays[k]), names[k]);
}

static void put_table(weft_coder *c, const weft_buffer *table)
{
    weft_text bytes = {.arena = c->out.arena};
    for (int64_t k = 0; k < table->count; k++)
        for (int byte = 0; byte < weft_types[table->type].bytes; byte++)
            weft_append(&bytes, "%02X", (unsigned char)(weft_number_to_bits(table->type, table->table[k]) >> 8 * byte));
    weft_code_line(c, "%%%s = arith.constant dense<\"0x%s\"> : %s", weft_array_name(c->all, table), bytes.bytes,
                   type_of(c, table));
}

/* Of the C library's functions that the text calls, for want of them in the math dialect. */
static const char *declarations(weft_arena *arena, const char *body)
{
    weft_text out = {.arena = arena};
    for (const char *at = body; (at = strstr(at, "func.call "));) {
        at += strlen("func.call ");
        const char *type = strchr(at, ':') + 2;
        const char *line = weft_format(arena, "func.func private %.*s%.*s\n", (int)strcspn(at, "("), at,
                                       (int)strcspn(type, "\n"), type);
        if (!strstr(weft_text_string(&out), line))
            weft_append(&out, "%s", line);
    }
    return weft_text_string(&out);
}

const char *weft_export_mlir(weft_arena *arena, const weft_tree *tree)
{
    weft_sweeps all = weft_find_sweeps(arena, tree, "mlir");
    writer w = {.coder = {&all, &mlir, {.arena = arena}, .depth = 1}};
    weft_text params = {.arena = arena}, results = params, types = params;
    WEFT_EACH (local, all.locals) {
        if ((*local)->table)
            put_table(&w.coder, *local);
    }
    WEFT_EACH (sweep, all.list)
        put_sweep(&w, sweep);
    for (int k = 0; k < tree->param_count; k++) {
        const weft_tensor *param = tree->tensors[k];
        int64_t dims[WEFT_MAX_RANK];
        for (int axis = 0; axis < param->rank; axis++)
            dims[axis] = param->dims[axis]->value.i;
        const char *name = weft_format(arena, "%%%s", weft_export_param(arena, param));
        const char *type = param->rank || param->is_output ? tensor_type(&w.coder, param->type, param->rank, dims)
                                                           : mlir.types[weft_types[param->type].wide];
        if (param->is_input)
            add_item(&params, weft_format(arena, "%s: %s", name, type));
        WEFT_EACH (sweep, all.list)
            name = sweep->arrays[0]->place.param == k ? tensor_of(&w, sweep->arrays[0]) : name;
        if (param->is_output) {
            add_item(&results, name);
            add_item(&types, type);
        }
    }
    return weft_format(arena, "// Generated by Weft.\n%sfunc.func @%s_launch(%s) -> (%s) {\n%s  return %s : %s\n}\n",
                       declarations(arena, weft_text_string(&w.coder.out)), tree->name, weft_text_string(&params),
                       types.bytes, weft_text_string(&w.coder.out), results.bytes, types.bytes);
}
