/* The sum of two arrays, from one element for each thread to several vectors. */
#include "ladder.h"

int main(int count, char **words)
{
    (void)count;
    ladder l = {.command = "vecadd_runner",
                .usage = "ITERATIONS D1 [D2 ...]",
                .kernel = "vecadd",
                .folder = "vecadd",
                .least_sizes = 1,
                .most_sizes = MAX_SIZES,
                .size_names = (const char *const[]){"N", NULL},
                .shows_bandwidth = true};
    return climb(&l, words + 1);
}
