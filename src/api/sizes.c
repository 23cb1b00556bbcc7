#include "api/sizes.h"

#include "tune/tune.h"

#include <stdlib.h>

enum {
    GREATEST_DIVISOR = 128, /* Most tiles divide it. */
    SHORT_CPU_ROW = 512,    /* The vectors that hang over the end of such a row take a good part of its time. */
    SHORT_GPU_ROW = 16384,  /* A block holds such a row in registers, if it is known to fit. */
    MANY_TILES = 8          /* For each core. One more or less then hardly counts. */
};

static int64_t divisor_of(int64_t size)
{
    return (size | GREATEST_DIVISOR) & -(size | GREATEST_DIVISOR);
}

/* The sizes above one power of two, up to the next. */
static weft_size_class octave_of(int64_t size)
{
    int range = weft_tune_range(size);
    int64_t most = range < 63 ? INT64_C(1) << range : INT64_MAX;
    return (weft_size_class){range ? most / 2 + 1 : 0, most, 1, 1, false};
}

static bool mentions(const weft_node *dim, int size)
{
    bool found = dim->kind == WEFT_NODE_SIZE && dim->position == size;
    for (int k = 0; !found && k < dim->arg_count; k++)
        found = mentions(dim->args[k], size);
    return found;
}

/* The elements in an aligned vector, of the narrowest array of at least this rank whose rows the size measures; or 1.
 */
static int64_t row_alignment(const weft_kernel *kernel, const weft_site *site, int size, int least_rank)
{
    int64_t elements = 1;
    for (int p = 0; p < kernel->tree->param_count; p++) {
        const weft_view *view = &site->views[p];
        for (int axis = 0; axis < view->rank && view->rank >= least_rank; axis++) {
            bool is_row = site->layouts[p].strided ? llabs(view->strides[axis]) == 1 : axis == view->rank - 1;
            if (is_row && mentions(kernel->tree->tensors[p]->dims[axis], size))
                elements = WEFT_MAX(elements, WEFT_FULL_ALIGN_BYTES / view->element_bytes);
        }
    }
    return elements;
}

/* Each class costs a plan, so there are fewer to an octave where several sizes multiply their number. */
static weft_size_class adapted_class(weft_kernel *kernel, const weft_site *site, int k)
{
    /* A GPU's vector accesses and bulk copies need rows that are aligned. The CPU's do not. */
    bool is_gpu = kernel->context->info.is_gpu, is_alone = kernel->tree->size_count == 1;
    int64_t size = site->sizes[k], useful = is_gpu ? row_alignment(kernel, site, k, 1) : 1;
    bool is_tight =
        is_alone && size <= (is_gpu ? SHORT_GPU_ROW : SHORT_CPU_ROW) && row_alignment(kernel, site, k, 2) > 1;
    kernel->size_bits[k] |= size;
    int64_t divisor = WEFT_MAX(divisor_of(kernel->size_bits[k]), WEFT_MIN(divisor_of(size), useful));
    int64_t width = octave_of(size).most / (is_alone ? 16 : 8);
    if (width < divisor || size > INT64_MAX / 2)
        return (weft_size_class){size, size, divisor, useful, is_tight};
    int64_t most = (size + width - 1) / width * width;
    return (weft_size_class){most - width + 1, most, divisor, useful, is_tight};
}

void weft_classify_sizes(weft_kernel *kernel, const weft_site *site, weft_size_class *classes)
{
    for (int k = 0; k < kernel->tree->size_count; k++)
        classes[k] = site->lacks_sizes    ? (weft_size_class){0, -1, 1, 1, false}
                     : kernel->is_adapted ? adapted_class(kernel, site, k)
                                          : octave_of(site->sizes[k]);
}

bool weft_sizes_are_in(const weft_kernel *kernel, const weft_site *site, const weft_size_class *classes)
{
    if (site->lacks_sizes)
        return classes[0].most < 0;
    for (int k = 0; k < kernel->tree->size_count; k++) {
        int64_t size = site->sizes[k], divisor = divisor_of(size);
        if (size < classes[k].least || size > classes[k].most || divisor < classes[k].divisor ||
            WEFT_MIN(divisor, classes[k].useful_divisor) > classes[k].divisor)
            return false;
    }
    return true;
}

weft_size_facts weft_facts_of_class(weft_size_class class)
{
    weft_size_class range = class.is_tight ? class : octave_of(class.most);
    return (weft_size_facts){range.least, range.most, class.divisor};
}

int64_t weft_typical_of_class(weft_size_class class)
{
    bool looks_aligned = class.divisor < class.useful_divisor && divisor_of(class.most) > class.divisor;
    return looks_aligned && class.most - class.divisor >= class.least ? class.most - class.divisor : class.most;
}

void weft_widen_classes(const weft_kernel *kernel, weft_size_class *classes)
{
    for (int k = 0; k < kernel->tree->size_count; k++) {
        weft_size_facts facts = weft_facts_of_class(classes[k]);
        classes[k].least = facts.least;
        classes[k].most = facts.most;
    }
}

bool weft_plan_suits_classes(const weft_kernel *kernel, const weft_plan *plan, const weft_size_class *classes)
{
    int64_t least[WEFT_MAX_DYNAMIC_SIZES], most[WEFT_MAX_DYNAMIC_SIZES], cores = kernel->context->machine.units;
    for (int k = 0; k < kernel->tree->size_count; k++) {
        least[k] = classes[k].least;
        most[k] = classes[k].most;
    }
    for (int k = 0; k < plan->launch_count && cores > 1; k++) {
        const weft_expr *tiles = plan->launches[k].tiles;
        int64_t fewest = tiles ? weft_expr_evaluate(tiles, least) : INT64_MAX;
        if (fewest < MANY_TILES * cores && fewest < weft_expr_evaluate(tiles, most))
            return false;
    }
    return true;
}
