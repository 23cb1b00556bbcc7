#include "bwc/patch.h"

#include "bwc/block_set.h"
#include "bwc/kernels/lattice.h"
#include "bwc/layout.h"

enum { PATCH_BLOCK_EXPONENTS = 14, LENGTH_BYTES = 3 };

static bwc_block_set patch_blocks(bwc_engine *engine, const bwc_tile *tile)
{
    bwc_box box = {0};
    int exponents[BWC_AXES], counts[BWC_AXES];
    for (int axis = 0; axis < BWC_AXES; axis++)
        box.high[axis] = tile->box.high[axis] - tile->box.low[axis];
    weft_bwc_shape_block(box.high, PATCH_BLOCK_EXPONENTS, exponents);
    int count = (int)weft_bwc_count_cells(&box, exponents, counts);
    bwc_block *blocks = WEFT_NEW_ARRAY(engine->arena, bwc_block, count);
    for (int k = 0; k < count; k++) {
        bwc_box cell = weft_bwc_cell(&box, exponents, counts, k);
        blocks[k] = weft_bwc_block(tile, &box, 0, &cell);
    }
    void *grid = weft_bwc_reserve(engine, BWC_POOL_ENTRIES, tile->volume * (i64)sizeof(u64));
    bwc_block_set set = weft_bwc_block_set(blocks, count, grid, tile->strides);
    set.job.is_patch = true;
    return set;
}

static u8 all_passes(int planes)
{
    return (u8)(planes ? 3 * planes - 2 : 0);
}

static void write_list(const bwc_specials *specials, int value_bytes, bwc_writer *out)
{
    weft_bwc_put(out, (u64)specials->listed_count, 1);
    for (int k = 0; k < specials->listed_count; k++)
        weft_bwc_put(out, specials->listed[k] == specials->unwritten_bits ? 0 : specials->listed[k], value_bytes);
    weft_bwc_put(out, specials->base_bits, value_bytes);
}

static void read_list(bwc_engine *engine, bwc_reader *reader, int value_bytes, bwc_value_job *job)
{
    job->listed_count = (int)weft_bwc_take(reader, 1);
    u64 *listed = WEFT_NEW_ARRAY(engine->arena, u64, job->listed_count + 1);
    for (int k = 0; k < job->listed_count; k++)
        listed[k] = weft_bwc_take(reader, value_bytes);
    job->listed = weft_bwc_send(engine, BWC_POOL_LISTED, listed, job->listed_count * (i64)sizeof *listed);
    job->base_bits = weft_bwc_take(reader, value_bytes);
}

/* Finds the patch of the job's kind, and leaves it in the job's grid. Returns how many entries are not 0, and writes
 * nothing if none is, unless they are moves. `specials` is for literals. */
static i64 write_patch(bwc_engine *engine, const bwc_tile *tile, bwc_value_job *job, int parameter,
                       const bwc_specials *specials, bwc_span *patches)
{
    bwc_block_set set = patch_blocks(engine, tile);
    job->grid = set.job.grid;
    job->extremes = weft_bwc_zeros(engine, BWC_POOL_COUNTS, sizeof *job->extremes);
    weft_bwc_run_box(engine, BWC_FIND_PATCH, &job->rows);
    i64 count = (i64)((const bwc_extremes *)weft_bwc_fetch(engine, job->extremes, sizeof *job->extremes))->count;
    if (!count && job->kind != BWC_MOVES)
        return 0;
    weft_bwc_survey(engine, &set);
    for (int k = 0; k < set.count; k++)
        set.blocks[k].passes = all_passes(set.blocks[k].planes);
    weft_bwc_encode_blocks(engine, &set);
    const bwc_cut *cuts = weft_bwc_fetch(engine, set.job.cuts, set.cut_count * (i64)sizeof *cuts);

    bwc_writer head = {.arena = engine->arena};
    weft_bwc_put(&head, (u64)parameter << 8 | job->kind, 2);
    if (job->kind == BWC_LITERALS)
        write_list(specials, tile->format->value_bytes, &head);
    if (job->kind == BWC_MOVES)
        weft_bwc_put(&head, (u16)job->bound.level, 2);
    bwc_piece *pieces = WEFT_NEW_ARRAY(engine->arena, bwc_piece, set.count);
    i64 total = 0;
    for (int k = 0; k < set.count; k++) {
        const bwc_block *block = &set.blocks[k];
        u32 bytes = block->passes ? cuts[block->cut_at + block->passes - 1].bytes : 0;
        if (bytes > block->bytes)
            weft_throw(engine->arena, WEFT_ERR_MEMORY, "a block of exact values has outgrown its room");
        weft_bwc_put(&head, block->planes, 1);
        weft_bwc_put(&head, bytes, block->planes ? LENGTH_BYTES : 0);
        pieces[k] = (bwc_piece){block->code_at, total, bytes};
        total += bytes;
    }
    u8 *added = weft_bwc_lengthen(engine, BWC_POOL_PATCHES, patches, head.count + total);
    weft_bwc_upload(engine, added, head.bytes, head.count);
    weft_bwc_copy_pieces(engine, added + head.count, set.job.code, pieces, set.count);
    return count;
}

void weft_bwc_write_specials(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int parameter,
                             const bwc_specials *specials, bwc_span *patches)
{
    bwc_value_job job = weft_bwc_special_job(engine, tile, view, parameter, specials);
    i64 left = specials->count;
    job.kind = BWC_LITERALS;
    if (left && (specials->listed_count || specials->outliers))
        left -= write_patch(engine, tile, &job, parameter, specials, patches);
    job.kind = BWC_SPECIALS;
    if (left)
        write_patch(engine, tile, &job, parameter, specials, patches);
}

bwc_value_job weft_bwc_compare(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid,
                               int parameter, const bwc_specials *specials)
{
    bwc_view decoded = {.box = tile->box}; /* Every parameter has the same place in it. */
    decoded.values = weft_bwc_reserve(engine, BWC_POOL_DECODED, tile->volume * tile->format->value_bytes);
    memcpy(decoded.strides, tile->strides, sizeof tile->strides);
    weft_bwc_export(engine, tile, &decoded, grid, parameter, tile->depth);
    bwc_value_job job = weft_bwc_special_job(engine, tile, view, parameter, specials);
    job.decoded = decoded.values;
    return job;
}

void weft_bwc_write_corrections(bwc_engine *engine, const bwc_tile *tile, bwc_value_job job, int parameter,
                                bwc_bound bound, bwc_span *patches)
{
    job.bound = bound;
    job.kind = bound.is_on_lattice ? BWC_MOVES : BWC_STEPS;
    if (bound.error > 0 && (write_patch(engine, tile, &job, parameter, NULL, patches) || bound.is_on_lattice)) {
        bwc_value_job applying = job;
        applying.values = (void *)job.decoded;
        memcpy(applying.value_strides, job.strides, sizeof job.strides);
        weft_bwc_run_box(engine, BWC_APPLY_PATCH, &applying.rows);
    }
    job.kind = BWC_FLIPS;
    write_patch(engine, tile, &job, parameter, NULL, patches);
}

double weft_bwc_sum_squared_errors(bwc_engine *engine, bwc_value_job job, double unit)
{
    job.scale = unit;
    job.errors = weft_bwc_zeros(engine, BWC_POOL_COUNTS, sizeof *job.errors);
    weft_bwc_run_box(engine, BWC_SUM_ERRORS, &job.rows);
    const bwc_error_sum *sum = weft_bwc_fetch(engine, job.errors, sizeof *sum);
    return ldexp(ldexp((double)sum->high, BWC_LOW_BITS) + (double)sum->low, -BWC_FRACTION_BITS);
}

static int read_level(bwc_reader *reader)
{
    int level = (short)weft_bwc_take(reader, 2);
    if (level < -BWC_MAX_LEVEL || level > BWC_MAX_LEVEL)
        weft_bwc_damaged(reader->arena, "a patch has an impossible lattice");
    return level;
}

/* Returns the bytes of the codewords, which follow. */
static i64 read_blocks(bwc_reader *reader, const bwc_block_set *set)
{
    i64 total = 0;
    for (bwc_block *block = set->blocks; block < set->blocks + set->count; block++) {
        block->planes = (u8)weft_bwc_take(reader, 1);
        if (block->planes > BWC_MAX_PLANES)
            weft_bwc_damaged(reader->arena, "a patch has impossible planes");
        block->passes = all_passes(block->planes);
        block->bytes = (u32)weft_bwc_take(reader, block->planes ? LENGTH_BYTES : 0);
        block->code_at = total;
        total += block->bytes;
    }
    return total;
}

bool weft_bwc_is_correction(int kind)
{
    return kind != BWC_SPECIALS && kind != BWC_LITERALS;
}

void weft_bwc_apply_patches(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int resolution,
                            bwc_span patches)
{
    if (!patches.count)
        return;
    bwc_reader reader = weft_bwc_reader(engine, patches);
    bwc_block_set set = patch_blocks(engine, tile);
    bool seen[WEFT_BWC_MAX_PARAMETERS][BWC_WHOLE] = {0};
    while (reader.at < reader.size) {
        int parameter = (int)weft_bwc_take(&reader, 1), kind = (int)weft_bwc_take(&reader, 1);
        if (parameter >= tile->format->parameters || kind >= BWC_WHOLE || seen[parameter][kind])
            weft_bwc_damaged(engine->arena, "a patch is of an unknown kind or parameter, or is repeated");
        seen[parameter][kind] = true;
        bwc_value_job job = weft_bwc_value_job(tile, view, parameter);
        if (kind == BWC_LITERALS)
            read_list(engine, &reader, tile->format->value_bytes, &job);
        if (kind == BWC_MOVES)
            job.bound.level = read_level(&reader);
        i64 total = read_blocks(&reader, &set);
        const u8 *code = patches.bytes + reader.at;
        weft_bwc_skip(&reader, (u64)total);
        if (weft_bwc_is_correction(kind) && resolution < tile->depth)
            continue;
        weft_bwc_decode_blocks(engine, &set, code);
        job.kind = (bwc_patch_kind)kind;
        job.grid = (u64 *)set.job.grid + weft_bwc_sample_tile(tile, resolution, &view->box, job.strides);
        weft_bwc_run_box(engine, BWC_APPLY_PATCH, &job.rows);
    }
}
