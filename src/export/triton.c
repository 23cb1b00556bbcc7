/* Triton: a kernel for each sweep, and a Python function that launches them on PyTorch's tensors.
 *
 * A program takes a tile with rows and columns. For a product, they are the axes of either factor; for any other sweep,
 * the kept axes and the reduced ones. Lanes past the end repeat the last point, so that no load needs a mask. */
#include "export/scalar.h"
#include "print/print.h"
#include "stage/sums.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

extern const char weft_primitives_triton[];

enum { TILE_POINTS = 1024, PRODUCT_TILE = 64, PRODUCT_DEPTH = 32, LEAST_PRODUCT_TILE = 16 };

/* Axes that are counted as one. */
typedef struct {
    int count;
    const weft_var *axes[WEFT_SWEEP_AXES];
    int64_t points, tile;
} group;

static const char *literal(weft_arena *arena, weft_type type, weft_number value)
{
    if (!weft_types[type].is_float)
        return weft_format(arena, weft_types[type].is_signed ? "%" PRId64 : "%" PRIu64, value.i);
    if (!isfinite(value.f))
        return weft_format(arena, "float(\"%s\")", isnan(value.f) ? "nan" : value.f < 0 ? "-inf" : "inf");
    return weft_float_digits(arena, WEFT_F64, value.f);
}

static weft_value constant(weft_coder *c, weft_type type, weft_number value)
{
    const char *text = literal(c->out.arena, type, value);
    return (weft_value){weft_format(c->out.arena, "tl.full([], %s, tl.%s)", text, c->spelling->types[type]), type};
}

static weft_value read(weft_coder *c, const weft_expr *e)
{
    const char *offset = weft_code_value(c, weft_offset(c->all->ir, e->buffer, e->args)).text;
    return weft_code_define(c, e->type, "tl.load(%s + %s)", weft_array_name(c->all, e->buffer), offset);
}

static const weft_spelling triton = {weft_primitives_triton,
                                     {"uint8", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
                                      "float16", "bfloat16", "float32", "float64", [WEFT_BIT] = "int1"},
                                     "",
                                     "    ",
                                     constant,
                                     read};

static void join(group *g, const weft_var *axis)
{
    g->axes[g->count++] = axis;
    g->points *= weft_extent(axis);
}

static void set_tile(group *g, int64_t least, int64_t most)
{
    for (g->tile = least; g->tile < g->points && g->tile < most;)
        g->tile *= 2;
}

static int64_t tiles_of(const group *g)
{
    return (g->points + g->tile - 1) / g->tile;
}

/* Defines `name` as the points of the tile whose number is `tile`. */
static void put_points(weft_coder *c, const group *g, const char *name, const char *tile, bool is_row)
{
    weft_code_line(c, "%s = (%s) * %" PRId64 " + tl.arange(0, %" PRId64 ").to(tl.int64)[%s]", name, tile, g->tile,
                   g->tile, is_row ? ":, None" : "None, :");
}

static void bind_axes(weft_coder *c, const group *g, const char *points)
{
    weft_value rest = {points, WEFT_I64};
    if (g->points % g->tile)
        rest = weft_code_define(c, WEFT_I64, "tl.minimum(%s, %" PRId64 ")", points, g->points - 1);
    for (int a = g->count - 1; a > 0; a--) {
        int64_t extent = weft_extent(g->axes[a]);
        weft_code_bind(c, g->axes[a]->expr, weft_code_define(c, WEFT_I64, "%s %% %" PRId64, rest.text, extent));
        rest = weft_code_define(c, WEFT_I64, "%s // %" PRId64, rest.text, extent);
    }
    if (g->count)
        weft_code_bind(c, g->axes[0]->expr, rest);
}

static void put_store(weft_coder *c, const weft_sweep *sweep, int k, const char *value, const char *mask)
{
    const char *offset = weft_code_value(c, weft_sweep_offset(c->all->ir, sweep)).text;
    weft_code_line(c, "tl.store(%s + %s + tl.zeros_like(rows), %s, mask=%s)", weft_array_name(c->all, sweep->arrays[k]),
                   offset, value, mask);
}

static bool is_sum(weft_ir *ir, const weft_loop *reducer)
{
    return reducer && reducer->width == 1 &&
           reducer->next[0] == weft_add(ir, reducer->state[0]->expr, reducer->other[0]->expr);
}

/* Gives the number of programs, or 0 if the sweep is no product of f32 or narrower floats. */
static int64_t put_product(weft_coder *c, const weft_sweep *sweep)
{
    bool is_long = weft_is_op(sweep->terms[0], WEFT_OP_CAST) && sweep->terms[0]->type == WEFT_F64;
    const weft_expr *term = is_long ? sweep->terms[0]->args[0] : sweep->terms[0];
    if (!is_sum(c->all->ir, sweep->reducer) || !weft_is_op(term, WEFT_OP_MUL) || term->type != WEFT_F32)
        return 0;
    const weft_expr *a = term->args[0], *b = term->args[1];
    group rows = {.points = 1}, columns = rows, batch = rows, depth = rows;
    for (int k = 0; k < sweep->axis_count; k++) {
        bool in_a = weft_uses(a, sweep->axes[k]), in_b = weft_uses(b, sweep->axes[k]);
        join(k >= sweep->kept ? &depth : in_a == in_b ? &batch : in_a ? &rows : &columns, sweep->axes[k]);
    }
    if (!rows.count || !columns.count)
        return 0;
    if (weft_is_op(a, WEFT_OP_CAST) && weft_is_op(b, WEFT_OP_CAST) && a->args[0]->type == b->args[0]->type &&
        weft_types[a->args[0]->type].wide == WEFT_F32) {
        a = a->args[0];
        b = b->args[0];
    }
    set_tile(&rows, LEAST_PRODUCT_TILE, PRODUCT_TILE);
    set_tile(&columns, LEAST_PRODUCT_TILE, PRODUCT_TILE);
    set_tile(&depth, LEAST_PRODUCT_TILE, PRODUCT_DEPTH);
    batch.tile = 1;
    int64_t across = tiles_of(&columns), tiles = tiles_of(&rows) * across;
    weft_code_line(c, "batch = program // %" PRId64, tiles);
    put_points(c, &rows, "rows", weft_format(c->out.arena, "program %% %" PRId64 " // %" PRId64, tiles, across), true);
    put_points(c, &columns, "columns", weft_format(c->out.arena, "program %% %" PRId64, across), false);
    weft_code_line(c, "total = tl.zeros([%" PRId64 ", %" PRId64 "], tl.float32)", rows.tile, columns.tile);
    if (is_long)
        weft_code_line(c, "earlier = total.to(tl.float64)");
    weft_code_line(c, "for step in range(%" PRId64 "):", tiles_of(&depth));
    c->depth++;
    for (int side = 0; side < 2; side++) {
        c->values = (weft_expr_map){0};
        put_points(c, &depth, side ? "down" : "along", "step", side);
        bind_axes(c, &depth, side ? "down" : "along");
        bind_axes(c, &batch, "batch");
        bind_axes(c, side ? &columns : &rows, side ? "columns" : "rows");
        weft_value factor = weft_code_value(c, side ? b : a);
        weft_code_line(c, "%c = tl.where(%s < %" PRId64 ", %s, %s)", "ab"[side], side ? "down" : "along", depth.points,
                       factor.text, constant(c, factor.type, (weft_number){.f = 0}).text);
    }
    weft_code_line(c, "total = tl.dot(a, b, total, input_precision=\"ieee\")");
    if (is_long) {
        weft_code_line(c, "if step %% %d == 0:", (int)(WEFT_BLOCK_ADDITIONS / depth.tile));
        weft_code_line(c, "    earlier += total.to(tl.float64)");
        weft_code_line(c, "    total = tl.zeros_like(total)");
    }
    c->depth--;
    c->values = (weft_expr_map){0};
    bind_axes(c, &batch, "batch");
    bind_axes(c, &rows, "rows");
    bind_axes(c, &columns, "columns");
    put_store(c, sweep, 0, is_long ? "earlier + total.to(tl.float64)" : "total",
              weft_format(c->out.arena, "(rows < %" PRId64 ") & (columns < %" PRId64 ")", rows.points, columns.points));
    return tiles * batch.points;
}

static const char *list_of(weft_coder *c, const char *stem, weft_value *values, const weft_sweep *sweep)
{
    weft_text list = {.arena = c->out.arena};
    for (int k = 0; k < sweep->width; k++) {
        values[k] = (weft_value){weft_format(list.arena, "%s%d", stem, k), sweep->arrays[k]->type};
        weft_append(&list, "%s%s", k ? ", " : "", values[k].text);
    }
    return list.bytes;
}

/* Each lane reduces its own terms, and at the end the lanes of a row are joined. */
static void put_reduction(weft_coder *c, const weft_sweep *sweep, const group *rows, const group *depth,
                          const char *name, weft_value *state)
{
    weft_value terms[WEFT_SWEEP_WIDTH];
    const char *states = list_of(c, "state", state, sweep);
    for (int k = 0; k < sweep->width; k++)
        weft_code_line(c, "state%d = tl.full([%" PRId64 ", %" PRId64 "], %s, tl.%s)", k, rows->tile, depth->tile,
                       literal(c->out.arena, state[k].type, sweep->reducer->first[k]->value),
                       triton.types[state[k].type]);
    weft_code_line(c, "for step in range(%" PRId64 "):", tiles_of(depth));
    c->depth++;
    bind_axes(c, rows, "rows");
    put_points(c, depth, "along", "step", false);
    bind_axes(c, depth, "along");
    for (int k = 0; k < sweep->width; k++)
        terms[k] = weft_code_value(c, sweep->terms[k]);
    weft_code_combine(c, sweep->reducer, state, terms, terms);
    for (int k = 0; k < sweep->width; k++)
        terms[k] = weft_code_define(c, state[k].type, "tl.where(along < %" PRId64 ", %s, state%d)", depth->points,
                                    terms[k].text, k);
    for (int k = 0; k < sweep->width; k++)
        weft_code_line(c, "state%d = %s", k, terms[k].text);
    c->depth--;
    c->values = (weft_expr_map){0};
    if (is_sum(c->all->ir, sweep->reducer))
        weft_code_line(c, "state0 = tl.sum(state0, 1)");
    else
        weft_code_line(c, "%s = tl.reduce((%s), 1, %s_join)", states, states, name);
    for (int k = 0; k < sweep->width; k++)
        state[k].text = weft_format(c->out.arena, "state%d[:, None]", k);
}

static int64_t put_plain(weft_coder *c, const weft_sweep *sweep, const char *name)
{
    group rows = {.points = 1}, depth = rows;
    weft_value values[WEFT_SWEEP_WIDTH];
    for (int k = 0; k < sweep->axis_count; k++)
        join(k < sweep->kept ? &rows : &depth, sweep->axes[k]);
    set_tile(&depth, 1, TILE_POINTS);
    set_tile(&rows, 1, TILE_POINTS / depth.tile);
    put_points(c, &rows, "rows", "program", true);
    if (sweep->reducer)
        put_reduction(c, sweep, &rows, &depth, name, values);
    bind_axes(c, &rows, "rows");
    for (int k = 0; k < sweep->width; k++)
        put_store(c, sweep, k, sweep->reducer ? values[k].text : weft_code_value(c, sweep->terms[k]).text,
                  weft_format(c->out.arena, "rows < %" PRId64, rows.points));
    return tiles_of(&rows);
}

static void put_join(weft_coder *c, const weft_sweep *sweep, const char *name)
{
    weft_value state[WEFT_SWEEP_WIDTH], other[WEFT_SWEEP_WIDTH];
    weft_append(&c->out, "\n\n@triton.jit\ndef %s_join(%s, %s):\n", name, list_of(c, "state", state, sweep),
                list_of(c, "other", other, sweep));
    weft_code_combine(c, sweep->reducer, state, other, other);
    for (int k = 0; k < sweep->width; k++)
        weft_append(&c->out, "%s%s", k ? ", " : "    return ", other[k].text);
    weft_append(&c->out, "\n");
}

static void add_argument(weft_text *list, const char *name)
{
    const char *item = weft_format(list->arena, " %s,", name);
    if (!strstr(weft_text_string(list), item))
        weft_append(list, "%s", item);
}

/* Gives the line that launches it. */
static const char *put_sweep(weft_coder *c, const weft_sweep *sweep, const char *name)
{
    weft_ir *ir = c->all->ir;
    weft_text args = {.arena = ir->arena}, loads = args;
    weft_exprs reads = weft_collect(ir, sweep->terms, sweep->width, WEFT_EXPR_READ);
    weft_exprs vars = weft_collect(ir, sweep->terms, sweep->width, WEFT_EXPR_VAR);
    WEFT_EACH (each, reads)
        add_argument(&args, weft_array_name(c->all, (*each)->buffer));
    WEFT_EACH (each, vars) {
        const char *scalar = weft_format(ir->arena, "in_%s", (*each)->var->name);
        if ((*each)->var->role != WEFT_VAR_SCALAR)
            continue;
        add_argument(&args, scalar);
        weft_append(&loads, "    %s = tl.load(%s)\n", scalar, scalar);
    }
    for (int k = 0; k < sweep->width; k++)
        add_argument(&args, weft_array_name(c->all, sweep->arrays[k]));
    const char *list = weft_format(ir->arena, "%.*s", (int)args.length - 2, args.bytes + 1);
    if (sweep->reducer && !is_sum(ir, sweep->reducer))
        put_join(c, sweep, name);
    c->values = (weft_expr_map){0};
    weft_append(&c->out, "\n\n@triton.jit\ndef %s(%s):\n%s    program = tl.program_id(0).to(tl.int64)\n", name, list,
                weft_text_string(&loads));
    int64_t programs = put_product(c, sweep);
    programs = programs ? programs : put_plain(c, sweep, name);
    return weft_format(ir->arena, "%s[(%" PRId64 ",)](%s, enable_fp_fusion=False)", name, programs, list);
}

static void put_param(weft_text *out, const weft_tensor *param)
{
    const char *name = weft_export_param(out->arena, param);
    const char *type = param->type == WEFT_BOOL ? "bool" : triton.types[param->type];
    weft_text shape = {.arena = out->arena};
    for (int axis = 0; axis < param->rank; axis++)
        weft_append(&shape, "%s%" PRId64, axis ? ", " : "", param->dims[axis]->value.i);
    if (!param->rank && !param->is_output)
        weft_append(out, "    %s = torch.tensor(%s, dtype=torch.%s, device=device)\n", name, name,
                    triton.types[weft_types[param->type].wide]);
    else
        weft_append(out, "    %s = _checked(\"%s\", %s, [%s], torch.%s)\n", name, param->name, name,
                    weft_text_string(&shape), type);
}

static void put_local(weft_text *out, const weft_sweeps *all, const weft_buffer *array)
{
    weft_append(out, "    %s = torch.%s", weft_array_name(all, array), array->table ? "tensor([" : "empty(");
    for (int64_t k = 0; array->table && k < array->count; k++)
        weft_append(out, "%s%s", k ? ", " : "", literal(out->arena, array->type, array->table[k]));
    weft_append(out, "%s, dtype=torch.%s, device=device)\n",
                array->table ? "]" : weft_format(out->arena, "%" PRId64, weft_array_count(array)),
                triton.types[array->type]);
}

const char *weft_export_triton(weft_arena *arena, const weft_tree *tree)
{
    weft_sweeps all = weft_find_sweeps(arena, tree, "triton");
    weft_coder c = {&all, &triton, {.arena = arena}, .depth = 1};
    weft_text params = {.arena = arena}, body = params;
    const char *output = NULL;
    for (int k = 0; k < tree->param_count; k++) {
        const char *name = weft_export_param(arena, tree->tensors[k]);
        weft_append(&params, "%s%s", k ? ", " : "", name);
        put_param(&body, tree->tensors[k]);
        output = tree->tensors[k]->is_output ? name : output;
    }
    WEFT_EACH (local, all.locals)
        put_local(&body, &all, *local);
    for (int k = 0; k < all.list.count; k++)
        weft_append(&body, "    %s\n",
                    put_sweep(&c, &all.list.items[k], weft_format(arena, "%s_%d", tree->name, k + 1)));
    const char *kernels = weft_text_string(&c.out);
    return weft_format(
        arena,
        "\"\"\"Generated by Weft.\"\"\"\n\nimport torch\nimport triton\nimport triton.language as tl\n%s%s"
        "\n\ndef _checked(name, array, shape, dtype):\n"
        "    if list(array.shape) != shape or array.dtype != dtype or not array.is_contiguous():\n"
        "        raise ValueError(f\"{name} must be a contiguous {dtype} tensor of shape {shape}\")\n"
        "    return array.view(torch.uint8) if dtype == torch.bool else array\n"
        "\n\ndef %s_launch(%s):\n    device = %s.device\n%s",
        strstr(kernels, "libdevice.") ? "from triton.language.extra import libdevice\n" : "", kernels, tree->name,
        params.bytes, output, body.bytes);
}
