/* Gives each node its time, so that the delay lines have the fewest bits: minimum-area retiming.
 *
 * A node has two unknowns, its time and that of its last use, and costs its width times their difference. Every
 * constraint says that one unknown is at least another plus a distance. That linear program is the dual of a flow of
 * least cost, from the times to the last uses. The primal-dual method solves it: it starts from the earliest times,
 * sends what it can along the tight constraints, and then delays all that a node with something left to send can reach.
 */
#include "verilog/design.h"

typedef struct constraint { /* times[to] >= times[from] + distance */
    int from, to;
    int64_t distance, flow;
} constraint;

typedef struct unknown {
    int64_t time, excess;
    WEFT_LIST(int) constraints; /* Those that it has a part in. */
    int64_t reached_in;         /* The last search that found it, */
    int reached_by;             /* by this constraint. */
    int stuck_in;               /* The last round in which it could reach no deficit. */
} unknown;

typedef struct solver {
    weft_arena *arena;
    WEFT_LIST(constraint) constraints;
    unknown *unknowns; /* For each node its time and its last use, and then the frame's start. */
    int count, start, rounds;
    int64_t searches;
    int *queue, queued, *stuck, stuck_count;
} solver;

static const int64_t never = INT64_MIN / 2;

const hw_node *weft_hw_source(const hw_node *operand, int64_t *offset)
{
    for (*offset = 0; operand->kind == HW_SHIFT || operand->kind == HW_FEEDBACK;) {
        *offset += operand->kind == HW_SHIFT ? (int64_t)operand->value : 0;
        operand = operand->kind == HW_SHIFT ? operand->args[0] : operand->target;
    }
    return operand;
}

static void require(solver *s, int from, int to, int64_t distance)
{
    WEFT_PUSH(s->arena, s->unknowns[from].constraints, s->constraints.count);
    WEFT_PUSH(s->arena, s->unknowns[to].constraints, s->constraints.count);
    WEFT_PUSH(s->arena, s->constraints, (constraint){from, to, distance, 0});
}

static void constrain(solver *s, const hw_node *node, int width)
{
    int own = 2 * node->id;
    if (node->kind <= HW_INPUT)
        require(s, s->start, own, 0);
    for (int k = 0; k < node->count; k++) {
        int64_t offset;
        const hw_node *source = weft_hw_source(node->args[k], &offset);
        if (source->kind == HW_INPUT || source->kind == HW_WRITE) {
            require(s, 2 * source->id, own, source->kind == HW_WRITE ? (int64_t)node->value : 0);
            require(s, own, 2 * source->id, source->kind == HW_WRITE ? -node->index : 0);
        } else if (source->kind != HW_CONST) {
            require(s, 2 * source->id, own, offset + node->latency);
            if (source->variation == HW_DATA)
                require(s, own, 2 * source->id + 1, -offset - node->latency);
        }
    }
    if (node->variation == HW_DATA) {
        require(s, own, own + 1, 0);
        s->unknowns[own].excess = width;
        s->unknowns[own + 1].excess = -width;
    }
}

/* Longest paths, by Bellman and Ford. The nodes are nearly in order, so few passes are needed. */
static void relax(solver *s, int64_t *lengths, bool backward)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (int k = 0; k < s->constraints.count; k++) {
            const constraint *c = &s->constraints.items[backward ? s->constraints.count - 1 - k : k];
            int64_t from = lengths[backward ? c->to : c->from], *to = &lengths[backward ? c->from : c->to];
            if (from != never && from + c->distance > *to) {
                *to = from + c->distance;
                changed = true;
            }
        }
    }
}

/* The input with the longest way to an output starts the frame. */
static void choose_lead(solver *s, hw_design *d, int64_t *lengths)
{
    for (int k = 0; k < s->count; k++)
        lengths[k] = never;
    WEFT_EACH (stream, d->streams)
        if (stream->is_output)
            lengths[2 * stream->node->id] = 0;
    relax(s, lengths, true);
    WEFT_EACH (stream, d->streams)
        if (stream->node && !stream->is_output &&
            (!d->lead || lengths[2 * stream->node->id] > lengths[2 * d->lead->node->id]))
            d->lead = stream;
    if (d->lead)
        require(s, 2 * d->lead->node->id, s->start, 0);
}

static int64_t slack(const solver *s, const constraint *c)
{
    return s->unknowns[c->to].time - s->unknowns[c->from].time - c->distance;
}

static void reach(solver *s, int at, int by)
{
    unknown *u = &s->unknowns[at];
    if (u->reached_in != s->searches && u->stuck_in != s->rounds) {
        u->reached_in = s->searches;
        u->reached_by = by;
        s->queue[s->queued++] = at;
    }
}

/* Sends what the search's path to a deficit can take. */
static bool augment(solver *s, int end)
{
    int64_t amount = -s->unknowns[end].excess;
    int at = end;
    while (amount > 0 && s->unknowns[at].reached_by >= 0) {
        const constraint *c = &s->constraints.items[s->unknowns[at].reached_by];
        amount = c->to == at ? amount : WEFT_MIN(amount, c->flow);
        at = c->from + c->to - at;
    }
    if ((amount = WEFT_MIN(amount, s->unknowns[at].excess)) <= 0)
        return false;
    s->unknowns[at].excess -= amount;
    s->unknowns[end].excess += amount;
    for (at = end; s->unknowns[at].reached_by >= 0;) {
        constraint *c = &s->constraints.items[s->unknowns[at].reached_by];
        c->flow += c->to == at ? amount : -amount;
        at = c->from + c->to - at;
    }
    return true;
}

/* Sends an excess to the nearest deficits. If there is none, all that it can reach is stuck for this round. */
static void send(solver *s, int from)
{
    bool has_sent = false;
    s->searches++;
    s->queued = 0;
    reach(s, from, -1);
    for (int next = 0; next < s->queued; next++) {
        int at = s->queue[next];
        has_sent |= augment(s, at);
        if (has_sent && (!s->unknowns[from].excess || s->unknowns[at].excess < 0))
            return;
        WEFT_EACH (id, s->unknowns[at].constraints) {
            const constraint *c = &s->constraints.items[*id];
            if (c->from == at ? !slack(s, c) : c->flow > 0)
                reach(s, c->from + c->to - at, *id);
        }
    }
    for (int k = 0; k < s->queued && !has_sent; k++) {
        s->unknowns[s->queue[k]].stuck_in = s->rounds;
        s->stuck[s->stuck_count++] = s->queue[k];
    }
}

/* Returns false once every excess is sent. */
static bool run_round(solver *s)
{
    int64_t step = INT64_MAX;
    s->rounds++;
    s->stuck_count = 0;
    for (int k = s->count - 1; k >= 0; k--)
        while (s->unknowns[k].excess > 0 && s->unknowns[k].stuck_in != s->rounds)
            send(s, k);
    for (int k = 0; k < s->stuck_count; k++) {
        WEFT_EACH (id, s->unknowns[s->stuck[k]].constraints) {
            const constraint *c = &s->constraints.items[*id];
            step = s->unknowns[c->to].stuck_in == s->rounds ? step : WEFT_MIN(step, slack(s, c));
        }
    }
    for (int k = 0; k < s->stuck_count; k++)
        s->unknowns[s->stuck[k]].time += step;
    return s->stuck_count;
}

const int64_t *weft_hw_retime(hw_design *d, const int *widths)
{
    weft_arena *arena = d->graph.arena;
    int count = 2 * d->graph.nodes.count + 1;
    solver s = {.arena = arena,
                .unknowns = WEFT_NEW_ARRAY(arena, unknown, count),
                .count = count,
                .start = count - 1,
                .queue = WEFT_NEW_ARRAY(arena, int, count),
                .stuck = WEFT_NEW_ARRAY(arena, int, count)};
    int64_t *times = WEFT_NEW_ARRAY(arena, int64_t, count);
    WEFT_EACH (node, d->graph.nodes)
        if (widths[(*node)->id])
            constrain(&s, *node, widths[(*node)->id]);
    choose_lead(&s, d, times);
    for (int k = 0; k < count; k++)
        times[k] = k == s.start ? 0 : never;
    relax(&s, times, false);
    for (int k = 0; k < count; k++)
        s.unknowns[k].time = times[k];
    while (run_round(&s))
        continue;
    for (int k = 0; k < d->graph.nodes.count; k++)
        times[k] = s.unknowns[2 * k].time - s.unknowns[s.start].time;
    return times;
}
