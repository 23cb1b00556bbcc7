/* Runs the agents' traces against each other. */
#include "model.h"

#include "base/random.h"

#include <assert.h>
#include <string.h>

enum { MAX_BLOCKS = 2, MAX_AGENTS = 14, MAX_RINGS = 8, MAX_SLOTS = 16, MAX_PARTS = 2, MAX_PENDING = 128 };
enum { COPYING_AGENTS = 2, SPOILED = -1, CHANGES_OF_PRIORITY = 4 };

typedef struct {
    int arrivals, bytes, phases;
} mbarrier;

typedef struct { /* As bar.sync and bar.arrive have. */
    int arrivals, phases;
} barrier;

typedef struct {
    int contents[MAX_PARTS]; /* Each part has its own writer: a thread, or a block of the cluster. */
    int readers;
} slot;

typedef struct {
    slot slots[MAX_TILES][MAX_SLOTS];
    mbarrier full[MAX_RINGS][MAX_SLOTS], empty[MAX_RINGS][MAX_SLOTS];
    barrier all, turns[3];
    int running;
} block;

typedef struct { /* A copy or a dot that has begun. */
    const step *began;
    block *where;
    int part, commits; /* The commits are those since it began. */
} pending;

typedef struct {
    pending items[MAX_PENDING];
    int count;
} queue;

typedef struct {
    block *home;
    int number;
    const step *next, *end;
    int awaited; /* 1 + the phase of the barrier at which it has arrived, or 0. */
    int prefetched[MAX_TILES];
    queue copies, dots;
} agent;

typedef struct {
    const weft_tile_program *program;
    int consumers, agent_count;
    block blocks[MAX_BLOCKS];
    agent agents[MAX_AGENTS];
    queue tma;
    const char *fault;
} world;

static void require(world *w, bool condition, const char *fault)
{
    w->fault = w->fault || condition ? w->fault : fault;
}

static bool uses_mbarriers(const weft_tile_program *program)
{
    return program->plan.copy->completion == WEFT_BY_MBARRIER;
}

static int parts_of(const world *w, int tile)
{
    bool is_multicast = w->program->tiles.items[tile]->shape[WEFT_AXIS_N];
    return !uses_mbarriers(w->program) ? COPYING_AGENTS : is_multicast ? w->program->plan.cluster : 1;
}

static void push(queue *q, pending item)
{
    assert(q->count < MAX_PENDING);
    q->items[q->count++] = item;
}

static void count_on(mbarrier *b, int arrivals, int bytes, int expected)
{
    b->arrivals += arrivals;
    b->bytes += bytes;
    if (b->arrivals == expected && !b->bytes)
        *b = (mbarrier){.phases = b->phases + 1};
}

static void arrive(barrier *b, int expected)
{
    if (++b->arrivals == expected)
        *b = (barrier){.phases = b->phases + 1};
}

static void write_part(world *w, pending copy, int content)
{
    slot *to = &copy.where->slots[copy.began->result][copy.began->slot];
    require(w, !to->readers, "a slot is filled while a dot reads it");
    to->contents[copy.part] = content;
}

static void land_tma(world *w, int which)
{
    pending copy = w->tma.items[which];
    const weft_tile *tile = w->program->tiles.items[copy.began->result];
    int bytes = (int)weft_layout_count(&tile->layout, WEFT_OFFSET) * weft_types[tile->type].bytes;
    w->tma.items[which] = w->tma.items[--w->tma.count];
    require(w, copy.where->running, "a copy arrives in a block that has ended");
    write_part(w, copy, copy.began->content);
    count_on(&copy.where->full[copy.began->ring][copy.began->slot], 0, -bytes / parts_of(w, copy.began->result), 1);
}

static void load(world *w, agent *a, const step *s)
{
    pending copy = {s, a->home, a->number, 0};
    switch (w->program->plan.copy->completion) {
    case WEFT_IN_ORDER: write_part(w, copy, s->content); break;
    case WEFT_BY_GROUP:
        write_part(w, copy, SPOILED);
        push(&a->copies, copy);
        break;
    case WEFT_BY_MBARRIER:
        for (int k = 0, parts = parts_of(w, s->result); k < parts; k++) {
            copy = parts > 1 ? (pending){s, &w->blocks[k], (int)(a->home - w->blocks), 0} : (pending){s, a->home, 0, 0};
            write_part(w, copy, SPOILED);
            push(&w->tma, copy);
        }
    }
}

static bool reads(const step *s, int tile)
{
    for (int k = 0; k < s->input_count; k++)
        if (s->inputs[k].tile == tile)
            return true;
    return false;
}

static void count_readers(block *home, const step *dot, int change)
{
    for (int k = 0; k < dot->input_count; k++)
        if (dot->inputs[k].slot >= 0)
            home->slots[dot->inputs[k].tile][dot->inputs[k].slot].readers += change;
}

/* Asynchronous dots may follow each other on the same accumulators. */
static void use_tiles(world *w, agent *a, const step *s)
{
    for (const pending *dot = a->dots.items; dot < a->dots.items + a->dots.count; dot++)
        require(w,
                (s->is_async || s->result != dot->began->result) && !reads(s, dot->began->result) &&
                    !reads(dot->began, s->result),
                "registers are used while a dot works on them");
    for (int k = 0; k < s->input_count; k++)
        for (int part = 0; s->inputs[k].slot >= 0 && part < parts_of(w, s->inputs[k].tile); part++)
            require(w, a->home->slots[s->inputs[k].tile][s->inputs[k].slot].contents[part] == s->inputs[k].content,
                    "a dot reads a slot that does not hold its K block");
    if (s->is_async) {
        count_readers(a->home, s, 1);
        push(&a->dots, (pending){.began = s});
    }
}

static void commit_group(queue *q)
{
    for (int k = 0; k < q->count; k++)
        q->items[k].commits++;
}

static void wait_for_groups(world *w, agent *a, queue *q, int most)
{
    int kept = 0;
    for (const pending *each = q->items; each < q->items + q->count; each++) {
        if (each->commits <= most)
            q->items[kept++] = *each;
        else if (q == &a->dots)
            count_readers(a->home, each->began, -1);
        else
            write_part(w, *each, each->began->content);
    }
    q->count = kept;
}

static void release(world *w, const step *s)
{
    for (block *b = w->blocks; s->value && b < w->blocks + w->program->plan.cluster; b++) {
        require(w, b->running, "a slot is released in a block that has ended");
        count_on(&b->empty[s->ring][s->slot], 1, 0, w->program->rings.items[s->ring]->releases);
    }
}

static barrier *barrier_of(const agent *a)
{
    return a->next->kind == WEFT_TILE_BARRIER ? &a->home->all : &a->home->turns[a->next->value];
}

static bool can_go(const agent *a)
{
    const step *s = a->next;
    if (s == a->end)
        return false;
    if (a->awaited)
        return barrier_of(a)->phases >= a->awaited;
    if (s->kind == WEFT_TILE_ACQUIRE || (s->kind == WEFT_TILE_WAIT && s->slot >= 0))
        return (s->kind == WEFT_TILE_WAIT ? a->home->full : a->home->empty)[s->ring][s->slot].phases % 2 != s->value;
    return true;
}

static void go(world *w, agent *a)
{
    const step *s = a->next;
    queue *groups = s->ring < 0 ? &a->dots : &a->copies;
    switch (s->kind) {
    case WEFT_TILE_BARRIER:
    case WEFT_TILE_AWAIT_TURN:
        a->awaited = a->awaited ? 0 : barrier_of(a)->phases + 1;
        if (!a->awaited)
            break;
        arrive(barrier_of(a), s->kind == WEFT_TILE_BARRIER ? w->consumers : 2 * w->program->warpgroups_of_a_side);
        return;
    case WEFT_TILE_PASS_TURN: arrive(barrier_of(a), 2 * w->program->warpgroups_of_a_side); break;
    case WEFT_TILE_LOAD: load(w, a, s); break;
    case WEFT_TILE_PREFETCH: a->prefetched[s->result] = s->content; break;
    case WEFT_TILE_DEPOSIT: write_part(w, (pending){s, a->home, a->number, 0}, a->prefetched[s->result]); break;
    case WEFT_TILE_ACQUIRE: break;
    case WEFT_TILE_COMMIT:
        if (s->slot < 0)
            commit_group(groups);
        else
            count_on(&a->home->full[s->ring][s->slot], 1, w->program->rings.items[s->ring]->bytes, 1);
        break;
    case WEFT_TILE_WAIT:
        if (s->slot < 0)
            wait_for_groups(w, a, groups, s->value);
        break;
    case WEFT_TILE_RELEASE: release(w, s); break;
    default: use_tiles(w, a, s);
    }
    if (++a->next == a->end) {
        require(w, !a->copies.count && !a->dots.count, "an agent ends before its copies or its dots do");
        a->home->running--;
    }
}

static int below(uint64_t *state, int count)
{
    return (int)(weft_next_random(state) % (uint64_t)count);
}

/* The ready actor with the highest priority always goes, so the others lag as far as they can. A few times in a run the
 * priorities are drawn again. The last actor is the copy engine. */
static void interleave(world *w, uint64_t state, int steps)
{
    int priorities[MAX_AGENTS + 1];
    for (bool is_first = true; !w->fault; is_first = false) {
        for (int k = 0, draws = is_first || below(&state, steps) < CHANGES_OF_PRIORITY; draws && k <= w->agent_count;
             k++)
            priorities[k] = below(&state, INT32_MAX);
        int chosen = w->tma.count ? w->agent_count : -1;
        for (int k = 0; k < w->agent_count; k++)
            if (can_go(&w->agents[k]) && (chosen < 0 || priorities[k] > priorities[chosen]))
                chosen = k;
        if (chosen < 0)
            break;
        if (chosen == w->agent_count)
            land_tma(w, below(&state, w->tma.count));
        else
            go(w, &w->agents[chosen]);
    }
    for (int k = 0; k < w->agent_count; k++)
        require(w, w->agents[k].next == w->agents[k].end, "deadlock");
}

const char *find_fault(weft_ir *ir, const weft_tile_program *program, const workload *work, int interleavings)
{
    const weft_pipelining *plan = &program->plan;
    int consumers =
            uses_mbarriers(program) ? plan->warpgroups * (alternates_over_tiles(program) ? 2 : 1) : COPYING_AGENTS,
        steps = 1;
    static world start, w;
    memset(&start, 0, sizeof start);
    start.program = program;
    start.consumers = consumers;
    assert(plan->slots <= MAX_SLOTS && program->tiles.count <= MAX_TILES);
    for (int number = plan->roles == WEFT_UNIFORM ? 0 : -1; number < consumers; number++) {
        trace t = trace_agent(ir, program, work, number);
        if (t.fault)
            return t.fault;
        for (int k = 0; k < plan->cluster && t.steps.count; k++, steps += t.steps.count) {
            start.agents[start.agent_count++] =
                (agent){&w.blocks[k], number, t.steps.items, .end = t.steps.items + t.steps.count};
            start.blocks[k].running++;
        }
    }
    for (int k = 0; k < MAX_BLOCKS; k++)
        for (int tile = 0; tile < MAX_TILES; tile++)
            for (int at = 0; at < MAX_SLOTS; at++)
                start.blocks[k].slots[tile][at] = (slot){{SPOILED, SPOILED}, 0};
    w.fault = NULL;
    for (uint64_t seed = 1; seed <= (uint64_t)interleavings && !w.fault; seed++) {
        w = start;
        interleave(&w, seed, steps);
    }
    return w.fault;
}
