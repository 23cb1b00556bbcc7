/* Puts the files together from the templates and from what is particular to the kernel. */
#include "mdh/mdh.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

extern const char weft_mdh_layout[], weft_mdh_inputs[], weft_mdh_map[], weft_mdh_reduce[], weft_mdh_join[],
    weft_mdh_test[];

const char *weft_mdh_type_name(weft_type type)
{
    static const char *const names[WEFT_TYPE_COUNT] = {
        "bool",      "signed char",        "unsigned char",  "short",          "unsigned short", "int",   "unsigned",
        "long long", "unsigned long long", "unsigned short", "unsigned short", "float",          "double"};
    return names[type];
}

static const char *param_type(const weft_mdh_form *form, int param)
{
    const char *variable = form->kernel->params[param].type_variable;
    return form->generic && variable && strcmp(variable, form->generic) == 0
               ? "TYPE_T"
               : weft_mdh_type_name(form->bodies->tree->tensors[param]->type);
}

static bool is_by_value(const weft_mdh_form *form, int param)
{
    return !form->kernel->params[param].rank && !form->kernel->params[param].is_output;
}

bool weft_mdh_finish_takes(const weft_mdh_form *form, int param)
{
    bool is_read = is_by_value(form, param);
    WEFT_EACH (window, form->bodies->windows)
        is_read |= window->in_finish && !window->buffer->table && window->buffer->place.param == param;
    return form->finishes && is_read;
}

/* Each input in turn, as a declaration or as an argument, with a comma before it. */
static const char *list_inputs(const weft_mdh_form *form, bool declares, bool of_finish)
{
    weft_text text = {.arena = form->ir->arena};
    for (int k = 0; k < form->kernel->param_count && form->kernel->params[k].is_input; k++) {
        if (of_finish && !weft_mdh_finish_takes(form, k))
            continue;
        if (declares)
            weft_append(&text, ",\n    const %s %s", param_type(form, k), is_by_value(form, k) ? "" : "*__restrict__ ");
        weft_append(&text, "%sin_%s", declares ? "" : ", ", form->kernel->params[k].name);
    }
    return weft_text_string(&text);
}

static void put_macros(weft_text *text, const weft_mdh_form *form)
{
    static const char *const tables[][2] = {{"size", "G_CB_SIZE"},        {"block_tile", "L_CB_SIZE"},
                                            {"thread_tile", "P_CB_SIZE"}, {"blocks", "NUM_WG"},
                                            {"threads", "NUM_WI"},        {"cuda_axis", "OCL_DIM"}};
    const weft_mdh_body *body = form->bodies;
    weft_append(text, "#pragma nv_diag_suppress 128, 177, 186, 550 /* The macros leave some code unused. */\n");
    weft_append(text, "#define CONSTANT __host__ __device__ constexpr\n\nnamespace {\n\n/* The axes:");
    for (int a = 0; a < body->axis_count; a++)
        weft_append(text, "%s %s is %s", a ? "," : "", weft_mdh_axis_name(text->arena, body, a), body->axes[a]->name);
    weft_append(text, ". */\nconstexpr int KEPT = %d, AXES = %d;\n", body->kept, body->axis_count);
    for (int k = 0; k < WEFT_COUNT(tables); k++) {
        weft_append(text, "CONSTANT int %s(int a) { constexpr int v[] = {", tables[k][0]);
        for (int a = 0; a < body->axis_count; a++)
            weft_append(text, "%s%s_%s", a ? ", " : "", tables[k][1], weft_mdh_axis_name(text->arena, body, a));
        weft_append(text, "}; return v[a]; }\n");
    }
    for (int k = 0; k < form->sizes.count; k++)
        weft_append(text, "constexpr long long size_%s = %s;\n", form->sizes.items[k], form->size_values.items[k]);
    for (int a = 0; a < body->axis_count; a++) {
        const char *name = weft_mdh_axis_name(text->arena, body, a),
                   *extent = weft_mdh_size_text(form, body->axes[a]->hi);
        weft_append(text, "static_assert(G_CB_SIZE_%s == %s, \"G_CB_SIZE_%s must be %s\");\n", name, extent, name,
                    extent);
    }
    weft_append(text, "\n/* The type to compute in picks the functions below. */\ntemplate <class> struct Types;\n");
    for (const weft_mdh_body *b = body; b < body + form->body_count; b++)
        weft_append(text, "template <> struct Types<%s> { using Partial = %s; using Result = %s; };\n",
                    weft_mdh_type_name(b->type), weft_mdh_type_name(b->term->type),
                    weft_mdh_type_name((b->finish ? b->finish : b->term)->type));
    weft_append(text,
                "using Kind = %s;\nusing FineKind = %s; /* For the test, if Kind is a float. */\nconstexpr bool "
                "FINISHES = %s;\n",
                form->generic ? "decltype(TYPE_T() + TYPE_TS())" : "float",
                form->body_count > 1 && body[1].type == WEFT_F64 ? "double" : "Kind",
                form->finishes ? "true" : "false");
}

static void put_table(weft_text *text, const weft_mdh_form *form, const weft_mdh_window *w)
{
    weft_append(text, "    static CONSTANT Type table(long long k) { constexpr Type v[] = {");
    for (int64_t k = 0; k < w->buffer->count; k++) {
        weft_number value = w->buffer->table[k];
        int power = 0;
        if (!weft_types[w->buffer->type].is_float)
            weft_append(text, "Type(%" PRId64 "), ", value.i);
        else if (isfinite(value.f)) /* In hexadecimal without a point, which no locale changes. */
            weft_append(text, "Type(%s0x%" PRIx64 "p%d), ", value.f < 0 ? "-" : "",
                        (uint64_t)ldexp(fabs(frexp(value.f, &power)), 53), ilogb(value.f ? value.f : 1) - 52);
        else
            weft_throw(form->ir->arena, WEFT_ERR_ARGUMENT, "MDH's form takes no table with an infinity or a NaN");
    }
    weft_append(text, "}; return v[k]; }\n");
}

static void put_window(weft_text *text, const weft_mdh_form *form, int number)
{
    static const char *const edges[] = {"NONE", "PAD", "CLAMP", "WRAP", "MIRROR"};
    const weft_mdh_body *finest = &form->bodies[form->body_count > 1 && form->bodies[1].type == WEFT_F64];
    const weft_mdh_window *w = &finest->windows.items[number];
    const weft_buffer *buffer = w->buffer;
    weft_append(text,
                "\nstruct Window%d { /* of %s */\n    using Type = %s;\n    static constexpr int RANK = %d;\n    "
                "static constexpr bool IS_TABLE = %s;\n"
                "    static CONSTANT Side side(int d)\n    {\n        constexpr Side v[] = {\n",
                number, buffer->name,
                buffer->table ? weft_mdh_type_name(buffer->type) : param_type(form, buffer->place.param),
                WEFT_MAX(buffer->rank, 1), buffer->table ? "true" : "false");
    for (int d = 0; d < buffer->rank; d++) {
        weft_append(text, "            {%s, %s, %s, %" PRId64 ", {", weft_mdh_size_text(form, buffer->dims[d]),
                    edges[buffer->edges[d]], weft_mdh_size_text(form, weft_addi(form->ir, w->rests[d], w->low[d])),
                    w->high[d] - w->low[d]);
        for (int a = 0; a < finest->axis_count; a++)
            weft_append(text, "%s%" PRId64, a ? ", " : "", w->steps[d][a]);
        weft_append(text, "}},\n");
    }
    weft_append(text, "%s        };\n        return v[d];\n    }\n",
                buffer->rank ? "" : "            {1, NONE, 0, 0, {}}\n");
    if (buffer->table)
        put_table(text, form, w);
    weft_append(text, "};\n");
}

static void put_call(weft_text *text, const weft_mdh_form *form, bool in_finish)
{
    const weft_mdh_body *body = form->bodies;
    const char *type = in_finish ? "Result" : "Partial";
    weft_append(text,
                "    template <class K> INLINE typename Types<K>::%s %sconst int *at%s) const\n    {\n        typename "
                "Types<K>::%s value;\n        %s_of((const K *)nullptr, &value%s",
                type, in_finish ? "finish(typename Types<K>::Partial total, " : "term(",
                in_finish ? "" : ", const int *in_tile", type, in_finish ? "finish" : "term",
                in_finish ? ", total" : "");
    WEFT_EACH (size, form->sizes)
        weft_append(text, ", size_%s", *size);
    for (int k = 0; k < form->kernel->param_count; k++)
        if (is_by_value(form, k))
            weft_append(text, ", in_%s", form->kernel->params[k].name);
    for (int a = 0; a < (in_finish ? body->kept : body->axis_count); a++)
        weft_append(text, ", at[%d]", a);
    WEFT_EACH (each, body->reads) {
        const weft_mdh_window *w = &body->windows.items[each->window];
        if (w->in_finish != in_finish)
            continue;
        weft_append(text, ",\n                w%d.read(at, %s, {", each->window, in_finish ? "at" : "in_tile");
        for (int d = 0; d < w->buffer->rank; d++)
            weft_append(text, "%s%" PRId64, d ? ", " : "", weft_constant_term(each->read->args[d]) - w->low[d]);
        weft_append(text, "})");
    }
    weft_append(text, ");\n        return value;\n    }\n");
}

static void put_inputs(weft_text *text, const weft_mdh_form *form)
{
    const weft_mdh_body *body = form->bodies;
    weft_append(text, "\ntemplate <bool IN_SHARED, bool IN_REGISTERS> struct Inputs {\n");
    for (int k = 0; k < form->kernel->param_count; k++)
        if (is_by_value(form, k))
            weft_append(text, "    %s in_%s;\n", param_type(form, k), form->kernel->params[k].name);
    for (int k = 0; k < body->windows.count; k++)
        weft_append(text, "    Input<Window%d, %s> w%d;\n", k,
                    body->windows.items[k].in_finish ? "false, false" : "IN_SHARED, IN_REGISTERS", k);
    weft_append(text, "    static constexpr long long SHARED_BYTES = 0");
    for (int k = 0; k < body->windows.count; k++)
        weft_append(text, " + decltype(w%d)::SHARED_BYTES", k);
    weft_append(text, ";\n    template <class Visit> __device__ void each(Visit visit) {");
    for (int k = 0; k < body->windows.count; k++)
        weft_append(text, " visit(w%d);", k);
    weft_append(text, " }\n");
    put_call(text, form, false);
    if (body->loop)
        put_call(text, form, true);
    weft_append(text, "};\n");
}

/* Statements that give a variable `inputs` the arguments. */
static const char *fill_inputs(const weft_mdh_form *form, bool of_finish)
{
    weft_text text = {.arena = form->ir->arena};
    for (int k = 0; k < form->kernel->param_count; k++)
        if (is_by_value(form, k) && (!of_finish || form->finishes))
            weft_append(&text, "    inputs.in_%s = in_%s;\n", form->kernel->params[k].name,
                        form->kernel->params[k].name);
    for (int k = 0; k < form->bodies->windows.count; k++) {
        const weft_mdh_window *w = &form->bodies->windows.items[k];
        if (!w->buffer->table && (w->in_finish || !of_finish))
            weft_append(&text, "    inputs.w%d.array = in_%s;\n", k, w->buffer->name);
    }
    return weft_text_string(&text);
}

static const char *head_of(const weft_mdh_form *form, int number)
{
    const char *inputs = list_inputs(form, true, number == 2);
    weft_text text = {.arena = form->ir->arena};
    weft_append(&text, "MDH_KERNEL void %s_%d(", form->kernel->name, number);
    if (number == 1)
        weft_append(&text, "%s%s\n    TYPE_TS *__restrict__ res_g, TYPE_TS *__restrict__ int_res%s)",
                    inputs + (*inputs != 0), *inputs ? "," : "",
                    form->bodies->loop ? ", TYPE_TS *__restrict__ out_orig" : "");
    else
        weft_append(&text,
                    "\n    const TYPE_TS *__restrict__ int_res, TYPE_TS *__restrict__ res_g, TYPE_TS *__restrict__ "
                    "out,\n    TYPE_TS *__restrict__ out_orig%s)",
                    inputs);
    return weft_text_string(&text);
}

static const char *test_program(const weft_mdh_form *form, const char *common)
{
    const weft_tree *tree = form->bodies->tree;
    const char *name = form->kernel->name, *arguments = list_inputs(form, false, false);
    bool reduces = form->bodies->loop;
    weft_text text = {.arena = form->ir->arena}, arrays = text;
    weft_append(&text, "%s\n} // namespace\n\n%s;\n%s%s\n%s\nint main()\n{\n", common, head_of(form, 1),
                reduces ? head_of(form, 2) : "", reduces ? ";\n" : "", weft_mdh_test);
    for (int k = 0; k < tree->param_count && tree->tensors[k]->is_input; k++) {
        const weft_tensor *tensor = tree->tensors[k];
        weft_text count = {.arena = text.arena};
        const weft_buffer *buffer = NULL;
        WEFT_EACH (w, form->bodies->windows)
            buffer = !w->buffer->table && w->buffer->place.param == k ? w->buffer : buffer;
        for (int d = 0; buffer && d < buffer->rank; d++)
            weft_append(&count, " * %s", weft_mdh_size_text(form, buffer->dims[d]));
        bool is_half = tensor->type == WEFT_F16 || tensor->type == WEFT_BF16;
        if (is_by_value(form, k))
            weft_append(&text, "    const %s in_%s = 3;\n", param_type(form, k), tensor->name);
        else
            weft_append(&text, "    const %s *in_%s = random_array<%s>(1ll%s, %d);\n", param_type(form, k),
                        tensor->name, param_type(form, k), weft_text_string(&count),
                        !is_half                   ? 0
                        : tensor->type == WEFT_F16 ? 0x3800
                                                   : 0x3f00);
    }
    weft_append(&arrays, "%s%sscratch, partials%s", arguments + (*arguments ? 2 : 0), *arguments ? ", " : "",
                reduces ? ", spare" : "");
    weft_append(&text,
                "    Inputs<false, false> inputs{};\n%s    return run_test(inputs, [&](TYPE_TS *scratch, TYPE_TS "
                "*partials, TYPE_TS *result, TYPE_TS *spare) {\n"
                "        LAUNCH(%s_1, shape<blocks>(), shape<threads>(), %s);\n",
                fill_inputs(form, false), name, arrays.bytes);
    if (reduces)
        weft_append(&text,
                    "        LAUNCH(%s_2, shape<joining_blocks>(), shape<joining_threads>(), partials, scratch, "
                    "result, spare%s);\n",
                    name, list_inputs(form, false, true));
    weft_append(&text, "    });\n}\n");
    return text.bytes;
}

void weft_mdh_write(weft_arena *arena, weft_mdh_form *form)
{
    const char *name = form->kernel->name;
    bool reduces = form->bodies->loop;
    weft_text common = {.arena = arena};
    weft_append(&common,
                "/* The kernel %s, generated by Weft for the macros of the MDH generator. Compile it as C++17. */\n",
                name);
    put_macros(&common, form);
    weft_append(&common, "%s\n%s\n%s", weft_mdh_functions(form), weft_mdh_layout, weft_mdh_inputs);
    for (int k = 0; k < form->bodies->windows.count; k++)
        put_window(&common, form, k);
    put_inputs(&common, form);
    const char *first =
        weft_format(arena,
                    "\n%s\n} // namespace\n\n%s\n{\n    Inputs<CACHE_L_CB, CACHE_P_CB> inputs;\n%s    "
                    "first_pass(inputs, int_res);\n}\n",
                    reduces ? weft_mdh_reduce : weft_mdh_map, head_of(form, 1), fill_inputs(form, false));
    const char *second = weft_format(arena,
                                     "\n%s\n} // namespace\n\n%s\n{\n    Inputs<false, false> inputs{};\n%s    "
                                     "second_pass(inputs, int_res, out);\n}\n",
                                     weft_mdh_join, head_of(form, 2), fill_inputs(form, true));
    form->sources = (weft_mdh_sources){name, weft_format(arena, "%s%s", common.bytes, first),
                                       reduces ? weft_format(arena, "%s%s", common.bytes, second) : NULL,
                                       test_program(form, common.bytes)};
    form->both = reduces ? weft_format(arena, "%s\nnamespace {\n%s", form->sources.first, second) : form->sources.first;
}
