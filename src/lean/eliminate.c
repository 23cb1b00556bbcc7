#include "lean/eliminate.h"

#include <string.h>

enum { MAX_ROWS = 600, FEW_ROWS = 6, NARROWING_ROUNDS = 8 };

typedef struct {
    const weft_row *row;
    uint64_t hash; /* Of its factors but the constant. It is linear, so the opposite row has the opposite hash. */
    int count, *unknowns;     /* That it has. */
    const weft_row *opposite; /* If the two make an equation. */
} entry;

typedef WEFT_LIST(entry) entries;

typedef struct {
    int64_t counts[2]; /* Of its lower and upper bounds. */
    bool is_scaled[2]; /* One of those has a factor other than 1. */
    const entry *last[2];
    const entry *equation; /* That with its least factor. */
} occurrences;

typedef struct {
    weft_arena *arena;
    int width;
    weft_inequalities given;
    int64_t *budget;
    entries rows;
    const weft_row **bounds; /* For each unknown, its rows x + c and -x + c. */
    const weft_row *absurd;
    bool is_narrowed;
    occurrences *occurrences; /* For each unknown. */
} eliminator;

weft_wide weft_multiply_add(weft_arena *arena, weft_wide a, weft_wide b, weft_wide addend)
{
    if (__builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(a, addend, &a) || a <= -WEFT_UNBOUNDED ||
        a >= WEFT_UNBOUNDED)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "a number is too large");
    return a;
}

weft_wide weft_row_value(weft_arena *arena, const weft_wide *factors, const weft_wide *point, int width)
{
    weft_wide value = 0;
    for (int k = 0; k < width; k++)
        value = factors[k] ? weft_multiply_add(arena, factors[k], point[k], value) : value;
    return value;
}

weft_wide weft_wide_gcd(weft_wide a, weft_wide b)
{
    return b ? weft_wide_gcd(b, a % b) : weft_wide_abs(a);
}

static bool is_multiple(const eliminator *s, const weft_row *a, const weft_row *b, int sign)
{
    for (int k = 1; k < s->width; k++)
        if (a->factors[k] != sign * b->factors[k])
            return false;
    return true;
}

/* The least that a row comes to within the unknowns' bounds, or the most if the sign is -1. It leaves one unknown out,
 * unless that is 0. Returns false if there is no such number. */
static bool extreme_of(const eliminator *s, const weft_row *row, int sign, int without, weft_wide *extreme)
{
    *extreme = row->factors[0];
    for (int k = 1; k < s->width; k++) {
        weft_wide factor = row->factors[k], part;
        if (!factor || k == without)
            continue;
        const weft_row *bound = s->bounds[2 * k + ((factor < 0) == (sign > 0))];
        if (!bound || __builtin_mul_overflow(sign * weft_wide_abs(factor), bound->factors[0], &part) ||
            __builtin_sub_overflow(*extreme, part, extreme))
            return false;
    }
    return true;
}

static const weft_row *combine(eliminator *s, const weft_row *a, weft_wide of_a, const weft_row *b, weft_wide of_b)
{
    if (--*s->budget < 0 || s->rows.count > MAX_ROWS)
        weft_throw(s->arena, WEFT_ERR_ARGUMENT, "there are too many rows");
    weft_row *row = WEFT_NEW(s->arena, weft_row);
    *row = (weft_row){WEFT_NEW_ARRAY(s->arena, weft_wide, s->width), {a, b}, {of_a, of_b}, 0, false, 0, {0}};
    for (int k = 0; k < s->width; k++) {
        weft_wide other = b && b->factors[k] ? weft_multiply_add(s->arena, b->factors[k], of_b, 0) : 0;
        row->factors[k] = a->factors[k] ? weft_multiply_add(s->arena, a->factors[k], of_a, other) : other;
        if (k && row->factors[k] && row->divisor != 1)
            row->divisor = weft_wide_gcd(row->factors[k], row->divisor);
    }
    row->divisor = WEFT_MAX(row->divisor, 1);
    weft_wide rest = row->factors[0];
    for (int k = 0; k < s->width && row->divisor > 1; k++)
        row->factors[k] = row->factors[k] ? weft_wide_floor(row->factors[k], row->divisor) : 0;
    rest -= row->factors[0] * row->divisor;
    row->is_rounded = rest != 0;
    row->gain = (a->gain * (double)of_a + (b ? b->gain * (double)of_b : 0) + (double)rest) / (double)row->divisor;
    return row;
}

static void insert(eliminator *s, const weft_row *row)
{
    weft_wide least;
    if (s->absurd || (extreme_of(s, row, 1, 0, &least) && least >= 0))
        return;
    entry added = {.row = row, .unknowns = WEFT_NEW_ARRAY(s->arena, int, s->width)};
    for (int k = 1; k < s->width; k++) {
        added.hash = added.hash * 0x100000001B3ULL + (uint64_t)row->factors[k];
        if (row->factors[k])
            added.unknowns[added.count++] = k;
    }
    if (!added.count) {
        s->absurd = row;
        return;
    }
    entry *weaker = NULL, *opposite = NULL;
    WEFT_EACH (old, s->rows) {
        weaker = old->hash == added.hash && is_multiple(s, old->row, row, 1) ? old : weaker;
        opposite = old->hash == -added.hash && is_multiple(s, old->row, row, -1) ? old : opposite;
    }
    if (weaker && weaker->row->factors[0] <= row->factors[0])
        return;
    if (opposite && opposite->row->factors[0] + row->factors[0] < 0) {
        s->absurd = combine(s, row, 1, opposite->row, 1);
        return;
    }
    if (opposite && opposite->row->factors[0] + row->factors[0] == 0) {
        added.opposite = opposite->row;
        opposite->opposite = row;
    }
    if (added.count == 1)
        s->bounds[2 * *added.unknowns + (row->factors[*added.unknowns] < 0)] = row;
    if (weaker)
        *weaker = added;
    else
        WEFT_PUSH(s->arena, s->rows, added);
}

/* Bounds each unknown by each row and the bounds of the others. With those, many more rows are seen to be implied. */
static void narrow_bounds(eliminator *s)
{
    for (int round = 0, narrowed = 1; round < NARROWING_ROUNDS && narrowed; round++) {
        narrowed = 0;
        for (int at = 0; at < s->rows.count * s->width && !s->absurd; at++) {
            const weft_row *row = s->rows.items[at / s->width].row;
            int unknown = at % s->width;
            weft_wide factor = row->factors[unknown], most;
            const weft_row *known = s->bounds[2 * unknown + (factor < 0)];
            if (!unknown || !factor || !extreme_of(s, row, -1, unknown, &most) ||
                (known && known->factors[0] <= weft_wide_floor(most, weft_wide_abs(factor))))
                continue;
            for (int k = 1; k < s->width; k++)
                if (k != unknown && row->factors[k])
                    row = combine(s, row, 1, s->bounds[2 * k + (row->factors[k] > 0)], weft_wide_abs(row->factors[k]));
            insert(s, row);
            narrowed++;
        }
    }
    s->is_narrowed = true;
}

static bool is_simpler(const entry *a, const entry *b, int unknown)
{
    weft_wide gap = a->row->factors[unknown] - b->row->factors[unknown];
    return gap ? gap < 0 : a->count < b->count;
}

/* As an unused quotient is: there is a value for it, whatever the others have. */
static bool is_free(const eliminator *s, const occurrences *seen, int unknown)
{
    if (seen->counts[0] != 1 || seen->counts[1] != 1)
        return !seen->counts[0] || !seen->counts[1];
    const weft_row *lower = seen->last[0]->row, *upper = seen->last[1]->row;
    return is_multiple(s, lower, upper, -1) && lower->factors[0] + upper->factors[0] >= lower->factors[unknown] - 1;
}

/* Free unknowns come first, then those that an equation gives, and then those whose elimination is exact. */
static int pick_unknown(eliminator *s, entry *equation)
{
    int best = 0;
    int64_t least = INT64_MAX;
    occurrences *table = memset(s->occurrences, 0, (size_t)s->width * sizeof *table);
    WEFT_EACH (each, s->rows) {
        for (const int *k = each->unknowns; k < each->unknowns + each->count; k++) {
            occurrences *seen = &table[*k];
            weft_wide factor = each->row->factors[*k];
            seen->counts[factor < 0]++;
            seen->is_scaled[factor < 0] |= weft_wide_abs(factor) > 1;
            seen->last[factor < 0] = each;
            if (each->opposite && factor > 0 && (!seen->equation || is_simpler(each, seen->equation, *k)))
                seen->equation = each;
        }
    }
    for (int k = s->width - 1; k > 0 && least > 0; k--) {
        occurrences seen = table[k];
        int64_t all = seen.counts[0] + seen.counts[1], cost = seen.equation ? 1 : seen.counts[0] * seen.counts[1];
        if (is_free(s, &seen, k))
            cost = 0;
        else if (seen.equation ? seen.equation->row->factors[k] > 1 : seen.is_scaled[0] && seen.is_scaled[1])
            cost += MAX_ROWS + s->given.inexact_rows;
        else if (!seen.equation)
            cost += MAX_ROWS;
        if (all && (cost < least ||
                    (cost == least && (s->given.ranks[k] > s->given.ranks[best]) == (seen.equation != NULL)))) {
            best = k;
            least = cost;
            *equation = seen.equation ? *seen.equation : (entry){0};
        }
    }
    if (least <= MAX_ROWS + FEW_ROWS || s->is_narrowed)
        return best;
    narrow_bounds(s);
    return s->absurd ? 0 : pick_unknown(s, equation);
}

/* Returns the rows that had it. */
static entries remove_unknown(eliminator *s, int unknown, entry equation)
{
    entries taken = {0};
    int kept = 0;
    s->bounds[2 * unknown] = s->bounds[2 * unknown + 1] = NULL;
    for (int k = 0; k < s->rows.count; k++) {
        entry each = s->rows.items[k];
        if (each.row->factors[unknown])
            WEFT_PUSH(s->arena, taken, each);
        else
            s->rows.items[kept++] = each;
    }
    s->rows.count = kept;
    WEFT_EACH (lower, taken) {
        WEFT_EACH (upper, taken) {
            weft_wide a = lower->row->factors[unknown], b = -upper->row->factors[unknown];
            if (a > 0 && b > 0 && !s->absurd &&
                (!equation.row || lower->row == equation.row || upper->row == equation.opposite))
                insert(s, combine(s, lower->row, b / weft_wide_gcd(a, b), upper->row, a / weft_wide_gcd(a, b)));
        }
    }
    return taken;
}

static void solve(eliminator *s, weft_elimination *result)
{
    entry equation = {0};
    int unknown = s->absurd ? 0 : pick_unknown(s, &equation);
    if (!unknown)
        return;
    entries taken = remove_unknown(s, unknown, equation);
    solve(s, result);
    if (s->absurd)
        return;
    weft_wide least = -WEFT_UNBOUNDED, most = WEFT_UNBOUNDED;
    WEFT_EACH (each, taken) {
        weft_wide factor = each->row->factors[unknown];
        weft_wide rest = weft_row_value(s->arena, each->row->factors, result->point, s->width);
        if (factor > 0)
            least = WEFT_MAX(least, -weft_wide_floor(rest, factor));
        else
            most = WEFT_MIN(most, weft_wide_floor(rest, -factor));
    }
    result->point[unknown] = WEFT_MIN(WEFT_MAX(least, 0), most);
    result->gap = !result->gap && least > most ? unknown : result->gap;
}

weft_elimination weft_eliminate(weft_arena *arena, weft_inequalities given, int64_t *budget)
{
    int width = given.width;
    eliminator s = {arena,  width, given,
                    budget, {0},   WEFT_NEW_ARRAY(arena, const weft_row *, 2 * width),
                    NULL,   false, WEFT_NEW_ARRAY(arena, occurrences, width)};
    weft_elimination result = {.point = WEFT_NEW_ARRAY(arena, weft_wide, width)};
    for (int k = 0; k < given.count; k++)
        insert(&s, combine(&s, &given.rows[k], 1, NULL, 0));
    result.point[0] = 1;
    solve(&s, &result);
    result.absurd = s.absurd;
    return result;
}
