/* Searches the macros: from a plain start, each candidate changes one or two things in the best so far. */
#include "mdh/mdh.h"
#include "tune/scratch.h"

#include <inttypes.h>
#include <string.h>

enum {
    DEFAULT_SECONDS = 30,
    MOST_THREADS = 1024,
    MOST_THREAD_POINTS = 128,
    MOST_PARTS = 1024,
    MOST_IDLE_DRAWS = 2000,
    FIXED_ARGS = 4
};

typedef struct { /* Logarithms to base 2, so that every tile is whole. */
    int threads[WEFT_MAX_AXES], points[WEFT_MAX_AXES], turns[WEFT_MAX_AXES]; /* Together, the block's tile. */
    int rounds[WEFT_MAX_AXES];                                               /* Tiles for each block. */
    int order[WEFT_MAX_AXES], caches[2], levels[3];
} macros;

typedef struct {
    const weft_mdh_form *form;
    const weft_mdh_body *body;
    weft_device *device;
    const weft_tuning *tuning;
    weft_tuned *out;
    weft_diag diag;
    weft_scratch scratch;
    uint64_t state;
    int output;
    size_t result_bytes;
    void *arrays[WEFT_MAX_PARAMS], *partials, *result;
    uint64_t scalars[WEFT_MAX_PARAMS];
    weft_entry *entries[2];
    weft_launch launches[2];
    int64_t parts;
} search;

static int below(search *s, int count)
{
    s->state = s->state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((s->state >> 33) % (uint64_t)count);
}

static int64_t block_tile(const macros *m, int a)
{
    return (int64_t)1 << (m->threads[a] + m->points[a] + m->turns[a]);
}

static int64_t blocks(const search *s, const macros *m, int a)
{
    return ((s->form->extents[a] - 1) / block_tile(m, a) >> m->rounds[a]) + 1;
}

/* Sets the launches' shapes. Returns false for what the files would refuse or is plainly wasteful. */
static bool plan(search *s, const macros *m)
{
    int64_t points = 1, along_z[2] = {1, 1};
    s->launches[0] = s->launches[1] = (weft_launch){.blocks = 1, .threads = 1};
    s->parts = 1;
    for (int a = 0; a < s->body->axis_count; a++) {
        int64_t count = blocks(s, m, a), threads = 1 << m->threads[a];
        bool is_kept = a < s->body->kept;
        s->launches[0].blocks *= count;
        s->launches[0].threads *= (int)threads;
        s->launches[1].blocks *= is_kept ? count : 1;
        s->launches[1].threads *= (int)(is_kept ? threads : WEFT_MIN(threads, count));
        s->parts *= is_kept ? 1 : count;
        points <<= m->points[a];
        along_z[0] *= m->order[a] >= 2 ? threads : 1;
        along_z[1] *= m->order[a] >= 2 ? count : 1;
        if (block_tile(m, a) >= 2 * s->form->extents[a] || (m->order[a] == 1 && count > UINT16_MAX) ||
            s->launches[0].threads > MOST_THREADS)
            return false;
    }
    return points <= MOST_THREAD_POINTS && along_z[0] <= 64 && along_z[1] <= UINT16_MAX && s->parts <= MOST_PARTS &&
           m->levels[2] <= m->levels[1] && m->levels[1] <= m->levels[0];
}

static macros plain_macros(search *s)
{
    macros m = {.levels = {2, 1, 0}};
    int kept = s->body->kept, count = s->body->axis_count, left = 8;
    for (int turn = 0; turn < count; turn++) { /* The last kept axis first, and the reduced ones last. */
        int a = turn < kept ? kept - 1 - turn : turn, length = weft_tune_range(s->form->extents[a]);
        m.order[a] = turn;
        m.threads[a] =
            a < kept || !kept ? WEFT_MIN(WEFT_MIN(left, length), turn || count == 1 ? 8 - 2 * (turn > 1) : 5) : 0;
        m.threads[a] = turn > 2 ? 0 : m.threads[a];
        m.turns[a] = a < kept ? 0 : WEFT_MIN(length - m.threads[a], 4);
        m.rounds[a] = a < kept ? 0 : WEFT_MAX(length - m.threads[a] - m.turns[a] - (kept ? 0 : 8 / count), 0);
        left -= m.threads[a];
    }
    return m;
}

static void change(search *s, macros *m)
{
    int a = below(s, s->body->axis_count), b = below(s, s->body->axis_count), kind = below(s, 10),
        step = below(s, 2) ? 1 + below(s, 2) : -1 - below(s, 2);
    int *const sizes[] = {m->threads, m->threads, m->points, m->turns, m->rounds};
    int *from = sizes[below(s, WEFT_COUNT(sizes))], *to = sizes[below(s, WEFT_COUNT(sizes))], first = m->order[a];
    if (kind < 7) {
        to[a] = WEFT_MIN(WEFT_MAX(to[a] + step, 0), 10);
        from[b] = kind < 3 && from + b != to + a ? WEFT_MIN(WEFT_MAX(from[b] - step, 0), 10) : from[b];
    } else if (kind == 7) {
        m->order[a] = m->order[b];
        m->order[b] = first;
    } else if (kind == 8 || !s->body->loop) {
        m->caches[below(s, 2)] ^= 1;
    } else {
        m->levels[below(s, 2)] = below(s, 3);
    }
}

static const char *spell(weft_arena *arena, const search *s, const macros *m, const char *before, char equals,
                         const char *after)
{
    static const char *const names[] = {"G_CB_SIZE", "L_CB_SIZE", "P_CB_SIZE", "NUM_WG", "NUM_WI", "OCL_DIM"};
    const weft_tree *tree = s->scratch.tree;
    weft_text text = {.arena = arena};
    for (int k = 0; k < 2; k++) {
        const char *type = weft_mdh_type_name(tree->tensors[k ? s->output : 0]->type),
                   *quote = equals == '=' && strchr(type, ' ') ? "'" : "";
        weft_append(&text, "%sTYPE_T%s%c%s%s%s%s", before, k ? "S" : "", equals, quote, type, quote, after);
    }
    for (int k = 0; k < 2; k++)
        weft_append(&text, "%sCACHE_%c_CB%c%d%s", before, "LP"[k], equals, m -> caches[k], after);
    for (int k = 0; k < 3; k++)
        weft_append(&text, "%s%c_CB_RES_DEST_LEVEL%c%d%s", before, "GLP"[k], equals, m -> levels[k], after);
    for (int k = 0; k < WEFT_COUNT(names); k++) {
        for (int a = 0; a < s->body->axis_count; a++) {
            const int64_t values[] = {s->form->extents[a], block_tile(m, a),   1 << m->points[a],
                                      blocks(s, m, a),     1 << m->threads[a], m->order[a]};
            weft_append(&text, "%s%s_%s%c%" PRId64 "%s", before, names[k], weft_mdh_axis_name(arena, s->body, a),
                        equals, values[k], after);
        }
    }
    text.bytes[text.length - 1] = '\n';
    return text.bytes;
}

/* With one block along the reduced axes, the first kernel leaves the result, and the second is not needed. */
static weft_status launch(void *data, void *stream, weft_diag *diag)
{
    search *s = data;
    const weft_tree *tree = s->scratch.tree;
    weft_status status = WEFT_OK;
    for (int pass = 0; !status && pass < (s->parts > 1 ? 2 : 1); pass++) {
        void *args[WEFT_MAX_PARAMS + FIXED_ARGS] = {&s->partials, &s->result, &s->result, &s->result};
        int count = pass ? FIXED_ARGS : 0;
        for (int k = 0; k < tree->param_count && tree->tensors[k]->is_input; k++)
            if (!pass || weft_mdh_finish_takes(s->form, k))
                args[count++] = s->scratch.images[k].by_value ? (void *)&s->scalars[k] : &s->arrays[k];
        for (int k = 0; !pass && k < (s->body->loop ? 3 : 2); k++)
            args[count++] = k == 1 && s->parts > 1 ? &s->partials : &s->result;
        s->launches[pass].args = args;
        s->launches[pass].arg_count = count;
        status = weft_entry_launch(s->entries[pass], &s->launches[pass], stream, diag);
    }
    return status;
}

static weft_status try_macros(weft_arena *arena, search *s, const macros *m, weft_timing *timing)
{
    const char *source = weft_format(arena, "#define MDH_KERNEL extern \"C\" __global__\n#define MDH_FLAT_LAUNCH\n%s%s",
                                     spell(arena, s, m, "#define ", ' ', "\n"), s->form->both);
    weft_diag *diag = &s->diag;
    weft_binary binary = {0};
    weft_module *module = NULL;
    weft_status status = weft_device_compile_uncached(s->device, source, &binary, diag);
    status = status ? status : weft_module_load(s->device, &binary, &module, diag);
    for (int pass = 0; !status && pass < (s->body->loop ? 2 : 1); pass++)
        status = weft_module_entry(module, weft_format(arena, "%s_%d", s->form->kernel->name, pass + 1), 0,
                                   &s->entries[pass], diag);
    status = status ? status : weft_device_allocate(s->device, s->result_bytes * (size_t)s->parts, &s->partials, diag);
    status = status ? status : weft_device_fill(s->device, s->result, WEFT_POISON_BYTE, s->result_bytes, NULL, diag);
    weft_timing_options options = {
        .seconds = 0.02, .flush_cache = !(s->tuning->flags & WEFT_WARM_CACHE), .give_up_us = 1.2 * s->out->best_us};
    status = status ? status : weft_device_time(s->device, launch, s, &options, timing, diag);
    if (!status && (!s->out->best_us || timing->median_us < s->out->best_us || (s->tuning->flags & WEFT_VERIFY_ALL))) {
        status = weft_device_download(s->device, s->scratch.file + s->scratch.images[s->output].after_at, s->result,
                                      s->result_bytes, NULL, diag);
        status = status ? status : weft_scratch_check(&s->scratch, diag);
    }
    weft_device_free(s->device, s->partials);
    s->partials = NULL;
    weft_module_unload(module);
    weft_binary_free(&binary);
    return status;
}

static void run_search(weft_arena *arena, void *data)
{
    search *s = data;
    weft_tuned *out = s->out;
    double started = weft_clock_seconds(),
           budget = s->tuning->budget_seconds > 0 ? s->tuning->budget_seconds : DEFAULT_SECONDS;
    macros best = plain_macros(s);
    WEFT_LIST(macros) tried = {0};
    for (int idle = 0; idle < MOST_IDLE_DRAWS && !out->was_cancelled && out->elapsed_seconds < budget; idle++) {
        macros m = best;
        for (int changes = tried.count || idle ? 1 + below(s, 2 + idle / 50) : 0; changes > 0; changes--)
            change(s, &m);
        bool is_new = plan(s, &m);
        WEFT_EACH (old, tried)
            is_new &= memcmp(old, &m, sizeof m) != 0;
        if (!is_new)
            continue;
        WEFT_PUSH(arena, tried, m);
        idle = 0;
        weft_timing timing = {0};
        weft_status status = try_macros(arena, s, &m, &timing);
        const char *line = spell(arena, s, &m, "-D", '=', " ");
        out->default_us = out->tried++ || status ? out->default_us : timing.median_us;
        out->wrong += status == WEFT_ERR_CHECK;
        out->failed += status && status != WEFT_ERR_CHECK;
        if (!status && (!out->best_us || timing.median_us < out->best_us)) {
            best = m;
            out->best_us = timing.median_us;
            out->schedule = line;
        }
        out->elapsed_seconds = weft_clock_seconds() - started;
        weft_progress progress = {out->elapsed_seconds,
                                  budget,
                                  0,
                                  1,
                                  out->tried,
                                  out->failed,
                                  out->wrong,
                                  out->default_us,
                                  out->best_us,
                                  status ? s->diag.message : weft_format(arena, "%.2f us", timing.median_us),
                                  line};
        out->was_cancelled = s->tuning->callback && s->tuning->callback(s->tuning->callback_data, &progress);
    }
    if (!out->schedule)
        weft_throw(arena, WEFT_ERR_DEVICE, "no set of macros was verified: %s", s->diag.message);
}

weft_status weft_mdh_search(weft_arena *arena, const weft_mdh_form *form, weft_device *device,
                            const weft_request *request, const weft_tuning *tuning, weft_tuned *out, weft_diag *diag)
{
    search s = {
        .form = form, .body = form->bodies, .device = device, .tuning = tuning, .out = out, .state = tuning->seed};
    for (int a = 0; a < s.body->axis_count; a++)
        if (form->extents[a] < 1 || form->extents[a] > INT32_MAX / 2 || form->generic)
            return weft_fail(diag, WEFT_ERR_ARGUMENT,
                             "to tune MDH's macros, every axis needs a size from 1 to 2^30, and every type a value");
    weft_status status = weft_scratch_create(&s.scratch, request, &(weft_tune_job){.seed = tuning->seed}, diag);
    status = status ? status : weft_scratch_expect(&s.scratch, tuning->seed, diag);
    for (int k = 0; !status && k < request->tree->param_count; k++) {
        const weft_image *image = &s.scratch.images[k];
        s.output = image->is_output ? k : s.output;
        s.result_bytes = image->is_output ? image->bytes : s.result_bytes;
        if (image->by_value)
            memcpy(&s.scalars[k], s.scratch.dense[k], image->bytes);
        else if (image->is_input && !(status = weft_device_allocate(device, image->bytes, &s.arrays[k], diag)))
            status = weft_device_upload(device, s.arrays[k], s.scratch.dense[k], image->bytes, NULL, diag);
    }
    status = status ? status : weft_device_allocate(device, s.result_bytes, &s.result, diag);
    status = status ? status : weft_try(arena, diag, run_search, &s);
    for (int k = 0; k < request->tree->param_count; k++)
        weft_device_free(device, s.arrays[k]);
    weft_device_free(device, s.result);
    weft_scratch_destroy(&s.scratch);
    return status;
}
