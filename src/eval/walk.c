/* A node is a pure function of its free variables, so its last value holds until one of them changes. That one rule
 * evaluates shared nodes once, takes reductions out of the loops that they do not depend on, and lets a scan go on from
 * where it last stopped. A scan that is read out of order goes on from the nearest checkpoint. */
#include "eval/memory.h"

#include "base/number.h"
#include "lang/apply.h"
#include "lang/lang.h"

#include <inttypes.h>

enum { LONG_SUM_WORK = 4000000, STEPS_TO_WARM = 2, STEPS_BETWEEN_CHECKPOINTS = 32, WORK_OF_A_RANK = 8 };

void weft_walk_bind(walker *w, const weft_variable *variable, estimate value)
{
    binding *bound = &w->bindings[variable->id];
    if (bound->now.value.i != value.value.i || bound->now.error != value.error) {
        bound->now = value;
        bound->changed_at = ++w->clock;
    }
}

static bool still_holds(const walker *w, const variable_set *free, int64_t known_at)
{
    WEFT_EACH (id, *free)
        if (w->bindings[*id].changed_at > known_at)
            return false;
    return known_at > w->written_at;
}

static estimate apply(const walker *w, const weft_node *node, const estimate *args)
{
    if (w->estimates)
        return weft_estimate_apply(node, args, w->math);
    return (estimate){.value = weft_apply(node, (weft_number[]){args[0].value, args[1].value, args[2].value})};
}

static estimate combine(const walker *w, weft_op op, const weft_node *term, estimate a, estimate b)
{
    weft_node node = {.kind = WEFT_NODE_OP, .type = op == WEFT_OP_LT ? WEFT_I32 : term->type, .op = op, .arg_count = 2};
    node.args = (const weft_node *[]){term, NULL};
    return apply(w, &node, (estimate[3]){a, b});
}

static estimate identity(weft_loop_kind kind, weft_type type)
{
    static const double values[] = {[WEFT_LOOP_PROD] = 1, [WEFT_LOOP_MAX] = -INFINITY, [WEFT_LOOP_MIN] = INFINITY};
    if (kind >= WEFT_LOOP_ARGMAX)
        return (estimate){.value.i = -1};
    return (estimate){.value = weft_number_cast(WEFT_F64, type, (weft_number){.f = values[kind]})};
}

static void restart(walker *w, const weft_tree_loop *loop, loop_memory *memory)
{
    *memory = (loop_memory){.free = memory->free,
                            .runs_down = memory->runs_down,
                            .checkpoints = memory->checkpoints,
                            .width = loop->width,
                            .state = memory->state,
                            .rival = -INFINITY};
    if (memory->checkpoints)
        memory->checkpoints->count = 0;
    for (int k = 0; k < loop->width; k++)
        memory->state[k] = loop->first ? weft_walk(w, loop->first[k]) : identity(loop->kind, loop->terms[0]->type);
}

static void step_state(walker *w, const weft_tree_loop *loop, estimate *state)
{
    for (int k = 0; k < loop->width; k++) {
        weft_walk_bind(w, loop->state[k], state[k]);
        if (loop->other)
            weft_walk_bind(w, loop->other[k], weft_walk(w, loop->terms[k]));
    }
    unsigned math = w->math;
    w->math |= loop->other ? WEFT_IN_ANY_ORDER : 0;
    for (int k = 0; k < loop->width; k++)
        state[k] = weft_walk(w, loop->next[k]);
    w->math = math;
}

static void step_search(const walker *w, const weft_tree_loop *loop, loop_memory *memory, estimate term)
{
    const weft_node *node = loop->terms[0];
    bool is_first = memory->sum.count++ == 0, wins;
    memory->own_error = fmax(memory->own_error, term.error);
    if (weft_types[node->type].is_float) {
        term.value.f *= loop->kind == WEFT_LOOP_ARGMAX ? 1 : -1;
        double later = memory->runs_down ? memory->best.value.f : term.value.f,
               earlier = memory->runs_down ? term.value.f : memory->best.value.f;
        wins = (!isnan(earlier) && !(later <= earlier)) != memory->runs_down;
        estimate loser = wins ? memory->best : term;
        if (!is_first)
            memory->rival = fmax(memory->rival, loser.value.f + loser.error);
    } else {
        bool must_rise = (loop->kind == WEFT_LOOP_ARGMAX) != memory->runs_down;
        wins = combine(w, WEFT_OP_LT, node, must_rise ? memory->best : term, must_rise ? term : memory->best).value.i !=
               memory->runs_down;
    }
    if (wins || is_first) {
        memory->best = term;
        memory->state[0] = w->bindings[loop->indices[0]->id].now;
    }
}

static bool adds_floats(const weft_tree_loop *loop)
{
    return loop->kind == WEFT_LOOP_SUM && weft_types[loop->terms[0]->type].is_float;
}

static void step(walker *w, const weft_tree_loop *loop, loop_memory *memory)
{
    static const weft_op ops[] = {[WEFT_LOOP_SUM] = WEFT_OP_ADD,
                                  [WEFT_LOOP_PROD] = WEFT_OP_MUL,
                                  [WEFT_LOOP_MAX] = WEFT_OP_MAX,
                                  [WEFT_LOOP_MIN] = WEFT_OP_MIN};
    if (loop->next) {
        step_state(w, loop, memory->state);
        for (int k = 0; w->estimates && k < loop->width; k++)
            if (weft_types[loop->next[k]->type].is_float)
                memory->largest = fmax(memory->largest, fabs(memory->state[k].value.f));
        return;
    }
    estimate term = weft_walk(w, loop->terms[0]);
    if (loop->kind >= WEFT_LOOP_ARGMAX)
        step_search(w, loop, memory, term);
    else if (adds_floats(loop))
        weft_estimate_add(&memory->sum, term);
    else
        memory->state[0] = combine(w, ops[loop->kind], loop->terms[0], memory->state[0], term);
}

/* If a loop is long by the work of one step, tells the meter, and offers the rest of a sum to add_steps. */
static bool hand_on(walker *w, const weft_tree_loop *loop, loop_memory *memory, int64_t lo, int64_t hi, int64_t work)
{
    double rest = ((double)hi - (double)lo) * (double)work;
    if (rest < LONG_SUM_WORK || !w->add_steps)
        return false;
    w->meter(w, rest, adds_floats(loop));
    if (!adds_floats(loop) || !w->add_steps(w, loop, lo, hi, &memory->sum))
        return false;
    w->work += (int64_t)rest;
    return true;
}

/* Runs the loop's indices from `level` inwards, but not the first. Returns false if a bound is undecided. */
static bool iterate(walker *w, const weft_tree_loop *loop, loop_memory *memory, int level)
{
    if (level == loop->index_count) {
        step(w, loop, memory);
        return true;
    }
    const weft_variable *index = loop->indices[level];
    estimate lo = weft_walk(w, index->lo), hi = weft_walk(w, index->hi);
    if (is_undecided(lo) || is_undecided(hi))
        return false;
    for (int64_t at = lo.value.i; at < hi.value.i; at++) {
        weft_walk_bind(w, index, (estimate){.value.i = at});
        if (!iterate(w, loop, memory, level + 1))
            return false;
    }
    return true;
}

/* Leaves the memory at a state that has taken at most so many steps. */
static void rewind_to(walker *w, const weft_tree_loop *loop, loop_memory *memory, uint64_t steps)
{
    bool holds = still_holds(w, &memory->free, memory->known_at);
    if (holds && memory->checkpoints && memory->checkpoints->count) {
        weft_resume_loop(memory, steps, steps / STEPS_BETWEEN_CHECKPOINTS);
    } else if (!holds || memory->reached > steps) {
        if (holds && !memory->checkpoints)
            memory->checkpoints = WEFT_NEW(w->arena, checkpoint_list);
        restart(w, loop, memory);
        memory->fault = w->fault;
    }
}

/* Takes the steps of the first index that the memory lacks. Returns false if a bound is undecided. */
static bool advance(walker *w, const weft_tree_loop *loop, loop_memory *memory, int64_t lo, int64_t hi)
{
    uint64_t steps = lo < hi ? (uint64_t)hi - (uint64_t)lo : 0;
    rewind_to(w, loop, memory, steps);
    w->fault = memory->fault;
    for (uint64_t start = memory->reached; memory->reached < steps;) {
        uint64_t done = memory->reached;
        if (memory->checkpoints && done == (uint64_t)memory->checkpoints->count * STEPS_BETWEEN_CHECKPOINTS)
            weft_add_checkpoint(w->arena, memory);
        int64_t before = w->work, at = (int64_t)(memory->runs_down ? (uint64_t)hi - 1 - done : (uint64_t)lo + done);
        weft_walk_bind(w, loop->indices[0], (estimate){.value.i = at});
        if (!iterate(w, loop, memory, 1))
            return false;
        memory->fault = w->fault;
        /* By now what all steps share has been worked out. */
        if (memory->reached++ == start + STEPS_TO_WARM && !memory->checkpoints &&
            hand_on(w, loop, memory, memory->runs_down ? lo : at + 1, memory->runs_down ? at : hi, w->work - before))
            memory->reached = steps;
    }
    return true;
}

static bool run_loop(walker *w, const weft_tree_loop *loop, loop_memory *memory)
{
    estimate lo = weft_walk(w, loop->indices[0]->lo), hi = weft_walk(w, loop->indices[0]->hi);
    if (is_undecided(lo) || is_undecided(hi))
        return false;
    const access_fault *earlier = w->fault;
    w->fault = NULL;
    bool is_decided = advance(w, loop, memory, lo.value.i, hi.value.i);
    w->fault = earlier ? earlier : w->fault;
    return is_decided;
}

bool weft_walk_part(walker *w, const weft_tree_loop *loop, int64_t lo, int64_t hi, running_sum *sum)
{
    loop_memory part = {0};
    for (int64_t at = lo; at < hi; at++) {
        weft_walk_bind(w, loop->indices[0], (estimate){.value.i = at});
        if (!iterate(w, loop, &part, 1))
            return false;
    }
    *sum = part.sum;
    return true;
}

static estimate walk_result(walker *w, const weft_node *node)
{
    enum { REORDERING = 4 }; /* Allows for a reducer's other orders, of which the estimate has followed one. */
    const weft_tree_loop *loop = node->loop;
    loop_memory *memory = &w->loops[loop->id];
    bool is_decided = run_loop(w, loop, memory);
    memory->known_at = is_decided ? w->clock : 0;
    if (!is_decided || memory->own_error == INFINITY)
        return UNDECIDED;
    if (memory->own_error > 0 && memory->rival >= memory->best.value.f - memory->best.error)
        return UNDECIDED;
    if (loop->kind == WEFT_LOOP_SUM && weft_types[node->type].is_float) {
        bool may_truncate = w->tree->f8_name && loop->terms[0]->arg_count > 1 && loop->terms[0]->kind == WEFT_NODE_OP;
        if (w->estimates)
            return weft_estimate_total(&memory->sum, node->type, w->math | (may_truncate ? WEFT_IN_F8_BLOCKS : 0));
        return weft_estimate_cast(WEFT_F64, node->type, (estimate){.value.f = (double)memory->sum.total});
    }
    estimate result = memory->state[node->position];
    if (loop->kind == WEFT_LOOP_FOLD && memory->largest > 0 && result.error > memory->largest)
        return UNDECIDED; /* The steps have amplified their rounding until the bound rules out nothing. */
    result.error *= loop->kind == WEFT_LOOP_REDUCER ? REORDERING : 1;
    return result;
}

void weft_throw_fault(walker *w, const access_fault *f)
{
    if (!f->tensor)
        weft_throw_at(w->arena, WEFT_ERR_BOUNDS, f->loc,
                      "the rank of '%s' is outside its range: it is %" PRId64 ", not in 0..%" PRId64, f->access,
                      f->subscript, f->rank_count);
    const extent *shape = &w->extents[f->tensor->id];
    weft_throw_at(w->arena, WEFT_ERR_BOUNDS, f->loc,
                  "a %s is outside '%s': the subscript on axis %d is %" PRId64 ", not in %" PRId64 "..%" PRId64,
                  f->access, f->tensor->name, f->axis, f->subscript, shape->origins[f->axis],
                  shape->origins[f->axis] + shape->dims[f->axis]);
}

static estimate refuse_read(walker *w, access_fault fault)
{
    if (!w->defers_faults)
        weft_throw_fault(w, &fault);
    if (!w->fault)
        w->fault = weft_copy(w->arena, &fault, 1, sizeof fault);
    return (estimate){0};
}

/* Returns false if a bound or a value is undecided. */
static bool sort_values(walker *w, const weft_tree_loop *loop, loop_memory *memory)
{
    const weft_variable *index = loop->indices[0];
    estimate lo = weft_walk(w, index->lo), hi = weft_walk(w, index->hi);
    if (is_undecided(lo) || is_undecided(hi))
        return false;
    memory->sorted.count = 0;
    for (int64_t at = lo.value.i; at < hi.value.i; at++) {
        if (memory->sorted.count == INT32_MAX / 2)
            weft_throw(w->arena, WEFT_ERR_MEMORY, "the interpreter cannot rank so many values");
        if (memory->sorted.count == STEPS_TO_WARM && w->meter)
            w->meter(w, ((double)hi.value.i - (double)at) * WORK_OF_A_RANK, false);
        weft_walk_bind(w, index, (estimate){.value.i = at});
        ranked next = {.own = weft_walk(w, loop->terms[0]), .place = at};
        WEFT_PUSH(w->arena, memory->sorted, next);
    }
    w->work += (int64_t)memory->sorted.count * WORK_OF_A_RANK;
    return weft_sort_ranking(memory->sorted, loop->terms[0]->type, loop->kind == WEFT_LOOP_LARGEST);
}

static estimate walk_rank(walker *w, const weft_node *node)
{
    loop_memory *memory = &w->loops[node->loop->id];
    estimate rank = weft_walk(w, node->args[0]);
    const access_fault *earlier = w->fault;
    if (!still_holds(w, &memory->free, memory->known_at)) {
        w->fault = NULL;
        memory->own_error = sort_values(w, node->loop, memory) ? 0 : INFINITY;
        memory->fault = w->fault;
        memory->known_at = w->clock;
    }
    w->fault = earlier ? earlier : memory->fault;
    bool exists = rank.value.i >= 0 && rank.value.i < memory->sorted.count;
    if (is_undecided(rank) || memory->own_error == INFINITY || (!exists && w->doubts))
        return UNDECIDED;
    if (!exists)
        return refuse_read(w, (access_fault){node->loc, node->loop->name, NULL, 0, rank.value.i, memory->sorted.count});
    const ranked *found = &memory->sorted.items[rank.value.i];
    if (node->position == 0)
        return (estimate){found->own.value, found->spread};
    return found->is_contested ? UNDECIDED : (estimate){.value.i = found->place};
}

static bool is_inside(const extent *shape, int axis, int64_t subscript)
{
    return (uint64_t)subscript - (uint64_t)shape->origins[axis] < (uint64_t)shape->dims[axis];
}

static int64_t follow_edge(weft_edge edge, int64_t subscript, int64_t dim)
{
    if (edge == WEFT_EDGE_CLAMP || dim == 1)
        return subscript < 0 ? 0 : dim - 1;
    int64_t period = edge == WEFT_EDGE_WRAP ? dim : 2 * (dim - 1), at = subscript % period;
    at += at < 0 ? period : 0;
    return at < dim ? at : period - at;
}

static estimate walk_read(walker *w, const weft_node *node)
{
    const weft_tensor *tensor = node->tensor;
    const extent *shape = &w->extents[tensor->id];
    const weft_node *pad = NULL;
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        estimate subscript = weft_walk(w, node->args[axis]);
        int64_t at = subscript.value.i;
        if (is_undecided(subscript))
            return UNDECIDED;
        if (is_inside(shape, axis, at)) {
            at -= shape->origins[axis];
        } else if (tensor->edges[axis] == WEFT_EDGE_PAD) {
            pad = pad ? pad : tensor->pads[axis];
            at = 0;
        } else if (tensor->edges[axis] && shape->dims[axis]) {
            at = follow_edge(tensor->edges[axis], (int64_t)((uint64_t)at - (uint64_t)shape->origins[axis]),
                             shape->dims[axis]);
        } else if (w->doubts) {
            return UNDECIDED;
        } else {
            return refuse_read(w, (access_fault){node->loc, "read", tensor, axis, at, 0});
        }
        offset = offset * shape->dims[axis] + at;
    }
    if (pad)
        return weft_walk(w, pad);
    return tensor->table ? (estimate){.value = tensor->table[offset]} : w->fetch(w, tensor, offset);
}

static estimate walk_choice(walker *w, const weft_node *node)
{
    estimate condition = weft_walk(w, node->args[0]);
    if (node->op != WEFT_OP_SELECT) {
        bool settles = is_undecided(condition) || condition.value.i == (node->op == WEFT_OP_OR);
        return settles ? condition : weft_walk(w, node->args[1]);
    }
    if (!is_undecided(condition))
        return weft_walk(w, node->args[condition.value.i ? 1 : 2]);
    w->doubts++;
    estimate chosen = weft_walk(w, node->args[1]), other = weft_walk(w, node->args[2]);
    w->doubts--;
    return weft_estimate_either(node->type, chosen, other);
}

static estimate walk_op(walker *w, const weft_node *node)
{
    if (node->op == WEFT_OP_SELECT || node->op == WEFT_OP_AND || node->op == WEFT_OP_OR)
        return walk_choice(w, node);
    estimate args[3] = {0};
    for (int k = 0; k < node->arg_count; k++)
        args[k] = weft_walk(w, node->args[k]);
    return apply(w, node, args);
}

estimate weft_walk(walker *w, const weft_node *node)
{
    if (++w->work >= w->meter_at)
        w->meter(w, 0, false);
    switch (node->kind) {
    case WEFT_NODE_CONST: return (estimate){.value = node->value};
    case WEFT_NODE_SIZE: return (estimate){.value.i = w->sizes[node->position]};
    case WEFT_NODE_VARIABLE: return w->bindings[node->variable->id].now;
    case WEFT_NODE_RESULT: return weft_is_ranking(node->loop) ? walk_rank(w, node) : walk_result(w, node);
    default: break;
    }
    node_memory *memory = &w->nodes[node->id];
    const access_fault *earlier = w->fault;
    if (memory->parents == 1 || !still_holds(w, &memory->free, memory->known_at)) {
        w->fault = NULL;
        memory->value = node->kind == WEFT_NODE_READ ? walk_read(w, node) : walk_op(w, node);
        memory->fault = w->fault;
        memory->known_at = w->clock;
    }
    w->fault = earlier ? earlier : memory->fault;
    return memory->value;
}

int64_t weft_walk_place(walker *w, const weft_write *write)
{
    const extent *shape = &w->extents[write->tensor->id];
    int64_t offset = 0;
    for (int axis = 0; axis < write->tensor->rank; axis++) {
        estimate at = weft_walk(w, write->subscripts[axis]);
        if (is_undecided(at))
            return -1;
        if (!is_inside(shape, axis, at.value.i))
            weft_throw_fault(w, &(access_fault){write->loc, "write", write->tensor, axis, at.value.i, 0});
        offset = offset * shape->dims[axis] + (at.value.i - shape->origins[axis]);
    }
    return offset;
}

bool weft_walk_statement(walker *w, const weft_statement *statement, void (*visit)(walker *, const weft_statement *))
{
    struct {
        const weft_variable *index;
        int64_t lo, hi, at;
    } levels[WEFT_MAX_INDICES];
    int count = 0;
    for (int scanned = 0; scanned < 2; scanned++) { /* Scanned indices run fastest, so that their loops go on. */
        for (int k = 0; k < statement->index_count; k++) {
            const weft_variable *index = statement->indices[k];
            if (w->bindings[index->id].is_scanned != scanned)
                continue;
            estimate lo = weft_walk(w, index->lo), hi = weft_walk(w, index->hi);
            if (is_undecided(lo) || is_undecided(hi))
                return false;
            if (hi.value.i <= lo.value.i)
                return true;
            levels[count].index = index;
            levels[count].lo = levels[count].at = lo.value.i;
            levels[count++].hi = hi.value.i;
        }
    }
    for (int moved = 0; moved >= 0;) {
        for (int k = moved; k < count; k++)
            weft_walk_bind(w, levels[k].index, (estimate){.value.i = levels[k].at});
        visit(w, statement);
        for (moved = count - 1; moved >= 0 && ++levels[moved].at == levels[moved].hi; moved--)
            levels[moved].at = levels[moved].lo;
    }
    return true;
}
