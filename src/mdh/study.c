/* Finds a kernel's axes, its term and its reads, and which of its sizes the macros give. */
#include "ir/affine.h"
#include "mdh/mdh.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define REFUSE(arena, reason, ...) \
    weft_throw(arena, WEFT_ERR_ARGUMENT, "MDH's form is one map with an optional reduction, but " reason, __VA_ARGS__)

const char *weft_mdh_axis_name(weft_arena *arena, const weft_mdh_body *body, int axis)
{
    return weft_format(arena, "%c_%d", axis < body->kept ? 'L' : 'R',
                       axis < body->kept ? axis + 1 : axis - body->kept + 1);
}

const char *weft_mdh_size_text(const weft_mdh_form *form, const weft_expr *e)
{
    weft_arena *arena = form->ir->arena;
    if (weft_is_const(e))
        return weft_format(arena, "%" PRId64, e->value.i);
    if (e->var && e->var->role == WEFT_VAR_SIZE)
        return weft_format(arena, "size_%s", e->var->name);
    if (e->kind != WEFT_EXPR_OP || e->op < WEFT_OP_ADD || e->op > WEFT_OP_DIV)
        REFUSE(arena, "%s has a subscript or a range that is not linear in its indices", form->kernel->name);
    return weft_format(arena, "(%s %c %s)", weft_mdh_size_text(form, e->args[0]), "+-*/"[e->op - WEFT_OP_ADD],
                       weft_mdh_size_text(form, e->args[1]));
}

static void add_read(const weft_mdh_form *form, weft_mdh_body *body, const weft_expr *read, bool in_finish)
{
    weft_ir *ir = form->ir;
    weft_mdh_window fresh = {.buffer = read->buffer, .in_finish = in_finish};
    for (int d = 0; d < read->buffer->rank; d++) {
        const weft_expr *rest = read->args[d];
        for (int a = 0; a < body->axis_count; a++) {
            if (weft_coefficient(rest, body->axes[a], &fresh.steps[d][a]))
                rest = weft_substitute1(ir, rest, body->axes[a], weft_int(ir, 0));
        }
        fresh.low[d] = fresh.high[d] = weft_constant_term(rest);
        fresh.rests[d] = weft_addi(ir, rest, -fresh.low[d]);
        weft_mdh_size_text(form, rest);
    }
    int at = 0;
    for (; at < body->windows.count; at++) {
        weft_mdh_window *w = &body->windows.items[at];
        if (w->buffer != fresh.buffer || w->in_finish != in_finish ||
            memcmp(w->rests, fresh.rests, sizeof fresh.rests) != 0 ||
            memcmp(w->steps, fresh.steps, sizeof fresh.steps) != 0)
            continue;
        for (int d = 0; d < read->buffer->rank; d++) {
            w->low[d] = WEFT_MIN(w->low[d], fresh.low[d]);
            w->high[d] = WEFT_MAX(w->high[d], fresh.high[d]);
        }
        break;
    }
    if (at == body->windows.count)
        WEFT_PUSH(ir->arena, body->windows, fresh);
    WEFT_PUSH(ir->arena, body->reads, (weft_mdh_read){read, at});
}

/* Follows reductions that are directly inside one another, with one operator. */
static void find_reduction(const weft_mdh_form *form, weft_mdh_body *body)
{
    weft_ir *ir = form->ir;
    weft_exprs results = weft_collect(ir, &body->term, 1, WEFT_EXPR_RESULT);
    if (!results.count)
        return;
    const weft_expr *e = results.items[results.count - 1];
    body->loop = e->args[0]->loop;
    body->total = weft_new_var(ir, "total", e->type, WEFT_VAR_LOCAL)->expr;
    body->finish = weft_replace(ir, body->term, e, body->total);
    for (; e->kind == WEFT_EXPR_RESULT; e = body->term) {
        const weft_loop *loop = e->args[0]->loop;
        const weft_expr *next;
        if (!loop->terms || loop->width > 1 || !weft_is_int(loop->lo, 0) || !weft_host_knows(loop->hi) ||
            body->axis_count == WEFT_MAX_AXES)
            REFUSE(ir->arena, "%s has a fold, a reduction of several values, or a range that is not 0..size",
                   form->kernel->name);
        weft_combine(ir, loop, &body->loop->state[0]->expr, &body->loop->other[0]->expr, &next);
        if (next != body->loop->next[0])
            break;
        body->axes[body->axis_count++] = loop->index;
        body->term = loop->terms[0];
    }
    if (body->term->has_loop || body->finish->has_loop || body->loop->next[0]->has_memory ||
        body->loop->first[0]->free.count || body->loop->next[0]->free.count > 2)
        REFUSE(ir->arena, "%s has several reductions", form->kernel->name);
}

static weft_mdh_body study_body(const weft_mdh_form *form, const weft_lang_bindings *bindings, weft_type type)
{
    weft_arena *arena = form->ir->arena;
    weft_request *request = WEFT_NEW(arena, weft_request);
    request->tree = weft_lang_bind(arena, form->kernel, bindings);
    weft_pipeline p = {.ir = form->ir, .request = request, .keeps_loops = true};
    if (request->tree->complex_loc.source)
        weft_throw_at(arena, WEFT_ERR_ARGUMENT, request->tree->complex_loc, "MDH's form does not take complex numbers");
    if (request->tree->f8_name)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "MDH's form does not take the type %s", request->tree->f8_name);
    if (request->tree->block)
        REFUSE(arena, "%s has '%s'", form->kernel->name, weft_block_keyword(request->tree->block));
    if (request->tree->ranking)
        REFUSE(arena, "%s has '%s'", form->kernel->name, request->tree->ranking->loop->name);
    weft_translate(&p);
    WEFT_EACH (stage, p.stages)
        (*stage)->is_inline_let = true;
    weft_inline_lets(&p);
    weft_narrow_sums(&p);
    const weft_stage *only = NULL;
    int stores = 0;
    WEFT_EACH (stage, p.stages) {
        stores += (*stage)->stores.count;
        only = (*stage)->stores.count ? *stage : only;
        if (weft_stage_writes(*stage, p.fault_flag))
            REFUSE(arena, "%s has a subscript that needs a check at run time", form->kernel->name);
    }
    const weft_store *store = only ? only->stores.items : NULL;
    bool is_whole = stores == 1 && !store->adds && store->buffer->rank == only->axis_count;
    for (int k = 0; is_whole && k < only->axis_count; k++)
        is_whole = store->subscripts[k] == only->axes[k]->expr && only->axes[k]->hi == store->buffer->dims[k];
    if (!is_whole)
        REFUSE(arena, "%s does not define exactly one whole output", form->kernel->name);
    weft_mdh_body body = {.type = type,
                          .tree = request->tree,
                          .kept = only->axis_count,
                          .axis_count = only->axis_count,
                          .term = store->value};
    memcpy(body.axes, only->axes, sizeof body.axes);
    find_reduction(form, &body);
    if (!body.axis_count)
        REFUSE(arena, "%s has no axis", form->kernel->name);
    return body;
}

static void find_reads(const weft_mdh_form *form, weft_mdh_body *body)
{
    for (int in_finish = 0; in_finish <= (body->finish != NULL); in_finish++) {
        weft_exprs reads = weft_collect(form->ir, in_finish ? &body->finish : &body->term, 1, WEFT_EXPR_READ);
        WEFT_EACH (read, reads)
            add_read(form, body, *read, in_finish);
    }
}

static bool is_listed(weft_strings list, const char *name)
{
    WEFT_EACH (each, list) {
        if (strcmp(*each, name) == 0)
            return true;
    }
    return false;
}

/* A size follows from an axis whose extent is that size plus what is known already. */
static void solve_sizes(weft_mdh_form *form, const weft_mdh_body *body)
{
    weft_ir *ir = form->ir;
    for (int turn = 0; turn < body->axis_count * body->axis_count; turn++) {
        const weft_expr *extent = body->axes[turn % body->axis_count]->hi;
        const weft_var *unknown = NULL;
        int count = 0;
        int64_t step;
        for (int k = 0; k < extent->free.count; k++) {
            bool is_unknown = !is_listed(form->sizes, extent->free.items[k]->name);
            unknown = is_unknown ? extent->free.items[k] : unknown;
            count += is_unknown;
        }
        if (count != 1 || !weft_coefficient(extent, unknown, &step) || step != 1)
            continue;
        const weft_expr *rest = weft_sub(ir, unknown->expr, extent);
        const char *value =
            weft_format(ir->arena, "G_CB_SIZE_%s%s%s", weft_mdh_axis_name(ir->arena, body, turn % body->axis_count),
                        weft_is_int(rest, 0) ? "" : " + ", weft_is_int(rest, 0) ? "" : weft_mdh_size_text(form, rest));
        WEFT_PUSH(ir->arena, form->sizes, unknown->name);
        WEFT_PUSH(ir->arena, form->size_values, value);
    }
}

static weft_strings find_names(weft_mdh_form *form, const weft_lang_bindings *given)
{
    weft_arena *arena = form->ir->arena;
    weft_strings names = {0};
    for (const weft_declared_param *param = form->kernel->params;
         param < form->kernel->params + form->kernel->param_count; param++) {
        bool is_bound = !param->type_variable || given->given_count;
        for (int k = 0; k < given->define_count && !is_bound; k++)
            is_bound = strcmp(given->defines[k].name, param->type_variable) == 0;
        form->generic = form->generic || is_bound ? form->generic : param->type_variable;
        for (int d = 0; d < param->rank; d++) {
            for (const char *at = param->dims[d]; *at;) {
                int length = 0;
                while (isalnum((unsigned char)at[length]) || at[length] == '_')
                    length++;
                const char *name = weft_format(arena, "%.*s", length, at);
                if (length && !isdigit((unsigned char)*at) && at[length] != '(' && !is_listed(names, name))
                    WEFT_PUSH(arena, names, name);
                at += WEFT_MAX(length, 1);
            }
        }
    }
    return names;
}

typedef struct {
    weft_mdh_form *form;
    weft_lang_bindings bindings;
    weft_lang_define *generic;
    weft_type type;
} attempt;

static bool reads_alike(const weft_mdh_body *a, const weft_mdh_body *b)
{
    bool alike = a->reads.count == b->reads.count && a->axis_count == b->axis_count;
    for (int k = 0; alike && k < a->reads.count; k++) {
        const weft_mdh_read *x = &a->reads.items[k], *y = &b->reads.items[k];
        alike = x->window == y->window && x->read->buffer->place.param == y->read->buffer->place.param;
        for (int d = 0; alike && d < x->read->buffer->rank; d++)
            alike = weft_constant_term(x->read->args[d]) == weft_constant_term(y->read->args[d]);
    }
    return alike;
}

static void add_body(weft_arena *arena, void *data)
{
    (void)arena;
    attempt *a = data;
    weft_mdh_form *form = a->form;
    a->generic->text = weft_types[a->type].name;
    weft_mdh_body body = study_body(form, &a->bindings, a->type);
    find_reads(form, &body);
    if (!form->body_count || reads_alike(form->bodies, &body))
        form->bodies[form->body_count++] = body;
}

void weft_mdh_study(weft_arena *arena, const weft_declared_kernel *kernel, const weft_lang_bindings *bindings,
                    weft_mdh_form *form)
{
    *form = (weft_mdh_form){.ir = WEFT_NEW(arena, weft_ir), .kernel = kernel};
    form->ir->arena = arena;
    weft_strings names = find_names(form, bindings);
    weft_lang_define *defines = WEFT_NEW_ARRAY(arena, weft_lang_define, bindings->define_count + 1);
    for (int k = 0; k < bindings->define_count; k++)
        defines[k] = bindings->defines[k];
    attempt a = {form, *bindings, &defines[bindings->define_count], WEFT_F32};
    *a.generic = (weft_lang_define){form->generic, "f32"};
    a.bindings.defines = defines;
    a.bindings.define_count += form->generic != NULL;
    a.bindings.dynamic = names.items;
    a.bindings.dynamic_count = names.count;
    weft_mdh_body open = study_body(form, &a.bindings, WEFT_F32);
    solve_sizes(form, &open);

    int64_t *values = a.bindings.dynamic_values = WEFT_NEW_ARRAY(arena, int64_t, form->sizes.count + 1);
    a.bindings.dynamic = form->sizes.items;
    a.bindings.dynamic_count = form->sizes.count;
    add_body(arena, &a);
    const weft_type others[] = {WEFT_F64, WEFT_I32};
    for (int k = 0; form->generic && k < WEFT_COUNT(others); k++) {
        a.type = others[k];
        weft_try(arena, NULL, add_body, &a); /* The kernel may make no sense for that type. */
    }
    const weft_mdh_body *body = form->bodies;
    form->finishes = body->finish && body->finish != body->total;
    for (int k = 0; k < body->axis_count; k++) {
        const weft_expr *extent = body->axes[k]->hi;
        bool is_known = true;
        for (int v = 0; v < extent->free.count; v++)
            is_known &= values[extent->free.items[v]->position] >= 0;
        form->extents[k] = is_known ? weft_expr_evaluate(extent, values) : -1;
    }
}
