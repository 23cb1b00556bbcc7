/* Searches the macros: from a plain start, each candidate changes one or two things in the best so far. */
#include "base/number.h"
#include "mdh/mdh.h"
#include "tune/trials.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_THREADS = 1024, MOST_THREAD_POINTS = 128, MOST_PARTS = 1024, MOST_IDLE_DRAWS = 2000, FIXED_ARGS = 4 };

typedef struct { /* Logarithms to base 2, so that every tile is whole. */
    int threads[WEFT_MAX_AXES], points[WEFT_MAX_AXES], turns[WEFT_MAX_AXES]; /* Together, the block's tile. */
    int rounds[WEFT_MAX_AXES];                                               /* Tiles for each block. */
    int order[WEFT_MAX_AXES], caches[2], levels[3];
} macros;

typedef struct {
    const weft_mdh_form *form;
    const weft_mdh_body *body;
    weft_trials *trials;
    uint64_t state;
    int output;
    WEFT_LIST(macros) drawn; /* Those of each of the trials' candidates. */
    /* Of the macros that were last planned: */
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
    const weft_tree *tree = s->trials->request->tree;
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

static void add_arg(weft_step *step, weft_arg_kind kind, int param, int64_t number)
{
    step->args[step->arg_count++] = (weft_step_arg){.kind = kind, .param = param, .number = number};
}

/* With one block along the reduced axes, the first kernel can leave the result, unless it still has to read the values
 * that were there. */
static bool needs_second_pass(const search *s)
{
    return s->parts > 1 || (s->body->loop && s->trials->request->tree->tensors[s->output]->is_input);
}

/* The partial results are the workspace. A scalar has its own type, and not a wider one, so it travels as its bits. */
static weft_named_step make_step(const search *s, int pass)
{
    const weft_tree *tree = s->trials->request->tree;
    weft_named_step made = {.step = {.blocks = s->launches[pass].blocks, .threads = s->launches[pass].threads}};
    snprintf(made.entry, sizeof made.entry, "%s_%d", s->form->kernel->name, pass + 1);
    for (int k = 0; pass && k < FIXED_ARGS; k++)
        add_arg(&made.step, WEFT_ARG_POINTER, k ? s->output : WEFT_IN_WORKSPACE, 0);
    for (int k = 0; k < tree->param_count && tree->tensors[k]->is_input; k++) {
        const weft_image *image = &s->trials->scratch.images[k];
        if (!pass || weft_mdh_finish_takes(s->form, k))
            add_arg(&made.step, image->by_value ? WEFT_ARG_SIZE : WEFT_ARG_POINTER, k,
                    (int64_t)weft_number_to_bits(tree->tensors[k]->type, image->value));
    }
    for (int k = 0; !pass && k < (s->body->loop ? 3 : 2); k++)
        add_arg(&made.step, WEFT_ARG_POINTER, k == 1 && needs_second_pass(s) ? WEFT_IN_WORKSPACE : s->output, 0);
    return made;
}

static void add_candidate(search *s, const macros *m)
{
    weft_trials *t = s->trials;
    weft_arena *arena = t->arena;
    weft_candidate *c = WEFT_NEW(arena, weft_candidate);
    *c = (weft_candidate){
        .trial = {.schedule = spell(arena, s, m, "-D", '=', " "),
                  .origin = t->all.count ? "neighbour" : "default",
                  .message = ""},
        .source = weft_format(arena, "#define MDH_KERNEL extern \"C\" __global__\n#define MDH_FLAT_LAUNCH\n%s%s",
                              spell(arena, s, m, "#define ", ' ', "\n"), s->form->both),
        .steps = weft_copy(arena, (weft_named_step[]){make_step(s, 0), make_step(s, 1)}, 2, sizeof *c->steps),
        .step_count = needs_second_pass(s) ? 2 : 1,
        .workspace_bytes = needs_second_pass(s) ? t->scratch.images[s->output].bytes * (size_t)s->parts : 0};
    WEFT_PUSH(arena, t->all, c);
    WEFT_PUSH(arena, s->drawn, *m);
}

/* Adds a candidate for each compiler. Returns false if no new one can be found. */
static bool add_around(search *s, const macros *base)
{
    int known = s->drawn.count;
    for (int idle = 0; idle < MOST_IDLE_DRAWS && s->drawn.count < known + s->trials->compiler_count; idle++) {
        macros m = *base;
        for (int changes = s->drawn.count || idle ? 1 + below(s, 2 + idle / 50) : 0; changes > 0; changes--)
            change(s, &m);
        bool is_new = plan(s, &m);
        WEFT_EACH (old, s->drawn)
            is_new &= memcmp(old, &m, sizeof m) != 0;
        if (is_new) {
            add_candidate(s, &m);
            idle = 0;
        }
    }
    return s->drawn.count > known;
}

static void run_search(weft_trials *t, void *data)
{
    search *s = data;
    macros best = plain_macros(s);
    s->trials = t;
    t->state.stage_count = 1;
    weft_add_second(t, NULL);
    while (!weft_is_over(t) && add_around(s, &best)) {
        weft_try_candidates(t);
        for (int k = 0; k < t->all.count; k++)
            best = t->all.items[k] == t->best ? s->drawn.items[k] : best;
    }
    if (!t->all.count && !t->watch.has_stopped)
        weft_throw(t->arena, WEFT_ERR_SCHEDULE, "no set of macros fits these sizes");
}

weft_status weft_mdh_search(const weft_mdh_form *form, weft_device *device, const weft_request *request,
                            const weft_tune_job *job, weft_tune_outcome *out, weft_diag *diag)
{
    search s = {.form = form, .body = form->bodies, .state = job->seed};
    for (int a = 0; a < s.body->axis_count; a++)
        if (form->extents[a] < 1 || form->extents[a] > INT32_MAX / 2 || form->generic)
            return weft_fail(diag, WEFT_ERR_ARGUMENT,
                             "to tune MDH's macros, every axis needs a size from 1 to 2^30, and every type a value");
    for (int k = 0; k < request->tree->param_count; k++)
        s.output = request->tree->tensors[k]->is_output ? k : s.output;
    return weft_hold_trials(device, request, job, run_search, &s, out, diag);
}
