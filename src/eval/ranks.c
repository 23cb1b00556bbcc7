#include "eval/ranks.h"

#include <stdlib.h>

typedef struct {
    weft_type type;
    int direction;
} order;

static int compare_values(weft_type type, weft_number a, weft_number b)
{
    if (weft_types[type].is_float)
        return isnan(a.f) || isnan(b.f) ? !isnan(b.f) - !isnan(a.f) : (a.f > b.f) - (a.f < b.f);
    if (type == WEFT_U64)
        return ((uint64_t)a.i > (uint64_t)b.i) - ((uint64_t)a.i < (uint64_t)b.i);
    return (a.i > b.i) - (a.i < b.i);
}

static int compare(const void *left, const void *right, void *data)
{
    const ranked *a = left, *b = right;
    const order *by = data;
    int sign = by->direction * compare_values(by->type, a->own.value, b->own.value);
    return sign ? sign : (a->place > b->place) - (a->place < b->place);
}

/* Goes through the values one way, and notes how far the errors of those that it has passed reach. The value of a rank
 * can move no further than that. Only finite values have errors. */
static void pass_errors_on(ranking values, int direction, int step)
{
    double reach = -INFINITY;
    for (int k = step > 0 ? 0 : values.count - 1; k >= 0 && k < values.count; k += step) {
        ranked *each = &values.items[k];
        double value = direction * step * each->own.value.f, error = each->own.error;
        if (!isfinite(value))
            continue;
        const ranked *before = k - step >= 0 && k - step < values.count ? each - step : NULL;
        each->is_contested |= reach >= value - error;
        each->is_contested |= before && error > 0 && fabs(before->own.value.f - each->own.value.f) <= error;
        reach = error > 0 ? fmax(reach, value + error) : reach;
        each->spread = fmax(each->spread, fmax(reach - value, error));
    }
}

bool weft_sort_ranking(ranking values, weft_type type, bool descends)
{
    order by = {type, descends ? -1 : 1};
    double worst = 0;
    WEFT_EACH (each, values)
        worst = fmax(worst, each->own.error);
    if (values.count && worst < INFINITY)
        qsort_r(values.items, (size_t)values.count, sizeof(ranked), compare, &by);
    if (worst > 0 && worst < INFINITY) {
        pass_errors_on(values, by.direction, 1);
        pass_errors_on(values, by.direction, -1);
    }
    return worst < INFINITY;
}
