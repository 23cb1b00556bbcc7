/* The overlap tests against a map of every byte. */
#include "api/view.h"
#include "support/test.h"

#include <stdlib.h>

enum { SPACE_BYTES = 4096, ROUNDS = 20000 };

typedef struct sample {
    weft_view view;
    int64_t dims[3];
} sample;

static void make_sample(sample *made, char *space, unsigned short seed[3])
{
    int64_t strides[3];
    int element_bytes = 1 << nrand48(seed) % 3;
    made->view = (weft_view){.data = space + SPACE_BYTES / 2 + nrand48(seed) % 24 * element_bytes,
                             .element_bytes = element_bytes,
                             .rank = (int)(nrand48(seed) % 4),
                             .dims = made->dims};
    for (int axis = 0; axis < 3; axis++) {
        made->dims[axis] = nrand48(seed) % 5;
        strides[axis] = nrand48(seed) % 41 - 20;
    }
    assert_true(weft_view_measure(&made->view, strides));
}

/* Sets the view's bytes to 1, and returns how many there are. */
static int mark(const weft_view *view, char *space)
{
    char ones[4 * 4 * 4 * 4];
    memset(ones, 1, sizeof ones);
    memset(space, 0, SPACE_BYTES);
    weft_view_copy(view, ones, true, NULL, NULL);
    int marked = 0;
    for (int64_t at = view->low_bytes; at < view->high_bytes; at++)
        marked += view->data[at];
    return marked;
}

static void agrees_with_a_map_of_bytes(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    char space[SPACE_BYTES];
    int overlapping = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sample a, b;
        make_sample(&a, space, seed);
        make_sample(&b, space, seed);
        int64_t bytes = a.view.element_bytes;
        for (int axis = 0; axis < a.view.rank; axis++)
            bytes *= a.dims[axis];
        if (mark(&a.view, space) < bytes)
            assert_true(weft_view_overlaps_itself(&a.view));

        char seen[4 * 4 * 4 * 4] = {0};
        weft_view_copy(&b.view, seen, false, NULL, NULL);
        bool shares_a_byte = memchr(seen, 1, sizeof seen) != NULL;
        assert_int_equal(weft_views_overlap(&a.view, &b.view), shares_a_byte);
        overlapping += shares_a_byte;
    }
    assert_in_range(overlapping, ROUNDS / 20, ROUNDS / 2);
}

static void tells_apart_interleaved_parts_of_a_large_grid(void **state)
{
    (void)state;
    enum { SIDE = 100000 };
    static char origin[2 * SIDE];
    const int64_t half[] = {SIDE, SIDE, SIDE / 2}, by_ones[] = {(int64_t)SIDE * SIDE, SIDE, 1};
    const int64_t by_twos[] = {(int64_t)SIDE * SIDE, SIDE, 2};
    static const struct {
        bool every_other;
        int offset;
        bool overlap;
    } cases[] = {{false, SIDE / 2, false}, {false, SIDE / 2 - 1, true}, {true, 1, false}, {true, 2, true}};
    for (size_t k = 0; k < sizeof cases / sizeof cases[0]; k++) {
        weft_view a = {.data = origin, .element_bytes = 1, .rank = 3, .dims = half}, b;
        assert_true(weft_view_measure(&a, cases[k].every_other ? by_twos : by_ones));
        b = a;
        b.data += cases[k].offset;
        assert_false(weft_view_overlaps_itself(&a));
        assert_int_equal(weft_views_overlap(&a, &b), cases[k].overlap);
    }
}

static void refuses_offsets_that_overflow(void **state)
{
    (void)state;
    const int64_t dims[] = {3}, strides[] = {INT64_MAX / 4, INT64_MIN};
    weft_view view = {.element_bytes = 8, .rank = 1, .dims = dims};
    assert_false(weft_view_measure(&view, &strides[0]));
    assert_false(weft_view_measure(&view, &strides[1]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_a_map_of_bytes),
        cmocka_unit_test(tells_apart_interleaved_parts_of_a_large_grid),
        cmocka_unit_test(refuses_offsets_that_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
