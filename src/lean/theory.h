/* What the parts of a file of theorems share. */
#ifndef WEFT_LEAN_THEORY_H
#define WEFT_LEAN_THEORY_H

#include "compile/launches.h"
#include "lean/lean.h"
#include "lean/meaning.h"
#include "lean/prover.h"

/* A statement that stores to a parameter. It is carried out once for all values of the counters that meet the
 * conditions. */
typedef struct weft_store_site {
    int launch;
    const weft_buffer *buffer;
    weft_terms counters, conditions;
    weft_terms ranges; /* Those that other theorems give the names in it. */
    const weft_term *offset;
    const weft_term *owner; /* CPU: the counter of the loop that the threads share, if there is one. */
} weft_store_site;

typedef WEFT_LIST(weft_store_site) weft_store_sites;

typedef struct weft_theory {
    weft_arena *arena;
    weft_ir *ir;
    const weft_plan *plan;
    const weft_request *request;
    weft_term_pool *pool;
    weft_text out;
    weft_theorems result;
    const char *group;   /* Starts the names of theorems, as in launch1.load_A_2. */
    const char *heading; /* Comes before the next theorem. */
    weft_term_map stated, stems;
    weft_store_sites sites;
} weft_theory;

/* theory.c. A theorem's name is its stem and a number. One whose statement has been made before is not made again. */

void weft_open_section(weft_theory *t, const char *group, const char *format, ...) WEFT_PRINTF(3, 4);
/* Each states the claim with those givens that its proof needs. The first does nothing unless it soon finds one. */
bool weft_try_claim(weft_theory *t, const char *stem, weft_claim claim);
void weft_state_claim(weft_theory *t, const char *stem, weft_claim claim);
void weft_state_facts(weft_theory *t, const char *stem, weft_terms facts); /* About numbers alone. */
/* For a goal with no variable in it. */
void weft_state_by_evaluation(weft_theory *t, const char *stem, const weft_term *goal);
void weft_leave_out(weft_theory *t, const char *format, ...) WEFT_PRINTF(2, 3);
weft_exprs weft_expressions_of(weft_arena *arena, const weft_stmt *statement); /* Its own, and not its blocks'. */
weft_wide weft_element_count(const weft_theory *t, const weft_buffer *buffer);

typedef struct weft_slab_loop { /* The launches that are made in turn, `count` times. */
    int first, last;
    int64_t count;
} weft_slab_loop;

weft_slab_loop weft_slab_loop_of(const weft_plan *plan, int launch); /* If it is in none: itself, with a count of 0. */

/* accesses.c: the bounds of a launch's loads and stores, and the ranges of its variables. It notes the sites. */
void weft_state_accesses(weft_theory *t, int launch);

/* ranges.c */
void weft_state_ranges(weft_theory *t, int launch);
void weft_state_printer_ranges(weft_theory *t); /* Of the expressions that printing makes. */

/* rewrites.c */
void weft_state_rewrites(weft_theory *t, const weft_rewrite_log *log);

/* places.c */
void weft_state_shared_memory(weft_theory *t, const weft_function *function);
void weft_state_workspace(weft_theory *t);

/* writes.c */
void weft_state_writes(weft_theory *t, int param);

/* writer.c: who writes an element. */

typedef struct weft_writer {
    weft_term_map values; /* Of the site's counters. */
    weft_terms region;    /* Where it should hold: facts about the element alone. */
    weft_terms steps;     /* Equations that should hold, where the left sides have the counters in them. */
} weft_writer;

typedef WEFT_LIST(weft_writer) weft_writers;

/* If the site writes the element, one of these should say when. They are guesses, which the theorem then confirms. */
weft_writers weft_guess_writers(weft_term_pool *pool, const weft_store_site *site, const weft_term *element);

#endif
