/* Kernels in the form of the MDH generator. The compiler supplies the scalar functions and the shape of each read; the
 * loops around them are the templates of cuda/, since their tiles are known only to the user's compiler. */
#ifndef WEFT_MDH_MDH_H
#define WEFT_MDH_MDH_H

#include "ir/stmt.h"
#include "lang/lang.h"
#include "runtime/device.h"
#include "stage/stage.h"
#include "tune/tune.h"

#include <weft/mdh.h>

enum { WEFT_MDH_TYPES = 3 };

/* Reads of one array whose subscripts differ only by constants. */
typedef struct weft_mdh_window {
    const weft_buffer *buffer;
    const weft_expr *rests[WEFT_MAX_RANK]; /* Of each subscript, without the axes and the constant. */
    int64_t steps[WEFT_MAX_RANK][WEFT_MAX_AXES], low[WEFT_MAX_RANK], high[WEFT_MAX_RANK];
    bool in_finish; /* It is read after the reduction. */
} weft_mdh_window;

typedef struct weft_mdh_read {
    const weft_expr *read;
    int window;
} weft_mdh_read;

/* The kernel for one type. */
typedef struct weft_mdh_body {
    weft_type type;
    const weft_tree *tree;
    int kept, axis_count; /* The kept axes come first. */
    const weft_var *axes[WEFT_MAX_AXES];
    const weft_loop *loop;                  /* The outermost, or NULL. */
    const weft_expr *term, *finish, *total; /* finish uses the variable total; without a loop, only term is set. */
    WEFT_LIST(weft_mdh_window) windows;
    WEFT_LIST(weft_mdh_read) reads;
} weft_mdh_body;

typedef struct weft_mdh_form {
    weft_ir *ir;
    const weft_declared_kernel *kernel;
    const char *generic; /* The type variable that TYPE_T stands for, or NULL. */
    int body_count;
    weft_mdh_body bodies[WEFT_MDH_TYPES];
    weft_strings sizes;             /* Those that follow from the macros, */
    weft_strings size_values;       /* and how, in C++. */
    int64_t extents[WEFT_MAX_AXES]; /* If the options bind them; else -1. */
    bool finishes;                  /* The result is not the reduction itself. */
    weft_mdh_sources sources;
    const char *both; /* The two kernels in one text. */
} weft_mdh_form;

void weft_mdh_study(weft_arena *arena, const weft_declared_kernel *kernel, const weft_lang_bindings *bindings,
                    weft_mdh_form *form);
const char *weft_mdh_axis_name(weft_arena *arena, const weft_mdh_body *body, int axis); /* "L_1", "R_2". */
const char *weft_mdh_size_text(const weft_mdh_form *form, const weft_expr *e);          /* In C++. */
const char *weft_mdh_functions(const weft_mdh_form *form);                              /* functions.c */
const char *weft_mdh_type_name(weft_type type);
bool weft_mdh_finish_takes(const weft_mdh_form *form, int param); /* The second kernel needs that input. */
void weft_mdh_write(weft_arena *arena, weft_mdh_form *form);

/* As weft_tune_search. The outcome's schedule is a line of -D options, and is not remembered. */
weft_status weft_mdh_search(const weft_mdh_form *form, weft_device *device, const weft_request *request,
                            const weft_tune_job *job, weft_tune_outcome *out, weft_diag *diag);

#endif
