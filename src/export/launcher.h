/* The host code that launches a plan without Weft. The fixed parts are the templates of host/. */
#ifndef WEFT_EXPORT_LAUNCHER_H
#define WEFT_EXPORT_LAUNCHER_H

#include "export/export.h"
#include "ir/expr.h"

/* Sizes that are long to spell, each as a function of its own. Many temporaries would else repeat each other's. */
typedef struct weft_long_sizes {
    weft_expr_map calls;
    weft_text definitions;
} weft_long_sizes;

typedef struct weft_launcher {
    weft_arena *arena;
    const weft_tree *tree;
    const weft_plan *plan;
    weft_dialect_id dialect;
    weft_long_sizes *long_sizes;
} weft_launcher;

/* spell.c: C text. Sizes are int64_t expressions of size_M and the like, which saturate. */
const char *weft_spell_size(const weft_launcher *l, const weft_expr *e);
const char *weft_spell_dim(const weft_launcher *l, const weft_node *node);
const char *weft_spell_bytes(const weft_launcher *l, const weft_tensor *tensor);
const char *weft_spell_string(weft_arena *arena, const char *text);
const char *weft_spell_host_type(weft_type type); /* "void" for the floats of 8 and 16 bits. */

/* launcher.c */
const char *weft_spell_home(const weft_launcher *l, weft_place place); /* A weft_host_arg, before any swap. */
void weft_put_launch(weft_text *out, const weft_launcher *l, int position);

/* course.c */
const char *weft_spell_place(const weft_launcher *l, weft_place place);
bool weft_records_graphs(const weft_launcher *l);
void weft_put_course(weft_text *out, const weft_launcher *l); /* All the launches, in their loops. */

/* header.c */
const char *weft_launch_signature(const weft_launcher *l);
const char *weft_workspace_signature(const weft_launcher *l);
const char *weft_launcher_header(const weft_launcher *l);

#endif
