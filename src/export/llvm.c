/* LLVM IR: a nest of loops for each sweep, in one function. */
#include "base/number.h"
#include "export/scalar.h"

#include <inttypes.h>
#include <string.h>

extern const char weft_primitives_llvm[];

static const char *literal(weft_arena *arena, weft_type type, weft_number value)
{
    if (!weft_types[type].is_float)
        return weft_format(arena, "%" PRId64, value.i);
    return weft_format(arena, "0x%016" PRIX64, weft_number_to_bits(WEFT_F64, value)); /* For floats of every size. */
}

static weft_value constant(weft_coder *c, weft_type type, weft_number value)
{
    return (weft_value){literal(c->out.arena, type, value), type};
}

static const char *address(weft_coder *c, const weft_buffer *array, const weft_expr *offset)
{
    const char *at = weft_code_value(c, offset).text;
    return weft_code_define(c, WEFT_I64, "getelementptr inbounds %s, ptr %c%s, i64 %s", c->spelling->types[array->type],
                            array->table ? '@' : '%', weft_array_name(c->all, array), at)
        .text;
}

static weft_value read(weft_coder *c, const weft_expr *e)
{
    const char *from = address(c, e->buffer, weft_offset(c->all->ir, e->buffer, e->args));
    return weft_code_define(c, e->type, "load %s, ptr %s", c->spelling->types[e->type], from);
}

static const weft_spelling llvm = {weft_primitives_llvm,
                                   {"i8", "i8", "i8", "i16", "i16", "i32", "i32", "i64", "i64", "half", "bfloat",
                                    "float", "double", [WEFT_BIT] = "i1"},
                                   "%",
                                   "  ",
                                   constant,
                                   read};

/* Every range has a first step, so a loop tests at its end. */
static int open_loop(weft_coder *c, const weft_var *axis)
{
    int id = c->count++;
    weft_code_line(c, "br label %%before%d\nbefore%d:", id, id);
    weft_code_line(c, "br label %%loop%d\nloop%d:", id, id);
    weft_code_bind(c, axis->expr,
                   weft_code_define(c, WEFT_I64, "phi i64 [0, %%before%d], [%%next%d, %%latch%d]", id, id, id));
    return id;
}

static void close_loop(weft_coder *c, const weft_var *axis, int id)
{
    weft_code_line(c, "br label %%latch%d\nlatch%d:", id, id);
    weft_code_line(c, "%%next%d = add nuw nsw i64 %s, 1", id, weft_code_value(c, axis->expr).text);
    weft_code_line(c, "%%more%d = icmp ult i64 %%next%d, %" PRId64, id, id, weft_extent(axis));
    weft_code_line(c, "br i1 %%more%d, label %%loop%d, label %%after%d\nafter%d:", id, id, id, id);
}

static void store(weft_coder *c, weft_value value, const char *to)
{
    weft_code_line(c, "store %s %s, ptr %s", llvm.types[value.type], value.text, to);
}

/* A reduction's state lies in its arrays, which alias nothing, so LLVM keeps it in registers. */
static void put_sweep(weft_coder *c, const weft_sweep *sweep)
{
    int loops[WEFT_SWEEP_AXES] = {0};
    const char *places[WEFT_SWEEP_WIDTH];
    weft_value values[WEFT_SWEEP_WIDTH], state[WEFT_SWEEP_WIDTH];
    c->values = (weft_expr_map){0};
    weft_code_line(c, "; %s", weft_array_name(c->all, sweep->arrays[0]));
    for (int a = 0; a < sweep->kept; a++)
        loops[a] = open_loop(c, sweep->axes[a]);
    for (int k = 0; k < sweep->width; k++) {
        places[k] = address(c, sweep->arrays[k], weft_sweep_offset(c->all->ir, sweep));
        if (sweep->reducer)
            store(c, weft_code_value(c, sweep->reducer->first[k]), places[k]);
    }
    for (int a = sweep->kept; a < sweep->axis_count; a++)
        loops[a] = open_loop(c, sweep->axes[a]);
    for (int k = 0; k < sweep->width; k++) {
        values[k] = weft_code_value(c, sweep->terms[k]);
        if (sweep->reducer)
            state[k] = weft_code_define(c, values[k].type, "load %s, ptr %s", llvm.types[values[k].type], places[k]);
    }
    weft_expr_map scope = c->values;
    if (sweep->reducer)
        weft_code_combine(c, sweep->reducer, state, values, values);
    c->values = scope;
    for (int k = 0; k < sweep->width; k++)
        store(c, values[k], places[k]);
    for (int a = sweep->axis_count - 1; a >= 0; a--)
        close_loop(c, sweep->axes[a], loops[a]);
}

static void put_table(weft_coder *c, const weft_buffer *table)
{
    const char *type = llvm.types[table->type];
    weft_append(&c->out, "@%s = private constant [%" PRId64 " x %s] [", weft_array_name(c->all, table), table->count,
                type);
    for (int64_t k = 0; k < table->count; k++)
        weft_append(&c->out, "%s%s %s", k ? ", " : "", type, literal(c->out.arena, table->type, table->table[k]));
    weft_append(&c->out, "]\n");
}

/* Declares each function that the text calls. */
static void put_declarations(weft_text *out, const char *body)
{
    for (const char *at = body; (at = strstr(at, "= call "));) {
        at += strlen("= call ");
        int head = (int)strcspn(at, "(");
        const char *start = weft_format(out->arena, "declare %.*s(", head, at);
        if (strstr(out->bytes, start))
            continue;
        weft_append(out, "%s", start);
        for (at += head; *at != ')'; at += strcspn(at, ",)")) {
            bool is_first = *at == '(';
            at += strspn(at, "(, ");
            weft_append(out, "%s%.*s", is_first ? "" : ", ", (int)strcspn(at, " "), at);
        }
        weft_append(out, ")\n");
    }
}

const char *weft_export_llvm(weft_arena *arena, const weft_tree *tree)
{
    weft_sweeps all = weft_find_sweeps(arena, tree, "llvm");
    weft_coder c = {&all, &llvm, {.arena = arena}, .depth = 1};
    weft_text params = {.arena = arena}, places = {.arena = arena};
    int64_t bytes = 0;
    weft_append(&c.out, "; Generated by Weft, for LLVM 15 or later. Arrays are dense, with the last axis fastest.\n");
    WEFT_EACH (local, all.locals) {
        if ((*local)->table) {
            put_table(&c, *local);
            continue;
        }
        weft_append(&places, "  %%%s = getelementptr inbounds i8, ptr %%workspace, i64 %" PRId64 "\n",
                    weft_array_name(&all, *local), bytes);
        bytes += (weft_array_count(*local) * weft_types[(*local)->type].bytes + 63) / 64 * 64;
    }
    for (int k = 0; k < tree->param_count; k++) {
        const weft_tensor *param = tree->tensors[k];
        const char *type = param->is_output ? "ptr noalias"
                           : param->rank    ? "ptr noalias readonly"
                                            : llvm.types[weft_types[param->type].wide];
        weft_append(&params, "%s %%%s, ", type, weft_export_param(arena, param));
    }
    weft_append(&c.out, "\ndefine i64 @%s_workspace_bytes() {\n  ret i64 %" PRId64 "\n}\n", tree->name, bytes);
    weft_append(&c.out, "\ndefine void @%s_launch(%sptr noalias %%workspace) {\n%s", tree->name,
                weft_text_string(&params), weft_text_string(&places));
    WEFT_EACH (sweep, all.list)
        put_sweep(&c, sweep);
    weft_append(&c.out, "  ret void\n}\n\n");
    put_declarations(&c.out, weft_format(arena, "%s", c.out.bytes));
    return c.out.bytes;
}
