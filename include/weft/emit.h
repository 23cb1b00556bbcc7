/* A kernel as files that need nothing of Weft. The conventions are those of weft.h. */
#ifndef WEFT_EMIT_H
#define WEFT_EMIT_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum weft_form {
    WEFT_FORM_NATIVE = 0, /* Source for the kernel's target, with a host launcher and its header. */
    WEFT_FORM_MLIR = 1,   /* This and the next two take no schedule, and only sizes that are bound. */
    WEFT_FORM_LLVM = 2,
    WEFT_FORM_TRITON = 3,
    WEFT_FORM_LEAN = 4,   /* Theorems in Lean 4 about the plan of the native form, whose sizes must be bound. */
    WEFT_FORM_VERILOG = 5 /* A streaming pipeline, and its test bench. */
} weft_form;

typedef struct weft_emitted weft_emitted;

/* name is a C identifier that starts the names of the functions, or NULL for the kernel's. Fails with
 * WEFT_ERR_ARGUMENT, and the reason, if the form cannot express the kernel. */
WEFT_API weft_status weft_emit(weft_kernel *kernel, weft_form form, const char *name, weft_emitted **out,
                               weft_diag *diag);
/* One file: the kernel's stages as they stand after a pass of the compiler, for people. Fails with WEFT_ERR_ARGUMENT,
 * and the names of the passes, if there is no such pass. Names and text may change from one release to the next. */
WEFT_API weft_status weft_dump(weft_kernel *kernel, const char *pass, weft_emitted **out, weft_diag *diag);
WEFT_API void weft_emitted_destroy(weft_emitted *emitted);

/* The text of a file, or NULL past the last. The first has the kernel. To be found by the others, a file must be saved
 * as the name and its extension, such as ".h". */
WEFT_API const char *weft_emitted_file(const weft_emitted *emitted, int index, const char **extension);
/* A line that the files' user should read, or NULL past the last: each thing that the theorems do not prove. */
WEFT_API const char *weft_emitted_note(const weft_emitted *emitted, int index);

#ifdef __cplusplus
}
#endif
#endif
