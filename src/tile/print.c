/* A tile program, for people. */
#include "stage/notation.h"
#include "tile/tile.h"

static const char axis_names[] = "MNK";

typedef struct {
    weft_ir *ir;
    const weft_tile_program *program;
    weft_text text;
} printer;

static const char *scalar(const printer *p, const weft_expr *e)
{
    return e ? weft_notate(p->ir, e) : "";
}

static const char *in_slot(const printer *p, const char *name, const weft_expr *slot)
{
    return slot ? weft_format(p->ir->arena, "%s[%s]", name, scalar(p, slot)) : name;
}

static const char *ring_name(const printer *p, const weft_ring *ring)
{
    int number = 0;
    while (p->program->rings.items[number] != ring)
        number++;
    return weft_format(p->ir->arena, "ring%d", number);
}

/* Each source's digits, the lowest first: "4 N*2" counts four steps of 2 along N. */
static void put_layout(printer *p, const weft_layout *layout)
{
    static const char *const sources[WEFT_SOURCES] = {"register", "lane", "warp", "offset"};
    for (weft_digit_source source = 0; source < WEFT_SOURCES; source++) {
        const char *gap = weft_format(p->ir->arena, "; %s: ", sources[source]);
        for (const weft_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++) {
            if (digit->source != source || digit->extent == 1)
                continue;
            weft_append(&p->text, "%s%d %c*%d", gap, digit->extent, axis_names[digit->axis], digit->stride);
            gap = ", ";
        }
    }
}

static void put_tile(printer *p, const weft_tile *tile)
{
    static const char *const memories[] = {"global memory", "shared memory", "registers"};
    const char *gap = "[";
    weft_append(&p->text, "tile %s: %s", tile->name, weft_types[tile->type].name);
    for (weft_tile_axis axis = 0; axis < WEFT_TILE_AXES; axis++) {
        if (tile->shape[axis]) {
            weft_append(&p->text, "%s%c=%d", gap, axis_names[axis], tile->shape[axis]);
            gap = ", ";
        }
    }
    weft_append(&p->text, "] in %s",
                p->program->written && tile->ring ? ring_name(p, tile->ring) : memories[tile->memory]);
    put_layout(p, &tile->layout);
    if (tile->swizzle_bytes)
        weft_append(&p->text, "; swizzled in %d bytes", tile->swizzle_bytes);
    weft_append(&p->text, "\n");
}

static void put_load(printer *p, const weft_tile_op *op, const char *result)
{
    const weft_expr *const *sources = op->result->sources;
    weft_append(&p->text, "%s = %s ", result, op->kind == WEFT_TILE_LOAD ? "load" : "prefetch");
    if (op->k_block)
        weft_append(&p->text, "K block %s of ", scalar(p, op->k_block));
    weft_append(&p->text, "%s%s%s", scalar(p, sources[0]), sources[1] ? " and " : "", scalar(p, sources[1]));
}

static void put_dot(printer *p, const weft_tile_op *op, const char *result)
{
    const weft_matrix_op *instruction = op->instruction;
    weft_append(&p->text, "%s %s dot(", result, op->starts ? "=" : "+=");
    WEFT_EACH (input, op->inputs)
        weft_append(&p->text, "%s%s%s", input > op->inputs.items ? ", " : "", input->is_transposed ? "transposed " : "",
                    in_slot(p, input->tile->name, input->slot));
    if (instruction)
        weft_append(&p->text, ") by %s m%dn%dk%d", instruction->unit == WEFT_UNIT_MMA ? "mma.sync" : "wgmma",
                    instruction->m, instruction->n, instruction->k);
    else
        weft_append(&p->text, ") on the scalar units");
}

static void put_heading(printer *p, const weft_tile_op *op)
{
    weft_text *text = &p->text;
    const char *result = op->result ? in_slot(p, op->result->name, op->slot) : "";
    const char *queue = op->ring ? in_slot(p, ring_name(p, op->ring), op->slot) : "dots";
    const char *var = scalar(p, op->var), *value = scalar(p, op->value);
    switch (op->kind) {
    case WEFT_TILE_LOOP: weft_append(text, "for %s in 0..%s", var, value); break;
    case WEFT_TILE_FILL: weft_append(text, "fill %s", result); break;
    case WEFT_TILE_LOAD:
    case WEFT_TILE_PREFETCH: put_load(p, op, result); break;
    case WEFT_TILE_DOT: put_dot(p, op, result); break;
    case WEFT_TILE_MAP: weft_append(text, "%s = map %s", result, op->name ? op->name : value); break;
    case WEFT_TILE_FLUSH: weft_append(text, "flush %s if due%s", result, op->body.count ? ", after" : ""); break;
    case WEFT_TILE_STORE: weft_append(text, "store %s", op->inputs.items->tile->name); break;
    case WEFT_TILE_LET: weft_append(text, "let %s = %s", var, value); break;
    case WEFT_TILE_SET: weft_append(text, "%s = %s", var, value); break;
    case WEFT_TILE_IF: weft_append(text, "if %s", value); break;
    case WEFT_TILE_ELECT: weft_append(text, "one thread, if %s", value); break;
    case WEFT_TILE_DEPOSIT: weft_append(text, "deposit %s", result); break;
    case WEFT_TILE_BARRIER: weft_append(text, "barrier"); break;
    case WEFT_TILE_ACQUIRE: weft_append(text, "acquire %s at %s", queue, value); break;
    case WEFT_TILE_COMMIT: weft_append(text, "commit %s", queue); break;
    case WEFT_TILE_WAIT: weft_append(text, "wait %s %s %s", queue, op->slot ? "at" : "down to", value); break;
    case WEFT_TILE_RELEASE:
        weft_append(text, "release %s", queue);
        if (!weft_is_const(op->value))
            weft_append(text, " if %s", value);
        break;
    case WEFT_TILE_AWAIT_TURN: weft_append(text, "await the turn of %s", value); break;
    case WEFT_TILE_PASS_TURN: weft_append(text, "pass the turn to %s", value); break;
    }
}

static void put_ops(printer *p, weft_tile_ops ops, int depth)
{
    WEFT_EACH (op, ops) {
        weft_append(&p->text, "%*s", 2 * depth, "");
        put_heading(p, *op);
        weft_append(&p->text, "\n");
        put_ops(p, (*op)->body, depth + 1);
        if ((*op)->otherwise.count)
            weft_append(&p->text, "%*selse\n", 2 * depth, "");
        put_ops(p, (*op)->otherwise, depth + 1);
    }
}

static void put_role(printer *p, const char *name, const weft_tile_role *role)
{
    if (!role->each_tile.count)
        return;
    weft_append(&p->text, "%s\n", name);
    put_ops(p, role->before, 1);
    weft_append(&p->text, "  for each output tile\n");
    put_ops(p, role->each_tile, 2);
    put_ops(p, role->after, 1);
}

const char *weft_print_tiles(weft_ir *ir, const weft_tile_program *program)
{
    printer p = {ir, program, {.arena = ir->arena}};
    WEFT_EACH (ring, program->rings)
        weft_append(&p.text, "%s: %d x %d bytes of shared memory, filled by %s\n", ring_name(&p, *ring), (*ring)->slots,
                    (*ring)->bytes, (*ring)->copy->name);
    WEFT_EACH (tile, program->tiles)
        put_tile(&p, *tile);
    put_role(&p, "producer", &program->producer);
    put_role(&p, program->producer.each_tile.count ? "consumers" : "all warps", &program->consumer);
    return weft_text_string(&p.text);
}
