/* The schedules that the tuner and the tests try. Each has been lowered once, which is the test of its legality. */
#include "compile/launches.h"

#include <math.h>
#include <string.h>

enum {
    MAX_STAGINGS = 6,
    ROOM_FOR_WORKSPACE = 2,
    ERROR_OF_ESTIMATES = 3,
    MAX_SEEDS = 16,
    LONG_DEPTH = 128,
    MAX_RANDOM_TRIES = 100
};

static weft_strings vary(const weft_pipeline *p, weft_choice *choices, int stage, weft_choices candidates, int most)
{
    weft_strings found = {0};
    const char *base = weft_format_schedule(p, choices);
    for (int k = 0; k < candidates.count && found.count < most && !weft_absorber_of(p, choices, stage); k++) {
        weft_choice before = choices[stage];
        if (before.fuse && !candidates.items[k].fuse) /* The stages that it absorbs have no good choices. */
            continue;
        bool is_new =
            memcmp(&before, &candidates.items[k], sizeof before) != 0 && weft_is_legal(p, stage, &candidates.items[k]);
        choices[stage] = candidates.items[k];
        const char *text = is_new ? weft_format_schedule(p, choices) : base;
        choices[stage] = before;
        is_new = strcmp(text, base) != 0;
        WEFT_EACH (other, found)
            is_new &= strcmp(text, *other) != 0;
        if (is_new)
            WEFT_PUSH(p->ir->arena, found, text);
    }
    return found;
}

weft_strings weft_search_seeds(weft_arena *arena, const weft_request *request, const char *base, int stage)
{
    weft_schedule given = weft_parse_schedule(arena, request, base);
    const weft_pipeline *p = given.pipeline;
    weft_choices proposals = weft_propose(p, p->stages.items[stage], weft_feed_wgmma), seeds = {0};
    weft_choice *choices = given.choices;
    /* Unpacked, a large product's speed on a CPU hangs on where its pages lie, so a timing on scratch says little. */
    bool must_pack = request->machine.dialect == WEFT_DIALECT_C && choices[stage].tile_k >= LONG_DEPTH;
    WEFT_EACH (each, proposals) { /* One for each tile of wgmma: the neighbours have its other forms. */
        bool is_new = seeds.count <= MAX_SEEDS && (!must_pack || each->tile_k || each->run > 1);
        /* On a GPU, blocks of one thread can take so long that the runner must be replaced. */
        is_new &= request->machine.dialect == WEFT_DIALECT_C ||
                  weft_block_threads(weft_form_of(p->stages.items[stage], each), each) > 1;
        WEFT_EACH (seed, seeds)
            is_new &= each->unit != WEFT_UNIT_WGMMA || seed->unit != each->unit || seed->tile_k != each->tile_k ||
                      seed->fuse != each->fuse || seed->roles != each->roles || seed->warps_m != each->warps_m ||
                      memcmp(seed->tile, each->tile, sizeof seed->tile) != 0;
        if (is_new && (each->unit != WEFT_UNIT_WGMMA || weft_is_legal(p, stage, each)))
            WEFT_PUSH(arena, seeds, *each);
    }
    return vary(p, choices, stage, seeds, MAX_SEEDS);
}

weft_strings weft_search_neighbours(weft_arena *arena, const weft_request *request, const char *base, int stage)
{
    weft_schedule s = weft_parse_schedule(arena, request, base);
    weft_choices near = weft_neighbours(s.pipeline, s.pipeline->stages.items[stage], &s.choices[stage]);
    return vary(s.pipeline, s.choices, stage, near, INT32_MAX);
}

weft_strings weft_search_stagings(weft_arena *arena, const weft_request *request)
{
    weft_stagings tried = weft_choose_staging(arena, request, request->machine.sm);
    const weft_staging_tried *best = tried.items;
    double room = fmax(best->estimate.workspace_bytes, ROOM_FOR_WORKSPACE * weft_workspace_allowance(best->pipeline));
    weft_strings found = {0};
    WEFT_EACH (other, tried) {
        if (other != best && found.count < MAX_STAGINGS && other->estimate.workspace_bytes <= room &&
            other->estimate.cycles <= ERROR_OF_ESTIMATES * best->estimate.cycles)
            WEFT_PUSH(arena, found,
                      weft_format_schedule(
                          weft_build_pipeline(arena, request, (weft_graph){.stated = other->decisions}), NULL));
    }
    return found;
}

typedef struct {
    const weft_request *request;
    uint64_t seed;
    const weft_pipeline *pipeline;
} drawing;

static void draw_staging(weft_arena *arena, void *data)
{
    drawing *d = data;
    d->pipeline = weft_build_pipeline(arena, d->request, (weft_graph){.seed = d->seed});
}

const char *weft_search_random(weft_arena *arena, const weft_request *request, uint64_t seed)
{
    drawing d = {request, seed % 4 ? seed : 0, NULL};
    for (int tries = 1; d.seed && weft_try(arena, NULL, draw_staging, &d) != WEFT_OK; tries++)
        d.seed = tries < MAX_STAGINGS ? d.seed * 0x2545F4914F6CDD1DULL : 0;
    if (!d.seed)
        draw_staging(arena, &d);
    const weft_pipeline *p = d.pipeline;
    weft_choice *choices = WEFT_NEW_ARRAY(arena, weft_choice, p->stages.count);
    for (int k = 0; k < p->stages.count; k++) {
        int tries = 0;
        do
            choices[k] =
                ++tries < MAX_RANDOM_TRIES ? weft_random_choice(p, p->stages.items[k], &seed) : weft_plain_choice();
        while (!weft_is_legal(p, k, &choices[k]) && tries < MAX_RANDOM_TRIES);
    }
    return weft_format_schedule(p, choices);
}
