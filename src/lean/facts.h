/* The prover's hypotheses. It numbers facts and atoms just as `assume` and `visit` of checker.lean do, since a
 * certificate refers to them by number. */
#ifndef WEFT_LEAN_FACTS_H
#define WEFT_LEAN_FACTS_H

#include "lean/prover.h"

/* The facts that one hypothesis falls into. */
typedef struct weft_hypothesis {
    int count;
    int first; /* The number of its first fact, once the certificate is being written. */
    bool is_used;
} weft_hypothesis;

typedef struct weft_fact {
    const weft_term *term; /* An LE or an OR. */
    weft_hypothesis *hypothesis;
    int place;
    bool is_taken; /* An OR whose cases are being taken. */
} weft_fact;

typedef struct weft_facts {
    weft_term_pool pool; /* Its terms have no LET and no WITHIN. */
    weft_term_map imported, numbers, rows;
    weft_terms atoms; /* The first is the number 1. */
    WEFT_LIST(weft_fact) list;
} weft_facts;

const weft_term *weft_import_term(weft_facts *f, const weft_term *t); /* From another pool. */
void weft_number_atoms(weft_facts *f, const weft_term *t);            /* And assumes what is known of each. */
weft_hypothesis *weft_add_hypothesis(weft_facts *f, const weft_term *proposition);
const weft_term *weft_rule_at(weft_facts *f, const weft_term *atom, weft_wide l, weft_wide m); /* A rule of `At`. */

/* A factor for each atom: of an integer, or of an LE's right side less its left. NULL if it has other atoms. */
weft_wide *weft_factors_of(weft_facts *f, const weft_term *t);

#endif
