/* The container, the transform, the block coder, packets and rate control, each without the others. */
#include "bwc/block_set.h"
#include "bwc/transform.h"
#include "fixture.h"

static bwc_format format_of(const int64_t *size, weft_bwc_settings settings)
{
    weft_bwc_field field = {.type = WEFT_F64, .parameters = 1};
    for (int axis = 0; axis < BWC_AXES; axis++)
        field.size[axis] = WEFT_MAX(size[axis], 1);
    bwc_format format;
    weft_bwc_choose_format(&test_arena, &field, &settings, false, &format);
    format.ranges = WEFT_NEW_ARRAY(&test_arena, double, 2 * format.tiles);
    return format;
}

static bwc_engine *engine(void)
{
    tested_codec()->engine.arena = &test_arena;
    return &tested_codec()->engine;
}

static void container_keeps_its_fields(void **state)
{
    (void)state;
    weft_bwc_settings settings = {RATES(1, 4),       .is_resilient = 1, .tile = {32}, .precinct = {5, 4},
                                  .block = {3, 2},   .has_fill = 1,     .fill = -9,   .q = 30,
                                  .comment = "note", .comment_bytes = 4};
    bwc_format format = format_of((int64_t[BWC_AXES]){70, 9}, settings), read;
    format.ranges[5] = 2.5;
    enum { PATCH_BYTES = 150000 };
    bwc_tile_header tile = {.body_bytes = 77, .checksum = 0x123456789ABCDEF0}, read_tile;
    bwc_writer writer = {.arena = &test_arena};
    weft_bwc_write_header(&writer, &format, 0);
    weft_bwc_put(&writer, 0xFF7700046162, 6); /* Someone else's segment. */
    i64 start = writer.count;
    for (i64 at = 0, count; at < PATCH_BYTES; at += count) {
        count = weft_bwc_open_patches(&writer, PATCH_BYTES - at);
        weft_bwc_extend(&writer, count);
    }
    weft_bwc_write_tile_header(&writer, &tile);
    assert_int_equal(writer.count - start, weft_bwc_tile_header_bytes(PATCH_BYTES));
    assert_memory_equal(writer.bytes + 49, "\xFF\x52\x00\x3A\x03\xC1\x01\x01\x02\x3F", 10);

    bwc_reader reader = {.arena = &test_arena, .bytes = writer.bytes, .size = writer.count};
    weft_bwc_read_header(&reader, &read);
    weft_bwc_read_tile_header(&reader, &read, 0, &read_tile);
    assert_true(read.is_resilient && read.tiles == 3 && read.q == 30 && read.rates[1] == 4 && read.ranges[5] == 2.5);
    assert_memory_equal(read.precinct, format.precinct, sizeof read.precinct);
    assert_memory_equal(read.block, format.block, sizeof read.block);
    assert_memory_equal(read.comment.data, "note", read.comment.count);
    assert_int_equal(read.fill_bits, bwc_double_bits(-9));
    assert_true(read_tile.body_bytes == 77 && read_tile.checksum == tile.checksum &&
                read_tile.patch_bytes == PATCH_BYTES);
}

static void defaults_suit_upstream(void **state)
{
    (void)state;
    static const int64_t sizes[][BWC_AXES] = {
        {1025, 1025, 1025}, {40001, 30003}, {100, 100, 100, 300}, {16, 16, 1, 1000}};
    for (int k = 0; k < WEFT_COUNT(sizes); k++) {
        bwc_format format = format_of(sizes[k], (weft_bwc_settings){0});
        assert_true(format.q < 62 && format.tile[3] == format.size[3]);
        assert_true(format.size[3] == 1 || format.precinct[3] <= format.block[3] + 1);
        for (int axis = 0; axis < BWC_AXES; axis++)
            assert_true(format.tile[axis] == format.size[axis] || format.tile[axis] % (1 << format.levels[axis]) == 0);
        bwc_tile last = weft_bwc_tile(&format, format.tiles - 1);
        bwc_layout layout = weft_bwc_layout(&test_arena, &last, last.depth, &last.box, WEFT_ERR_ARGUMENT);
        for (const bwc_precinct *each = layout.precincts; each < layout.precincts + layout.precinct_count; each++)
            assert_in_range(each->end_block - each->first_block, 1, 65535);
    }
}

static void transform_is_exact_and_kills_cubics(void **state)
{
    (void)state;
    bwc_format format = format_of((int64_t[BWC_AXES]){90, 43, 3}, (weft_bwc_settings){.tile = {45, 21, 2}});
    for (i64 index = 0; index < format.tiles; index++) {
        bwc_tile tile = weft_bwc_tile(&format, index);
        double *grid = weft_bwc_reserve_grid(engine(), &tile),
               *image = WEFT_NEW_ARRAY(&test_arena, double, tile.volume);
        for (i64 at = 0; at < tile.volume; at++)
            grid[at] = image[at] =
                pow((double)(at % 45) / 45, 3) + (double)(at / 45 % 7); /* NOLINT(bugprone-integer-division) */
        weft_bwc_analyse(engine(), &tile, grid, 0, NULL);
        bwc_band bands[BWC_MAX_BANDS];
        weft_bwc_bands(&tile, tile.depth, bands);
        for (int x = 2; x < 19 && weft_bwc_box_points(&bands[0].box); x++)
            assert_true(fabs(grid[bands[0].origin + x]) < 1e-5);
        weft_bwc_synthesise(engine(), &tile, grid, 0, tile.depth, NULL);
        for (i64 at = 0; at < tile.volume; at++)
            assert_true(fabs(grid[at] - image[at]) < 1e-12);
    }
}

static void synthesises_five_three(void **state)
{
    (void)state;
    bwc_format format = format_of((int64_t[BWC_AXES]){4}, (weft_bwc_settings){.has_levels = 1, .levels = {1}});
    format.is_five_three[0] = true;
    bwc_tile tile = weft_bwc_tile(&format, 0);
    double *grid = weft_bwc_reserve_grid(engine(), &tile);
    memcpy(grid + weft_bwc_image_origin(&tile, 0, 0), (double[]){10, 20, 4, 8}, 4 * sizeof *grid);
    weft_bwc_synthesise(engine(), &tile, grid, 0, 1, NULL);
    assert_memory_equal(grid, ((double[]){7.5, 16, 16.5, 24.5}), 4 * sizeof *grid);
}

/* Cut after any pass, a codeword must decode as the whole of it does, and keep the bits of the planes that it has. */
static void every_cut_of_a_block_decodes(void **state)
{
    (void)state;
    enum { WIDTH = 9, HEIGHT = 7, COUNT = WIDTH * HEIGHT * 2 };
    u32 seed = 3;
    for (int trial = 0; trial < 40; trial++) {
        double values[COUNT], whole[COUNT], cut[COUNT];
        for (int k = 0; k < COUNT; k++)
            values[k] =
                (1 << next_random(&seed) % 14 >> 2) * (next_random(&seed) % 5) * (next_random(&seed) & 64 ? -1.0 : 1.0);
        bwc_block block = {.step = 1, .weight = 0x1p-20, .size = {WIDTH, HEIGHT, 2, 1}, .orientation = (u8)(trial % 4)};
        bwc_block_set set = weft_bwc_block_set(&block, 1, values, (i64[]){1, WIDTH, WIDTH * HEIGHT, COUNT});
        set.job.is_resilient = trial & 4;
        weft_bwc_survey(engine(), &set);
        int passes = block.passes = (u8)(3 * block.planes - 2);
        weft_bwc_encode_blocks(engine(), &set);
        const bwc_cut *cuts = set.job.cuts;
        for (int pass = 0; pass < passes; pass++) {
            block.passes = (u8)(pass + 1);
            for (int is_cut = 0; is_cut < 2; is_cut++) {
                block.bytes = cuts[is_cut ? pass : passes - 1].bytes;
                set.job.grid = is_cut ? cut : whole;
                weft_bwc_decode_blocks(engine(), &set, set.job.code);
            }
            assert_memory_equal(cut, whole, sizeof cut);
            for (int k = 0; k < COUNT; k++)
                assert_true(fabs(cut[k] - values[k]) < ldexp(1, block.planes - 1 - pass / 3));
        }
    }
}

/* Blocks with made-up cuts, whose slopes fall as their passes go on. */
static bwc_block_set invent_cuts(const bwc_layout *layout, u32 most_bytes, u32 *seed)
{
    bwc_cut *cuts = WEFT_NEW_ARRAY(&test_arena, bwc_cut, layout->block_count * 3 * BWC_MAX_PLANES), *next = cuts;
    for (bwc_block *block = layout->blocks; block < layout->blocks + layout->block_count; block++) {
        block->planes = (u8)(next_random(seed) % 20);
        block->passes = (u8)WEFT_MAX(3 * block->planes - 2, 0);
        block->cut_at = (u32)(next - cuts);
        for (u32 pass = 0, bytes = 1; pass < block->passes; pass++) {
            bytes += next_random(seed) % most_bytes;
            *next++ = (bwc_cut){bytes, 100 * (block->passes - pass) + next_random(seed) % 99};
        }
    }
    u8 *code = weft_alloc(&test_arena, 3 * BWC_MAX_PLANES, most_bytes); /* They all share it. */
    return (bwc_block_set){
        layout->blocks, layout->block_count, next - cuts, {.blocks = layout->blocks, .code = code, .cuts = cuts}};
}

static void packets_hold_what_rate_control_allots(void **state)
{
    (void)state;
    enum { LAYERS = 3 };
    u32 seed = 5;
    for (int trial = 0; trial < 60; trial++) {
        bool is_long = trial % 4 > 1; /* Then a precinct has several segments. */
        weft_bwc_settings settings = {RATES(1, 2, 3), .block = {2, 2, 1, 1}, .precinct = {is_long ? 15 : 4, 15, 15, 15},
                                      .is_resilient = trial % 2};
        bwc_format format = format_of((int64_t[BWC_AXES]){is_long ? 60 : 20, 9, 2, 13}, settings);
        bwc_tile tile = weft_bwc_tile(&format, 0);
        bwc_layout layout = weft_bwc_layout(&test_arena, &tile, tile.depth, &tile.box, WEFT_ERR_ARGUMENT);
        assert_true(!is_long || layout.segment_count > layout.precinct_count);
        u32 scale = trial % 5 ? 1 : 300, stopped_at; /* With large cuts, only those near the budgets are listed. */
        bwc_block_set set = invent_cuts(&layout, 40 * scale, &seed);
        const i64 budgets[LAYERS] = {1000 * scale, 9000 * scale, 30000 * scale + trial};
        bwc_span body = weft_bwc_allot(engine(), &layout, &set, budgets, &stopped_at);
        assert_int_not_equal(stopped_at, 0);
        assert_in_range(body.count, budgets[LAYERS - 1] * 995 / 1000, budgets[LAYERS - 1]);

        int layers = 1 + trial % LAYERS;
        bwc_layout read = weft_bwc_layout(&test_arena, &tile, tile.depth, &tile.box, WEFT_ERR_FORMAT);
        bwc_reader reader = {.arena = &test_arena, .bytes = body.bytes, .size = body.count};
        weft_bwc_read_packets(&reader, &read, layers);
        assert_int_equal(reader.at, body.count);
        i64 bytes = 0;
        for (int index = 0; index < layout.block_count; index++) {
            int kept = read.blocks[index].passes;
            const bwc_cut *cuts = set.job.cuts + layout.blocks[index].cut_at;
            assert_int_equal(read.blocks[index].bytes, kept ? cuts[kept - 1].bytes : 0);
            assert_true(layers < LAYERS || kept == layout.blocks[index].passes || cuts[kept].slope <= stopped_at);
            bytes += read.blocks[index].bytes;
        }
        assert_in_range(bytes, budgets[layers - 1] / 2, budgets[layers - 1]);
    }
}

/* Upstream misreads a header that ends in FF. With a length of only ones, its last two bytes would be FF and 0. */
static void no_header_ends_in_ff(void **state)
{
    (void)state;
    bwc_format format = format_of((int64_t[BWC_AXES]){4, 4}, (weft_bwc_settings){.has_levels = 1});
    bwc_tile tile = weft_bwc_tile(&format, 0);
    u8 *code = weft_alloc(&test_arena, 1 << 14, 1);
    for (int passes = 1; passes < 40; passes++) {
        for (u32 bytes = 0xFF; bytes < 1 << 14; bytes = 2 * bytes + 1) {
            bwc_layout layout = weft_bwc_layout(&test_arena, &tile, 0, &tile.box, WEFT_ERR_ARGUMENT);
            bwc_cut cuts[3 * BWC_MAX_PLANES] = {0};
            cuts[passes - 1] = (bwc_cut){bytes, 1};
            layout.blocks->planes = (u8)(passes + 2);
            layout.blocks->passes = (u8)passes;
            bwc_block_set set = {layout.blocks, 1, passes, {.blocks = layout.blocks, .code = code, .cuts = cuts}};
            bwc_span body = weft_bwc_keep_slopes(engine(), &layout, &set, 1);
            assert_memory_not_equal(body.bytes + body.count - bytes - 2, "\xFF", 2);
            weft_bwc_read_packets(&(bwc_reader){.arena = &test_arena, .bytes = body.bytes, .size = body.count}, &layout,
                                  1);
            assert_true(layout.blocks->bytes == bytes && layout.blocks->code_at == body.count - bytes);
        }
    }
}

static void compile_for(const char *arch)
{
    weft_diag diag;
    weft_device *device;
    assert_ok(weft_device_open_arch(arch, &device, &diag));
    bool has_compiler = weft_device_describe(device)->compiler_path[0];
    for (int is_single = 0; is_single < 2 && has_compiler; is_single++) {
        weft_binary binary;
        assert_ok(weft_device_compile(device, weft_bwc_gpu_source(&test_arena, is_single), WEFT_BINARY_NATIVE, &binary,
                                      &diag));
        assert_int_equal(binary.spill_bytes, 0);
        weft_binary_free(&binary);
    }
    weft_device_close(device);
    if (!has_compiler)
        skip();
}

static void kernels_compile_for_cuda(void **state)
{
    (void)state;
    compile_for("sm_90a");
}

static void kernels_compile_for_hip(void **state)
{
    (void)state;
    compile_for("gfx90a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(container_keeps_its_fields),
        cmocka_unit_test(defaults_suit_upstream),
        cmocka_unit_test(transform_is_exact_and_kills_cubics),
        cmocka_unit_test(synthesises_five_three),
        cmocka_unit_test(every_cut_of_a_block_decodes),
        cmocka_unit_test(packets_hold_what_rate_control_allots),
        cmocka_unit_test(no_header_ends_in_ff),
        cmocka_unit_test(kernels_compile_for_cuda),
        cmocka_unit_test(kernels_compile_for_hip),
    };
    start_fixture(0, NULL);
    return end_fixture(cmocka_run_group_tests(tests, NULL, NULL));
}
