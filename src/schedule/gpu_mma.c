/* Proposals for mma.sync, and for a factor that is decoded in registers on either matrix unit. */
#include "schedule/gpu_product.h"
#include "stage/interleave.h"

#include <math.h>

enum {
    LEAST_WARPS = 8,
    ROW_PADDING_BYTES = 16,
    OPERATIONS_OF_A_CYCLE = 96,
    DECODED_SLOT_BYTES = 24 << 10,
    LONGEST_DECODED_BLOCK = 256,
    LEAST_OVERLAPPED_BLOCKS = 8,
    LEAST_OVERLAPPED_POINTS = 64 * 64
};

#define FEW_WARPS_EFFICIENCY 0.8

bool weft_keeps_warps_enough(const weft_profile *s, const weft_choice *c, int64_t shared_bytes)
{
    int reserved = weft_target_of(s->machine)->limits.reserved_shared_bytes;
    return (s->machine->shared_bytes + reserved) / (shared_bytes + reserved) * c->warps_m * c->warps_n >= LEAST_WARPS;
}

static weft_choice mma_choice(const weft_profile *s, const weft_tiling *tile)
{
    weft_choice c = weft_tiled_choice(s, tile->m, tile->n);
    c.unit = WEFT_UNIT_MMA;
    c.warps_m = tile->warps_m;
    c.warps_n = tile->warps_n;
    c.resident = tile->resident;
    c.copy = weft_target_of(s->machine)->copies[WEFT_COPY_ASYNC] ? WEFT_COPY_ASYNC : WEFT_COPY_PLAIN;
    c.copy = tile->by_tma ? WEFT_COPY_TMA : c.copy;
    c.stages = c.copy == WEFT_COPY_PLAIN ? WEFT_MIN(tile->slots, 2) : tile->slots;
    c.peel = !tile->by_tma;
    return c;
}

/* Gives up slots for warps, down to three. Returns the share of its rate that the choice then has. */
static double fit_slots(const weft_profile *s, weft_choice *c, int slot_bytes)
{
    while (c->stages > 3 && !weft_keeps_warps_enough(s, c, (int64_t)c->stages * slot_bytes))
        c->stages--;
    return weft_keeps_warps_enough(s, c, (int64_t)c->stages * slot_bytes) ? 1 : FEW_WARPS_EFFICIENCY;
}

/* What it takes to work out a factor that is no array. */
typedef struct {
    int side;                 /* -1 if there is none. */
    double operations, bytes; /* For each element; the second of the arrays that would be staged. */
} decoding;

static decoding study_decoding(const weft_profile *s, const weft_product *product, weft_side side)
{
    weft_ir *ir = s->pipeline->ir;
    const weft_expr *factor = product->factors[side];
    weft_exprs reads = weft_collect(ir, &factor, 1, WEFT_EXPR_READ),
               operations = weft_collect(ir, &factor, 1, WEFT_EXPR_OP);
    decoding d = {side, 0, 0};
    bool is_worked_out = false;
    WEFT_EACH (e, operations) {
        d.operations += (*e)->has_memory && (*e)->op != WEFT_OP_CAST;
        is_worked_out |= (*e)->has_memory;
    }
    WEFT_EACH (read, reads) {
        int steps = weft_steps_of_element(ir, *read, product->loop->loop->index);
        bool is_own = false;
        for (int k = 0; k < s->stage->axis_count; k++)
            is_own |= s->sides[k] == side && weft_uses(*read, s->stage->axes[k]);
        d.bytes += steps && is_own ? (double)weft_types[(*read)->type].bytes / steps : 0;
    }
    d.operations = fmax(d.operations, 2);
    bool suits = is_worked_out && d.bytes > 0.1 && d.bytes <= 4 && weft_types[product->type].bytes <= 2;
    return suits ? d : (decoding){.side = -1};
}

/* In multiply-adds of a cycle, where each element that is worked out serves so many. */
static double rate_with(decoding d, double rate, int uses)
{
    return d.side < 0 ? rate : 1 / (1 / rate + d.operations / (OPERATIONS_OF_A_CYCLE * uses));
}

/* The warps lie along the decoded side, so that each element is worked out once. */
static void propose_decoding(weft_profile *s, const weft_matrix_op *op, decoding d, int pack)
{
    static const struct {
        int uses, points, warps;
        double efficiency;
    } shapes[] = {{128, 128, 8, 0.75}, {64, 128, 4, 0.85}, {64, 64, 4, 0.7}, {32, 128, 8, 0.7},
                  {32, 64, 4, 0.6},    {16, 128, 8, 0.6},  {16, 64, 4, 0.5}};
    int bytes = weft_types[op->types[WEFT_A]].bytes;
    for (int k = 0; k < WEFT_COUNT(shapes); k++) {
        int uses = shapes[k].uses, points = shapes[k].points, warps = shapes[k].warps;
        weft_choice c = mma_choice(s, d.side ? &(weft_tiling){uses, points, 1, warps, .slots = 4}
                                             : &(weft_tiling){points, uses, warps, 1, .slots = 4});
        double step_bytes = uses * bytes + points * d.bytes;
        c.pack = pack;
        c.decode = 1 << d.side;
        c.overlap = uses >= 64;
        c.tile_k = weft_power_above(DECODED_SLOT_BYTES / step_bytes / 2, LONGEST_DECODED_BLOCK);
        c.tile_k = WEFT_MAX(c.tile_k, weft_power_above(fmax(16 / d.bytes, 64.0 / bytes), LONGEST_DECODED_BLOCK));
        double efficiency =
            shapes[k].efficiency * fit_slots(s, &c, (int)(step_bytes * c.tile_k) + (uses + points) * ROW_PADDING_BYTES);
        weft_offer_shared_out(s, c,
                              &(weft_tile_cost){.m = d.side ? uses : points,
                                                .n = d.side ? points : uses,
                                                .rate = rate_with(d, op->rate * efficiency, uses),
                                                .bytes = 1});
    }
}

/* The warpgroups take turns at decoding and at the tensor cores, so the slower of the two counts most. */
static void propose_decoding_on_wgmma(weft_profile *s, const weft_matrix_op *op, decoding d)
{
    for (int groups = 2; groups > 0; groups--) {
        for (int uses = 16; uses <= op->most_n; uses *= 2) {
            int points = groups * op->m, m = d.side ? uses : points, n = d.side ? points : uses;
            weft_choice c = weft_tiled_choice(s, m, n);
            double step_bytes = 2 * uses + points * d.bytes;
            c.unit = WEFT_UNIT_WGMMA;
            c.decode = 1 << d.side;
            c.warps_m = groups;
            c.roles = WEFT_PRODUCER;
            c.persistent = 1;
            c.tile_k = WEFT_MAX(
                weft_power_above(DECODED_SLOT_BYTES / step_bytes, uses > 64 ? 128 : LONGEST_DECODED_BLOCK), 64);
            c.stages = (int)fmin(((double)s->machine->shared_bytes - 2048) / (step_bytes * c.tile_k), 6);
            double rate =
                (groups > 1 ? 0.8 : 0.5) / hypot(1.0 / op->rate, d.operations / (2 * OPERATIONS_OF_A_CYCLE * uses));
            weft_offer_shared_out(s, c, &(weft_tile_cost){.m = m, .n = n, .rate = rate, .bytes = 1});
        }
    }
}

void weft_propose_mma(weft_profile *s, const weft_product *product, const weft_matrix_op *op, int pack)
{
    int bytes = weft_types[op->types[WEFT_A]].bytes;
    decoding d = {.side = -1};
    for (int side = 1; side >= 0 && d.side < 0; side--)
        d = pack >> side & 1 ? d : study_decoding(s, product, side);
    const weft_matrix_op *wgmma = weft_find_instruction(s->pipeline->request, WEFT_UNIT_WGMMA, product->type);
    if (d.side >= 0)
        propose_decoding(s, op, d, pack);
    if (d.side >= 0 && wgmma && wgmma->layouts[WEFT_A] && !pack && !s->stage->reduction)
        propose_decoding_on_wgmma(s, wgmma, d);
    for (const weft_tiling *tile = op->tilings; tile->m; tile++) {
        weft_choice c = mma_choice(s, tile);
        c.decode = bytes >= 4 ? weft_swapped_sides(s->pipeline->ir, s->stage, product) : 0;
        c.pack = pack & ~c.decode;
        c.tile_k = tile->row_bytes / bytes;
        if (tile->by_tma && (c.decode || !weft_target_of(s->machine)->copies[WEFT_COPY_TMA] ||
                             weft_count_tiles(s, &c) < s->machine->units))
            continue;
        c.overlap = !tile->by_tma && s->trips >= (int64_t)LEAST_OVERLAPPED_BLOCKS * c.tile_k &&
                    tile->m * tile->n >= LEAST_OVERLAPPED_POINTS;
        double rate =
            op->rate * tile->efficiency * fit_slots(s, &c, (tile->m + tile->n) * (tile->row_bytes + ROW_PADDING_BYTES));
        if (c.decode >> WEFT_SIDE_N) { /* That side takes half the bytes, and a warp should decode few of its points. */
            c.warps_m = tile->n > tile->m ? 1 : tile->warps_m;
            c.warps_n = tile->warps_m * tile->warps_n / c.warps_m;
            rate *= tile->n > tile->m ? 1 : 0.95;
        }
        /* The threads that work a factor out wait for its arrays. */
        rate = rate_with(d, rate, (d.side ? tile->m : tile->n) / 4);
        weft_offer_shared_out(s, c, &(weft_tile_cost){.m = tile->m, .n = tile->n, .rate = rate, .bytes = bytes});
    }
}
