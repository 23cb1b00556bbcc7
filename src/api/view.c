#include "api/view.h"

#include "runtime/strided.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_TERMS = 2 * WEFT_MAX_RANK + 1, SEARCH_STEPS = 4096 };

/* No address space is this large, and below it the sums of this file cannot overflow. */
static const int64_t max_span_bytes = INT64_C(1) << 60;

bool weft_view_measure(weft_view *view, const int64_t *strides)
{
    int64_t count = 1;
    view->is_dense = true;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        /* The stride of an axis with one element means nothing, and libraries put all sorts of values there. */
        view->strides[axis] = strides && view->dims[axis] > 1 ? strides[axis] : count;
        view->is_dense &= view->strides[axis] == count;
        count *= view->dims[axis];
    }
    view->is_dense |= count == 0;
    view->low_bytes = 0;
    view->high_bytes = count ? view->element_bytes : 0;
    for (int axis = 0; axis < view->rank && count; axis++) {
        int64_t reach, *end = view->strides[axis] < 0 ? &view->low_bytes : &view->high_bytes;
        if (__builtin_mul_overflow(view->strides[axis], (view->dims[axis] - 1) * view->element_bytes, &reach) ||
            __builtin_add_overflow(*end, reach, end) || *end > max_span_bytes || *end < -max_span_bytes)
            return false;
    }
    return true;
}

/* The sums of step * x over some terms, for each x from 0 to its limit. The steps are positive, the largest first. */
typedef struct lattice {
    int count;
    struct term {
        int64_t step, limit;
    } terms[MAX_TERMS];
} lattice;

static void add_term(lattice *sums, int64_t step, int64_t limit)
{
    if (limit == 0)
        return;
    int at = sums->count++;
    for (; at > 0 && sums->terms[at - 1].step < step; at--)
        sums->terms[at] = sums->terms[at - 1];
    sums->terms[at] = (struct term){step, limit};
}

static void add_axes(lattice *sums, const weft_view *view)
{
    for (int axis = 0; axis < view->rank; axis++)
        if (view->dims[axis] > 1)
            add_term(sums, llabs(view->strides[axis]) * view->element_bytes, view->dims[axis] - 1);
}

bool weft_view_overlaps_itself(const weft_view *view)
{
    if (view->is_dense)
        return false;
    lattice offsets = {0};
    add_axes(&offsets, view);
    int64_t covered = view->element_bytes;
    for (int k = offsets.count - 1; k >= 0; k--) {
        if (offsets.terms[k].step < covered)
            return true;
        covered += offsets.terms[k].step * offsets.terms[k].limit;
    }
    return false;
}

/* Two slices of one array have equal steps. Joining them leaves the search about one choice for each axis. */
static void join_equal_steps(lattice *sums)
{
    int kept = 0;
    for (int k = 0; k < sums->count && sums->terms[k].step; k++) {
        if (kept && sums->terms[kept - 1].step == sums->terms[k].step)
            sums->terms[kept - 1].limit += sums->terms[k].limit;
        else
            sums->terms[kept++] = sums->terms[k];
    }
    sums->count = kept;
}

static int64_t greatest_divisor(int64_t a, int64_t b)
{
    return b ? greatest_divisor(b, a % b) : a;
}

/* Whether the terms from `first` on can sum to a value in [low, high]. True too once the steps run out. */
static bool may_reach(const lattice *sums, int first, int64_t low, int64_t high, int *steps_left)
{
    if (first == sums->count)
        return low <= 0 && high >= 0;
    struct term term = sums->terms[first];
    int64_t rest = 0, divisor = term.step;
    for (int k = first + 1; k < sums->count; k++) {
        rest += sums->terms[k].step * sums->terms[k].limit;
        divisor = greatest_divisor(divisor, sums->terms[k].step);
    }
    if (high < 0 || high / divisor * divisor < low)
        return false;
    int64_t x = low > rest ? (low - rest + term.step - 1) / term.step : 0;
    for (; x <= term.limit && x * term.step <= high; x++)
        if (--*steps_left < 0 || may_reach(sums, first + 1, low - x * term.step, high - x * term.step, steps_left))
            return true;
    return false;
}

bool weft_views_overlap(const weft_view *a, const weft_view *b)
{
    uintptr_t a_start = (uintptr_t)a->data + (uintptr_t)a->low_bytes,
              a_end = (uintptr_t)a->data + (uintptr_t)a->high_bytes;
    uintptr_t b_start = (uintptr_t)b->data + (uintptr_t)b->low_bytes,
              b_end = (uintptr_t)b->data + (uintptr_t)b->high_bytes;
    if (a_end <= b_start || b_end <= a_start || a_start == a_end || b_start == b_end)
        return false;

    /* Count up from a's first byte and down from b's last. They meet if the offsets of an element of each, and of a
     * byte within each, add up to the distance. */
    lattice sums = {0};
    add_axes(&sums, a);
    add_axes(&sums, b);
    join_equal_steps(&sums);
    int64_t distance = (int64_t)(b_end - 1 - a_start);
    int steps_left = SEARCH_STEPS;
    return may_reach(&sums, 0, distance - (a->element_bytes - 1) - (b->element_bytes - 1), distance, &steps_left);
}

weft_status weft_view_copy(const weft_view *view, void *dense, bool to_view, weft_watch *watch, weft_diag *diag)
{
    weft_strided array = {view->data, view->element_bytes, view->rank, view->dims, view->strides};
    return weft_copy_strided(&array, dense, to_view, watch, diag);
}
