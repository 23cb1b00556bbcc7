/* Calls kernels that were compiled with the program. It is not linked to Weft. */
#include "norm_f32.h"
#include "norm_f64.h"

#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    enum { N = 3 };
    _Alignas(16) const float narrow[N] = {3, 4, 12};
    _Alignas(16) const double wide[N] = {3, 4, 12};
    float narrow_length = 0;
    double wide_length = 0;
    size_t bytes = norm_f32_workspace_bytes(N) + norm_f64_workspace_bytes(N); /* Enough for either. */
    void *workspace = aligned_alloc(64, bytes);
    const char *error = norm_f32_launch(narrow, &narrow_length, N, workspace);
    if (!error)
        error = norm_f64_launch(wide, &wide_length, N, workspace);
    free(workspace);
    if (error)
        fprintf(stderr, "%s\n", error);
    else
        printf("|(3, 4, 12)| = %g in f32 and %g in f64\n", narrow_length, wide_length);
    return error != NULL;
}
