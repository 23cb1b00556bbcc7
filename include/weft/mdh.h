/* A kernel as CUDA files in the manner of the MDH generator: macros give its sizes, types and tiles when it is
 * compiled. The conventions are those of weft.h. */
#ifndef WEFT_MDH_H
#define WEFT_MDH_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_mdh weft_mdh;

typedef struct weft_mdh_sources {
    const char *name;
    const char *first, *second, *test; /* NAME_1.cu, NAME_2.cu (NULL without a reduction), and test_NAME.cu. */
} weft_mdh_sources;

/* Fails with WEFT_ERR_ARGUMENT, and the reason, unless the kernel is one map with an optional reduction. The options
 * need bind only what no macro gives. The program must outlive the result. */
WEFT_API weft_status weft_mdh_create(const weft_program *program, const char *name, const weft_options *options,
                                     weft_mdh **out, weft_diag *diag);
WEFT_API void weft_mdh_destroy(weft_mdh *mdh);
WEFT_API const weft_mdh_sources *weft_mdh_describe(const weft_mdh *mdh);

/* Searches the macros as weft_kernel_tune does, on random inputs. `kernel` is the same kernel with the same options,
 * which bind every size, on a CUDA device. out->schedule is the winner's -D line, and belongs to `mdh`. */
WEFT_API weft_status weft_mdh_tune(weft_mdh *mdh, weft_kernel *kernel, const weft_tuning *tuning, weft_tuned *out,
                                   weft_diag *diag);

#ifdef __cplusplus
}
#endif
#endif
