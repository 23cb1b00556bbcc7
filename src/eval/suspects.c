#include "eval/suspects.h"

#include "base/number.h"
#include "base/random.h"
#include "eval/estimate.h"

#include <stdlib.h>
#include <string.h>

enum {
    FLOAT_POISON = 0xFF,
    INTEGER_POISON = 0xA5, /* All ones would be -1, which is a common result. */
    BASELINE_POISON = 0x7B,
    MEDIAN_SAMPLES = 4096,
    PIECES = 512,
    PIECE_GRANULE = 256,
    KEPT_OF_A_PIECE = 16
};

uint8_t weft_poison_byte(weft_type type, bool is_baseline)
{
    return is_baseline ? BASELINE_POISON : weft_types[weft_part_type(type)].is_float ? FLOAT_POISON : INTEGER_POISON;
}

weft_type weft_stored_type(const weft_tensor *output)
{
    return output->type == WEFT_BOOL && !output->is_input ? WEFT_U8 : output->type;
}

static double coarsest_unit(const weft_node *node, bool *seen)
{
    if (seen[node->id])
        return 0;
    seen[node->id] = true;
    bool rounds = node->kind == WEFT_NODE_OP || node->kind == WEFT_NODE_RESULT;
    double unit = rounds && weft_types[node->type].is_float ? weft_rounding_unit(node->type) : 0;
    for (int k = 0; k < node->arg_count; k++)
        unit = fmax(unit, coarsest_unit(node->args[k], seen));
    if (node->kind != WEFT_NODE_RESULT)
        return unit;
    const weft_node *const *lists[] = {node->loop->first, node->loop->terms, node->loop->next};
    for (int list = 0; list < WEFT_COUNT(lists); list++)
        for (int k = 0; lists[list] && k < node->loop->width; k++)
            unit = fmax(unit, coarsest_unit(lists[list][k], seen));
    return unit;
}

double weft_agreement_share(weft_arena *arena, const weft_tree *tree, unsigned math)
{
    bool *seen = WEFT_NEW_ARRAY(arena, bool, tree->node_count);
    double unit = math & (WEFT_MATH_TF32 | WEFT_MATH_FAST) ? weft_rounding_unit(WEFT_F16) : 0;
    for (int k = 0; k < tree->statement_count; k++) {
        const weft_statement *statement = &tree->statements[k];
        for (const weft_write *write = statement->writes; write < statement->writes + statement->write_count; write++) {
            unit = fmax(unit, coarsest_unit(write->value, seen));
            if (weft_types[write->tensor->type].is_float)
                unit = fmax(unit, weft_rounding_unit(write->tensor->type));
        }
    }
    return sqrt(unit);
}

static inline double load_real(weft_type type, const void *array, int64_t offset)
{
    if (type != WEFT_F32)
        return weft_number_load(type, array, offset).f;
    float value;
    memcpy(&value, (const char *)array + offset * (int64_t)sizeof value, sizeof value);
    return value;
}

static int by_rank(const void *a, const void *b)
{
    const suspect *left = a, *right = b;
    if (left->rank != right->rank)
        return left->rank < right->rank ? 1 : -1;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

/* Of the baseline's finite magnitudes other than 0. */
static double estimate_median(weft_arena *arena, const output_pair *pair)
{
    suspect *drawn = WEFT_NEW_ARRAY(arena, suspect, MEDIAN_SAMPLES);
    uint64_t state = 0;
    size_t count = 0;
    for (int k = 0; k < MEDIAN_SAMPLES; k++) {
        int64_t offset = (int64_t)(weft_next_random(&state) % (uint64_t)pair->count);
        double magnitude = fabs(load_real(pair->tensor->type, pair->baseline, offset));
        if (magnitude > 0 && isfinite(magnitude))
            drawn[count++].rank = magnitude;
    }
    qsort(drawn, count, sizeof *drawn, by_rank);
    return drawn[count / 2].rank;
}

/* 0 for two NaNs or equal infinities, and infinite if only one is such. */
static inline double gap_between(double a, double b)
{
    double gap = fabs(a - b);
    return !isnan(gap) ? gap : a == b || (isnan(a) && isnan(b)) ? 0 : INFINITY;
}

static inline bool is_close(const output_pair *pair, double gap, double baseline)
{
    return gap == 0 || (gap < INFINITY && gap <= pair->share * (fabs(baseline) + pair->median));
}

/* Rounding may turn an integer by 1 where it comes from a float, so larger gaps rank higher. */
static double integer_gap(const output_pair *pair, int64_t offset)
{
    weft_type type = weft_stored_type(pair->tensor);
    int64_t a = weft_number_load(type, pair->got, offset).i, b = weft_number_load(type, pair->baseline, offset).i;
    return (double)((uint64_t)WEFT_MAX(a, b) - (uint64_t)WEFT_MIN(a, b));
}

bool weft_agrees_at(const output_pair *pair, int64_t offset)
{
    weft_type type = pair->tensor->type;
    if (!weft_types[type].is_float)
        return integer_gap(pair, offset) == 0;
    double baseline = load_real(type, pair->baseline, offset);
    return is_close(pair, gap_between(load_real(type, pair->got, offset), baseline), baseline);
}

typedef struct piece {
    int64_t different;
    suspect kept[SUSPECT_KIND_COUNT][KEPT_OF_A_PIECE]; /* Highest first; an unused place has the rank 0. */
} piece;

typedef struct scan {
    const output_pair *pair;
    int64_t piece_length;
    piece *pieces;
    /* In each float of a word: the bits of its exponent, the lowest of them, and the sign above them. */
    uint64_t exponents, ones, signs;
} scan;

static inline double least_kept(const piece *found, suspect_kind kind)
{
    return found->kept[kind][KEPT_OF_A_PIECE - 1].rank;
}

static void keep(piece *found, suspect_kind kind, int64_t offset, double rank)
{
    if (!(rank > least_kept(found, kind)))
        return;
    suspect *at = &found->kept[kind][KEPT_OF_A_PIECE - 1];
    for (; at > found->kept[kind] && at[-1].rank < rank; at--)
        at[0] = at[-1];
    *at = (suspect){offset, rank};
}

/* A short integer may hold the poison by chance. */
static bool is_unwritten(const output_pair *pair, int64_t offset)
{
    weft_type type = pair->tensor->type;
    int bytes = weft_types[type].bytes;
    bool holds_poison = !pair->tensor->is_input && (weft_types[type].is_float || type == WEFT_BOOL || bytes >= 4);
    for (int k = 0; holds_poison && k < bytes; k++)
        holds_poison = ((const uint8_t *)pair->got)[offset * bytes + k] == weft_poison_byte(type, false);
    return holds_poison;
}

static void note_difference(const output_pair *pair, piece *found, int64_t offset, double rank)
{
    found->different++;
    keep(found, is_unwritten(pair, offset) ? SUSPECT_UNWRITTEN : SUSPECT_DIFFERENT, offset, rank);
}

static inline void study_real(const output_pair *pair, piece *found, int64_t offset)
{
    double got = load_real(pair->tensor->type, pair->got, offset);
    double baseline = pair->baseline ? load_real(pair->tensor->type, pair->baseline, offset) : got;
    double gap = gap_between(got, baseline), scale = fabs(baseline) + pair->median, own = fabs(baseline) + fabs(got);
    if (!is_close(pair, gap, baseline)) {
        note_difference(pair, found, offset, gap < INFINITY ? gap / scale : gap);
    } else if (!isfinite(got)) {
        uint64_t state = (uint64_t)offset;
        keep(found, isnan(got) ? SUSPECT_NAN : SUSPECT_INFINITE, offset, 1 + (double)weft_next_random(&state));
    } else {
        if (gap > least_kept(found, SUSPECT_ABSOLUTE) * scale)
            keep(found, SUSPECT_ABSOLUTE, offset, gap / scale);
        if (gap > least_kept(found, SUSPECT_RELATIVE) * own)
            keep(found, SUSPECT_RELATIVE, offset, gap / own);
    }
}

/* Two words that are equal hold no suspect, unless an exponent is all ones; adding 1 to it then carries to the sign. */
static inline bool is_innocent(const scan *s, int64_t at_bytes)
{
    uint64_t got, baseline;
    memcpy(&got, (const char *)s->pair->got + at_bytes, sizeof got);
    memcpy(&baseline, (const char *)(s->pair->baseline ? s->pair->baseline : s->pair->got) + at_bytes, sizeof baseline);
    return got == baseline && !(((got & s->exponents) + s->ones) & s->signs);
}

static void scan_piece(void *data, int64_t first, int64_t end)
{
    const scan *s = data;
    const output_pair *pair = s->pair;
    const weft_type_info *type = &weft_types[pair->tensor->type];
    piece found = {0};
    for (int64_t word = first, in_word = (int64_t)sizeof(uint64_t) / type->bytes; word < end; word += in_word) {
        if (word + in_word <= end && is_innocent(s, word * type->bytes))
            continue;
        for (int64_t offset = word; offset < WEFT_MIN(word + in_word, end); offset++) {
            if (type->is_float)
                study_real(pair, &found, offset);
            else if (integer_gap(pair, offset) > 0)
                note_difference(pair, &found, offset, integer_gap(pair, offset));
        }
    }
    s->pieces[first / s->piece_length] = found;
}

void weft_find_suspects(weft_arena *arena, output_pair *pair, weft_watch *watch)
{
    weft_type type = pair->tensor->type;
    if (!pair->count || !(weft_types[type].is_float || pair->baseline))
        return;
    scan s = {.pair = pair,
              .piece_length = ((pair->count - 1) / (PIECES * PIECE_GRANULE) + 1) * PIECE_GRANULE,
              .pieces = WEFT_NEW_ARRAY(arena, piece, PIECES)};
    if (weft_types[type].is_float) {
        pair->median = pair->baseline ? estimate_median(arena, pair) : 0;
        for (int shift = 0; shift < 64; shift += 8 * weft_types[type].bytes)
            s.exponents |= weft_number_to_bits(type, (weft_number){.f = INFINITY}) << shift;
        s.ones = s.exponents & ~(s.exponents << 1);
        s.signs = s.exponents + s.ones;
    }
    weft_diag diag;
    if (weft_parallel_for(pair->count, s.piece_length, scan_piece, &s, watch, &diag))
        weft_throw(arena, diag.status, "%s", diag.message);
    for (const piece *found = s.pieces; found < s.pieces + PIECES; found++) {
        pair->different += found->different;
        for (suspect_kind kind = 0; kind < SUSPECT_KIND_COUNT; kind++)
            for (int k = 0; k < KEPT_OF_A_PIECE && found->kept[kind][k].rank > 0; k++)
                WEFT_PUSH(arena, pair->suspects[kind], found->kept[kind][k]);
    }
    for (suspect_kind kind = 0; kind < SUSPECT_KIND_COUNT; kind++)
        if (pair->suspects[kind].count)
            qsort(pair->suspects[kind].items, (size_t)pair->suspects[kind].count, sizeof(suspect), by_rank);
}
