/* What is known at a statement of a function, as its statements are walked in order. */
#ifndef WEFT_LEAN_SCOPE_H
#define WEFT_LEAN_SCOPE_H

#include "lean/theory.h"

typedef struct weft_buffer_state {
    const weft_buffer *buffer;
    int version;              /* Rises wherever it may have changed. */
    const weft_expr *holds;   /* REGISTER: NULL, or a variable within whose range all that is stored there must lie. */
    const weft_term *stored;  /* REGISTER of one element: NULL, or its value. */
    const weft_term *flipped; /* Likewise, in a loop that flips it. */
} weft_buffer_state;

typedef struct weft_function_scope {
    weft_theory *theory;
    weft_term_pool *pool;
    const weft_function *function;
    int launch;
    weft_meaning meaning; /* Of the statement at hand. */
    weft_expr_map variables, loads;
    WEFT_LIST(weft_buffer_state *) buffers;
    const weft_term *slab, *block, *thread, *owner;
    weft_terms counters, conditions, ranges; /* As a site has them. */
    weft_term_map unnamed;                   /* From each LET to a variable with its range. */
    weft_term_map descriptors;               /* From the value of each matrix descriptor to what calls.c knows of it. */
} weft_function_scope;

/* scope.c */
weft_function_scope *weft_enter_function(weft_theory *t, int launch);
void weft_enter_statement(weft_function_scope *s);
weft_buffer_state *weft_state_of(weft_function_scope *s, const weft_buffer *buffer);
void weft_note_changes(weft_function_scope *s, const weft_stmt *statement); /* All that it may make, at any depth. */
void weft_note_flips(weft_function_scope *s, const weft_stmt *loop, const weft_term *turn); /* In place of that. */
const weft_term *weft_add_counter(weft_function_scope *s, const char *name, weft_wide count);
void weft_add_condition(weft_function_scope *s, const weft_term *condition);
void weft_state_here(weft_function_scope *s, const char *stem, const weft_term *goal,
                     const weft_term *guard); /* Or NULL. */

/* accesses.c */

typedef struct weft_access {
    const char *verb;
    const weft_buffer *buffer;
    const weft_expr *offset;
    const weft_expr *guard; /* Or NULL. */
    weft_wide count;        /* Of elements. */
    bool is_aligned;        /* The offset must be a multiple of the count. */
} weft_access;

void weft_state_access(weft_function_scope *s, weft_access access);
void weft_note_site(weft_function_scope *s, const weft_buffer *buffer, const weft_term *offset);

/* calls.c */
void weft_state_call(weft_function_scope *s, const weft_expr *call); /* What it does with its addresses. */
const weft_term *weft_note_descriptor(weft_function_scope *s, const weft_expr *call); /* Returns its value. */

#endif
