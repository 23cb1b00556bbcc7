/* A whole source file: its heading, tables and functions, and the calling convention of each dialect. */
#include "print/printer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LINE_COLUMNS = 116, SHARED_ALIGN_BYTES = 1024, LOCAL_ALIGN_BYTES = 16, SCRATCH_ALIGN_BYTES = 64 };

typedef struct parameter {
    const char *type, *name; /* The type ends in a space or a star. */
    bool is_restricted;
} parameter;

typedef WEFT_LIST(parameter) parameters;

/* Items between an opening and a closing, on as few lines as they fit. */
static void put_list(weft_printer *p, const char *opening, weft_strings items, const char *closing)
{
    const char *line = opening, *gap = "";
    for (int k = 0; k < items.count; k++) {
        if (4 * (size_t)p->depth + strlen(line) + strlen(items.items[k]) + 2 > LINE_COLUMNS) {
            weft_put_line(p, "%s", line);
            line = "    ";
            gap = "";
        }
        line = weft_format(p->arena, "%s%s%s%s", line, gap, items.items[k], k + 1 < items.count ? "," : "");
        gap = " ";
    }
    weft_put_line(p, "%s%s", line, closing);
}

/* The heading may quote the user, whose text must not end the comment, even across a spliced line. */
static const char *heading_comment(weft_printer *p, const char *heading)
{
    weft_text text = {.arena = p->arena};
    weft_append(&text, "/* ");
    for (const char *at = heading; *at; at++) {
        bool is_delimiter = (at[0] == '*' && at[1] == '/') || (at[0] == '/' && at[1] == '*');
        if (*at == '\n')
            weft_append(&text, "%s", !at[1] ? "" : at[1] == '\n' ? "\n *" : "\n * ");
        else
            weft_append(&text, "%c%s", (unsigned char)*at < ' ' ? ' ' : *at, is_delimiter ? " " : "");
    }
    weft_append(&text, " */\n");
    return weft_text_string(&text);
}

/* The dialect's own infinity and NaN are calls on CUDA and HIP, which cannot initialise a table. */
static const char *table_item(weft_printer *p, weft_type type, weft_number value)
{
    bool is_special = (type == WEFT_F32 || type == WEFT_F64) && !isfinite(value.f);
    if (!is_special || weft_prints(p, WEFT_DIALECT_C) || weft_prints(p, WEFT_DIALECT_OPENCL))
        return weft_code_literal(p, type, value).text;
    if (weft_prints(p, WEFT_DIALECT_HIP))
        return isnan(value.f) ? "__builtin_nanf(\"\")" : value.f < 0 ? "-__builtin_inff()" : "__builtin_inff()";
    return isnan(value.f) ? "0.0f / 0.0f" : value.f < 0 ? "-1.0f / 0.0f" : "1.0f / 0.0f";
}

static void put_table(weft_printer *p, const weft_buffer *table)
{
    weft_strings items = {0};
    for (int64_t k = 0; k < WEFT_MAX(table->count, 1); k++) {
        const char *item = k < table->count ? table_item(p, table->type, table->table[k]) : "0";
        WEFT_PUSH(p->arena, items, item);
    }
    const char *name = weft_bind_buffer(p, table, weft_format(p->arena, "table_%s", table->name));
    const char *type = weft_spell_type(p, table->type, 1);
    put_list(p, weft_format(p->arena, "%s %s %s[] = {", p->dialect->table, type, name), items, "};");
}

static parameter bind_pointer(weft_printer *p, const weft_buffer *buffer, bool written)
{
    const char *type = weft_format(p->arena, "%s%s%s *", p->dialect->global, written ? "" : "const ",
                                   weft_spell_type(p, buffer->type, 1));
    return (parameter){type, weft_bind_buffer(p, buffer, buffer->name), true};
}

static parameter bind_argument(weft_printer *p, const weft_function_arg *arg)
{
    if (arg->plan.kind == WEFT_ARG_POINTER || arg->plan.kind == WEFT_ARG_FAULT)
        return bind_pointer(p, arg->buffer, arg->written || arg->plan.kind == WEFT_ARG_FAULT);
    const char *name = weft_take_name(p, arg->var->name);
    weft_type type = weft_types[arg->var->type].wide;
    weft_code code = weft_code_of(WEFT_BINDS_ATOM, type, 1, name);
    const char *type_name = weft_spell_type(p, type, 1);
    if (arg->plan.kind == WEFT_ARG_TENSOR_MAP) {
        code = weft_code_prefix(p, "&", code);
        type_name = "__grid_constant__ weft_tensor_map";
    }
    code.is_name = true;
    weft_bind_value(p, arg->var->expr, code);
    return (parameter){weft_format(p->arena, "const %s ", type_name), name, false};
}

static void put_head(weft_printer *p, const char *opening, parameters list)
{
    weft_strings items = {0};
    WEFT_EACH (each, list) {
        const char *item =
            weft_format(p->arena, "%s%s%s%s", each->type, each->is_restricted ? p->dialect->no_alias : "",
                        each->is_restricted ? " " : "", each->name);
        WEFT_PUSH(p->arena, items, item);
    }
    put_list(p, opening, items, items.count ? ")" : "void)");
    weft_put_line(p, "{");
}

static void put_shared_buffers(weft_printer *p, const weft_function *f)
{
    bool is_opencl = weft_prints(p, WEFT_DIALECT_OPENCL);
    if (f->shared.count && !is_opencl)
        weft_put_line(p, "extern __shared__ __attribute__((aligned(%d))) unsigned char weft_shared[];",
                      weft_prints(p, WEFT_DIALECT_CUDA) ? SHARED_ALIGN_BYTES : LOCAL_ALIGN_BYTES);
    WEFT_EACH (buffer, f->shared) {
        const char *type = weft_spell_type(p, (*buffer)->type, 1),
                   *name = weft_bind_buffer(p, *buffer, (*buffer)->name);
        if (is_opencl)
            weft_put_line(p, "__local %s %s[%" PRId64 "] __attribute__((aligned(%d)));", type, name,
                          WEFT_MAX((*buffer)->count, 1), LOCAL_ALIGN_BYTES);
        else
            weft_put_line(p, "%s *const %s = (%s *)(weft_shared + %" PRId64 ");", type, name, type,
                          (*buffer)->offset_bytes);
    }
}

static const char *kernel_attributes(weft_printer *p, const weft_function *f)
{
    if (p->dialect == &weft_portable_dialect)
        return "__host__ __device__ inline void";
    if (weft_prints(p, WEFT_DIALECT_OPENCL))
        return weft_format(p->arena, "__kernel __attribute__((reqd_work_group_size(%d, 1, 1))) void", f->threads);
    bool is_cuda = weft_prints(p, WEFT_DIALECT_CUDA); /* HIP's second bound counts something else. */
    return weft_format(p->arena, "extern \"C\" __global__ void __launch_bounds__(%d%s)%s", f->threads,
                       is_cuda && f->resident > 0 ? weft_format(p->arena, ", %d", f->resident) : "",
                       f->cluster > 1 ? weft_format(p->arena, " __cluster_dims__(%d, 1, 1)", f->cluster) : "");
}

static bool has_parallel_loop(weft_block block)
{
    WEFT_EACH (each, block) {
        const weft_stmt *s = *each;
        if (s->kind == WEFT_STMT_FOR && s->loop_kind == WEFT_FOR_PARALLEL)
            return !weft_is_const(s->value) || s->limit->most > s->value->value.i + 1;
        if (s->kind == WEFT_STMT_IF && (has_parallel_loop(s->body) || has_parallel_loop(s->otherwise)))
            return true;
    }
    return false;
}

/* The work is a function of its own, since OpenMP's outlining would forget that the pointers do not alias. Scratch
 * memory is thread-local: it may be larger than a thread's stack, and a launch must not allocate. */
static void put_cpu_entry(weft_printer *p, const weft_function *f, parameters list)
{
    weft_strings items = {0};
    for (int k = 0; k < list.count; k++) {
        const parameter *each = &list.items[k];
        const char *item = k < f->args.count ? weft_format(p->arena, "*(%s*)args[%d]", each->type, k)
                                             : weft_format(p->arena, "(%s)(scratch + %" PRId64 ")", each->type,
                                                           f->shared.items[k - f->args.count]->offset_bytes);
        WEFT_PUSH(p->arena, items, item);
    }
    weft_append(&p->out, "\nvoid %s(void *const *args, int threads)\n{\n", f->name);
    int mark = weft_open_scope(p);
    if (f->shared.count)
        weft_put_line(p, "static _Thread_local _Alignas(%d) unsigned char scratch[%" PRId64 "];", SCRATCH_ALIGN_BYTES,
                      WEFT_MAX(f->shared_bytes, 1));
    weft_put_line(p, "%s", p->is_parallel ? "#pragma omp parallel num_threads(threads)" : "(void)threads;");
    put_list(p, weft_format(p->arena, "weft_work_of_%s(", f->name), items, ");");
    weft_close_scope(p, mark, "}");
}

static void put_function(weft_printer *p, const weft_function *f)
{
    bool is_cpu = weft_prints(p, WEFT_DIALECT_C);
    int mark = p->names.count;
    parameters list = {0};
    for (int k = 0; k < f->args.count + (is_cpu ? f->shared.count : 0); k++) {
        parameter next = k < f->args.count ? bind_argument(p, &f->args.items[k])
                                           : bind_pointer(p, f->shared.items[k - f->args.count], true);
        if (f->follows && k < f->args.count &&
            f->args.items[k].plan.place.param < 0) /* Or its loads could move ahead of the wait. */
            next.is_restricted = false;
        WEFT_PUSH(p->arena, list, next);
    }
    p->temporaries = 0;
    p->streams = f->streams;
    p->is_parallel = is_cpu && has_parallel_loop(f->body);
    weft_append(&p->out, "\n%s\n", is_cpu ? "static weft_opaque void" : kernel_attributes(p, f));
    put_head(p, weft_format(p->arena, "%s%s(", is_cpu ? "weft_work_of_" : "", f->name), list);
    weft_open_scope(p);
    if (!is_cpu)
        put_shared_buffers(p, f);
    if (f->follows && !f->awaits_late)
        weft_put_line(p, "weft_await_leader();");
    if (f->leads)
        weft_put_line(p, "weft_admit_follower();");
    weft_put_block(p, f->body);
    if (f->streams)
        weft_put_line(p, "weft_end_streams();");
    weft_close_scope(p, mark, "}");
    if (is_cpu)
        put_cpu_entry(p, f, list);
}

const char *weft_print_unit(weft_ir *ir, const weft_unit *unit, const weft_machine *machine, unsigned math)
{
    weft_printer printer = {.ir = ir,
                            .arena = ir->arena,
                            .machine = machine,
                            .dialect = unit->is_portable ? &weft_portable_dialect : &weft_dialects[machine->dialect],
                            .math = math,
                            .calls_functions = unit->calls_functions,
                            .out = {.arena = ir->arena}};
    weft_printer *p = &printer;
    weft_read_preludes(p);
    WEFT_EACH (text, unit->support)
        weft_append(&p->out, "\n%s%s", *text, **text && (*text)[strlen(*text) - 1] == '\n' ? "" : "\n");
    if (unit->tables.count)
        weft_append(&p->out, "\n");
    WEFT_EACH (table, unit->tables)
        put_table(p, *table);
    WEFT_EACH (function, unit->functions)
        put_function(p, *function);
    const char *body = weft_text_string(&p->out);
    return weft_format(p->arena, "%s%s%s%s", unit->heading ? heading_comment(p, unit->heading) : "",
                       p->dialect->opening, weft_prelude_for(p, body), body);
}
