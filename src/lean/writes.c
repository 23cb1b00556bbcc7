/* Each element of an output is written exactly once: some store writes it, no store writes it twice, and no two write
 * it both. What the program says must be written decides which theorems are stated, and never whether they hold. */
#include "lean/theory.h"

#include <stdlib.h>

#define TERM(...) WEFT_TERM(t->pool, __VA_ARGS__)

static void add_all(weft_theory *t, weft_terms *list, weft_terms more, weft_term_map *values)
{
    WEFT_EACH (each, more)
        weft_term_conjuncts(t->arena, weft_term_substitute(t->pool, *each, values), list);
}

static weft_terms parts_of(weft_theory *t, const weft_store_site *site)
{
    weft_terms roots = {0};
    WEFT_PUSH(t->arena, roots, site->offset);
    add_all(t, &roots, site->conditions, &(weft_term_map){0});
    return weft_term_parts(t->arena, roots);
}

static int by_size_of_factor(const void *a, const void *b)
{
    weft_wide gap = weft_wide_abs(((const weft_addend *)b)->factor) - weft_wide_abs(((const weft_addend *)a)->factor);
    return (gap > 0) - (gap < 0);
}

static weft_sum digits_of(weft_theory *t, const weft_term *offset)
{
    weft_sum sum = {0};
    weft_sum_add(t->arena, &sum, offset, 1);
    if (sum.addends.count)
        qsort(sum.addends.items, (size_t)sum.addends.count, sizeof(weft_addend), by_size_of_factor);
    return sum;
}

/* That both sites write one element, where the second has the variables of *primed. There is no goal yet. */
static weft_claim collision(weft_theory *t, const weft_store_site *a, const weft_store_site *b, weft_term_map *primed)
{
    weft_claim claim = {0};
    weft_terms parts = parts_of(t, b);
    WEFT_EACH (each, parts) {
        const weft_term *part = *each;
        if (part->kind == WEFT_TERM_VARIABLE && part->varies)
            weft_term_put(t->arena, primed, part,
                          weft_term_variable(t->pool, part->name, part->least, part->most, part->varies));
    }
    add_all(t, &claim.givens, a->conditions, &(weft_term_map){0});
    add_all(t, &claim.givens, b->conditions, primed);
    WEFT_PUSH(t->arena, claim.givens, TERM(EQ, a->offset, weft_term_substitute(t->pool, b->offset, primed)));
    /* The digits agree from the highest down, and then so does what they are made of. */
    weft_sum digits = digits_of(t, b->offset);
    WEFT_EACH (digit, digits.addends)
        WEFT_PUSH(t->arena, claim.lemmas, TERM(EQ, digit->atom, weft_term_substitute(t->pool, digit->atom, primed)));
    for (int k = parts.count - 1; k >= 0; k--) {
        const weft_term *part = parts.items[k];
        if (part->varies && !weft_is_proposition(part) && !weft_is_linear_step(part))
            WEFT_PUSH(t->arena, claim.lemmas, TERM(EQ, part, weft_term_substitute(t->pool, part, primed)));
    }
    return claim;
}

static bool is_reached_by_data(weft_theory *t, const weft_store_site *site)
{
    return (site->offset->varies | weft_term_join(t->pool, WEFT_TERM_AND, site->conditions)->varies) &
           WEFT_VARIES_BY_DATA;
}

/* With counters: if both write one element, those are the same. Without: they do not. */
static void state_collision(weft_theory *t, const char *stem, const weft_store_site *a, const weft_store_site *b,
                            weft_terms counters)
{
    weft_term_map primed = {0};
    weft_claim claim = collision(t, a, b, &primed);
    weft_terms same = {0};
    WEFT_EACH (counter, counters)
        WEFT_PUSH(t->arena, same, TERM(EQ, *counter, weft_term_substitute(t->pool, *counter, &primed)));
    claim.goal = weft_term_join(t->pool, counters.count ? WEFT_TERM_AND : WEFT_TERM_OR, same);
    if (weft_try_claim(t, stem, claim))
        return;
    if (is_reached_by_data(t, a) || is_reached_by_data(t, b)) {
        weft_leave_out(t, "a single write of each element of %s, since data decides whether a store is reached",
                       a->buffer->name);
        return;
    }
    add_all(t, &claim.givens, a->ranges, &(weft_term_map){0});
    add_all(t, &claim.givens, b->ranges, &primed);
    weft_state_claim(t, stem, claim);
}

/* The last vector of a row may step back to be whole. Then each site is taken as two: where it does, and elsewhere. */
static bool part_steps_back(weft_theory *t, weft_store_sites sites, weft_store_sites halves[2])
{
    WEFT_EACH (site, sites) {
        weft_sum sum = digits_of(t, site->offset);
        const weft_term *start = NULL;
        WEFT_EACH (addend, sum.addends)
            start = addend->atom->kind == WEFT_TERM_MIN ? addend->atom : start;
        for (int k = 0; k < (start ? 2 : 1); k++) {
            weft_store_site half = *site;
            if (start) {
                const weft_term *stays = TERM(LE, start->args[0], start->args[1]);
                weft_term_map chosen = {0};
                weft_term_put(t->arena, &chosen, start, start->args[k]);
                half.offset = weft_term_substitute(t->pool, site->offset, &chosen);
                WEFT_PUSH(t->arena, half.conditions, k ? TERM(NOT, stays) : stays);
            }
            WEFT_PUSH(t->arena, halves[k], half);
        }
    }
    return halves[1].count;
}

static void state_at_most_once(weft_theory *t, weft_store_sites sites)
{
    WEFT_EACH (site, sites) {
        if (site->counters.count)
            state_collision(t, "written_once", site, site, site->counters);
        for (const weft_store_site *earlier = sites.items; earlier < site; earlier++)
            state_collision(t, "written_apart", earlier, site, (weft_terms){0});
    }
}

/* If so, a second write of an element could give it another value. */
static bool is_read_by_its_writers(weft_theory *t, weft_store_sites sites)
{
    bool is_read = false;
    WEFT_EACH (site, sites)
        is_read |= weft_stage_reads(t->ir, t->plan->build->launches.items[site->launch].stage, site->buffer);
    return is_read;
}

static void state_no_repeats(weft_theory *t, const weft_tensor *output, weft_store_sites sites)
{
    weft_store_sites halves[2] = {{0}, {0}};
    if (is_read_by_its_writers(t, sites) || !part_steps_back(t, sites, halves)) {
        state_at_most_once(t, sites);
        return;
    }
    weft_leave_out(t,
                   "a single write of each element of %s, since a row's last vector steps back and writes some again; "
                   "it is proved that both writes are one thread's, and that there is no third",
                   output->name);
    state_at_most_once(t, halves[0]);
    state_at_most_once(t, halves[1]);
    WEFT_EACH (a, halves[0]) {
        WEFT_EACH (b, halves[1]) {
            if (a->owner)
                state_collision(t, "rewritten_by_owner", a, b, (weft_terms){&a->owner, 1, 1});
        }
    }
}

/* The facts of a writer's region that do not follow from those before them. */
static weft_terms needed_of(weft_theory *t, weft_terms region, weft_terms *givens)
{
    weft_terms needed = {0};
    WEFT_EACH (fact, region) {
        weft_claim claim = weft_with_bounds(t->pool, (weft_claim){.givens = *givens, .goal = *fact});
        if (!weft_prove(t->arena, &claim, WEFT_PROVE_QUICKLY).certificate) {
            WEFT_PUSH(t->arena, needed, *fact);
            WEFT_PUSH(t->arena, *givens, *fact);
        }
    }
    return needed;
}

static void state_writer(weft_theory *t, const char *stem, const weft_store_site *site, weft_writer *writer,
                         const weft_term *element, weft_terms givens)
{
    weft_claim claim = {.givens = givens};
    weft_terms goals = {0};
    add_all(t, &goals, site->conditions, &writer->values);
    WEFT_PUSH(t->arena, goals, TERM(EQ, weft_term_substitute(t->pool, site->offset, &writer->values), element));
    add_all(t, &claim.lemmas, writer->steps, &writer->values);
    claim.goal = weft_term_join(t->pool, WEFT_TERM_AND, goals);
    weft_state_claim(t, stem, claim);
}

/* Some site writes each element for which `givens` hold. If there are several ways, each has a theorem for a region of
 * the elements, and a last one says that the regions leave none out. */
static void state_coverage(weft_theory *t, const weft_tensor *output, weft_store_sites sites, const weft_term *element,
                           weft_terms givens)
{
    weft_terms regions = {0};
    WEFT_EACH (site, sites) {
        if (is_reached_by_data(t, site)) {
            weft_leave_out(t, "whether each element of %s is written, since data decides whether a store is reached",
                           output->name);
            return;
        }
    }
    WEFT_EACH (site, sites) {
        weft_writers writers = weft_guess_writers(t->pool, site, element);
        if (sites.count == 1 && writers.count == 1) {
            state_writer(t, "all_written", site, writers.items, element, givens);
            return;
        }
        WEFT_EACH (writer, writers) {
            weft_terms within = {givens.items, givens.count, givens.count},
                       needed = needed_of(t, writer->region, &within);
            WEFT_PUSH(t->arena, regions, weft_term_join(t->pool, WEFT_TERM_AND, needed));
            state_writer(t, "region_written", site, writer, element, within);
        }
    }
    weft_state_claim(t, "regions_cover_all",
                     (weft_claim){.givens = givens, .goal = weft_term_join(t->pool, WEFT_TERM_OR, regions)});
}

static const weft_term *meaning_of_axis(void *data, const weft_expr *e)
{
    weft_theory *t = data;
    return e->var && e->var->lo ? weft_term_variable(t->pool, e->var->name, e->least, e->most, 0) : NULL;
}

/* The elements that a statement of the program names. */
static void state_coverage_of_part(weft_theory *t, const weft_tensor *output, weft_store_sites sites,
                                   const weft_stage *stage, const weft_store *store)
{
    weft_meaning m = {.pool = t->pool, .rule = meaning_of_axis, .data = t};
    weft_terms givens = {0};
    weft_sum offset = {0};
    for (int k = 0; k < stage->axis_count; k++)
        WEFT_PUSH(t->arena, givens,
                  TERM(LT, weft_integer_of(&m, stage->axes[k]->expr), weft_integer_of(&m, stage->axes[k]->hi)));
    WEFT_PUSH(t->arena, givens, weft_proposition_of(&m, store->guard));
    for (int k = 0; k < store->buffer->rank; k++) {
        const weft_term *at = weft_integer_of(&m, store->subscripts[k]);
        WEFT_PUSH(t->arena, givens, weft_term_between(t->pool, at, 0, store->buffer->dims[k]->value.i - 1));
        weft_sum_add(t->arena, &offset, at, store->buffer->strides[k]->value.i);
    }
    if (weft_term_join(t->pool, WEFT_TERM_AND, givens)->varies)
        weft_leave_out(t, "whether each element of a part of %s is written, since data decides which part",
                       output->name);
    else
        state_coverage(t, output, sites, weft_term_let(t->pool, "e", weft_sum_term(t->pool, &offset)), givens);
}

static weft_store_sites sites_of(weft_theory *t, int param, int launch)
{
    weft_store_sites sites = {0};
    WEFT_EACH (site, t->sites) {
        if (site->buffer->place.param == param && (launch < 0 || site->launch == launch))
            WEFT_PUSH(t->arena, sites, *site);
    }
    return sites;
}

static void state_launch(weft_theory *t, const weft_tensor *output, int launch)
{
    const weft_stage *stage = t->plan->build->launches.items[launch].stage;
    weft_store_sites sites = sites_of(t, output->id, launch);
    const weft_store *only = NULL;
    int count = 0;
    WEFT_EACH (store, stage->stores) {
        if (store->buffer->space != WEFT_SPACE_GLOBAL || store->buffer->place.param != output->id)
            continue;
        if (store->adds)
            weft_leave_out(t, "how often launch %d adds to each element of %s", launch + 1, output->name);
        else
            only = store, count++;
    }
    if (!count && !sites.count)
        return;
    if (count != 1 || !weft_is_one_to_one(stage, only)) {
        weft_leave_out(t, "how often launch %d writes each element of %s, since the program may name one twice",
                       launch + 1, output->name);
        return;
    }
    weft_open_section(t, t->group, "### The elements of %s that launch %d writes", output->name, launch + 1);
    state_coverage_of_part(t, output, sites, stage, only);
    state_no_repeats(t, output, sites);
}

void weft_state_writes(weft_theory *t, int param)
{
    const weft_tree *tree = t->request->tree;
    const weft_tensor *output = tree->tensors[param];
    weft_store_sites sites = sites_of(t, param, -1);
    int definitions = 0, others = 0;
    for (const weft_statement *s = tree->statements; s < tree->statements + tree->statement_count; s++)
        for (const weft_write *write = s->writes; write < s->writes + s->write_count; write++)
            *(write->kind == WEFT_WRITE_DEFINE ? &definitions : &others) += write->tensor == output;
    weft_open_section(t, weft_format(t->arena, "output_%s", output->name),
                      "## Each element of %s is written exactly once", output->name);
    if (definitions != 1 + output->is_complex || others) {
        for (int launch = 0; launch < t->plan->launch_count; launch++)
            state_launch(t, output, launch);
        return;
    }
    weft_wide count = weft_element_count(t, &(weft_buffer){.place.param = param});
    if (!count)
        return;
    state_coverage(t, output, sites, weft_term_variable(t->pool, "e", 0, count - 1, 0), (weft_terms){0});
    state_no_repeats(t, output, sites);
}
