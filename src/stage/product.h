/* Sums of products, found by their structure: matrix products, batches of them, convolutions, tensor contractions. */
#ifndef WEFT_STAGE_PRODUCT_H
#define WEFT_STAGE_PRODUCT_H

#include "stage/stage.h"

typedef enum { WEFT_SIDE_M, WEFT_SIDE_N, WEFT_SIDE_BATCH } weft_side;

typedef struct weft_product {
    const weft_expr *loop;       /* Only batch axes change its bounds. */
    const weft_expr *factors[2]; /* By side, before they are widened. N has the last axis that is not a batch. */
    weft_type type; /* Of both factors, except that bytes may differ in their sign, and f8 in their kind. */
    weft_side sides[WEFT_MAX_AXES];
    bool is_ragged; /* Its loop does not start at 0, or data gives that its end or a batch axis its extent. */
} weft_product;

const weft_expr *weft_main_loop(const weft_pipeline *p,
                                const weft_stage *stage); /* The costliest outer one, or NULL. */
bool weft_is_plain_reduction(weft_ir *ir, const weft_loop *loop, weft_op add_min_or_max);
bool weft_is_plain_min_or_max(weft_ir *ir, const weft_loop *loop);
/* Whether the loop sums products of two values of one type, or of two 8-bit ones, which it gives as they are before
 * they are widened. */
bool weft_find_factors(weft_ir *ir, const weft_loop *loop, const weft_expr *factors[2]);
/* Whether it sums products of an f32 value, which comes first, and one that a 16-bit float holds exactly. */
bool weft_find_mixed_factors(weft_ir *ir, const weft_loop *loop, const weft_expr *factors[2]);
int weft_significant_bits(const weft_expr *e); /* The most that an f32 can have. */
const weft_expr *weft_sum_of_products(weft_ir *ir, const weft_loop *like, const weft_expr *const *factors);
void weft_replace_product(weft_ir *ir, weft_stage *stage, const weft_product *product, const weft_loop *like,
                          const weft_expr *const *factors);
bool weft_match_any_product(const weft_pipeline *p, const weft_stage *stage, weft_product *out);
bool weft_match_product(const weft_pipeline *p, const weft_stage *stage,
                        weft_product *out); /* One that is not ragged. */
/* The LOOP of a product that is stored with a batch axis last, so that a tile's results lie apart in memory; or NULL.
 */
const weft_expr *weft_batch_stored_last(const weft_pipeline *p, const weft_stage *stage);
/* The stage's other product, if it has two that differ only in the N side's factor. */
bool weft_match_dual(const weft_pipeline *p, const weft_stage *stage, const weft_product *product, weft_product *out);
weft_product weft_product_of(const weft_pipeline *p, const weft_stage *stage); /* Throws if there is none. */

/* The elements between the reads of neighbouring points, at the least among the reads in e; 0 if none uses var. */
int64_t weft_stride_along(const weft_pipeline *p, const weft_expr *e, const weft_var *var);

int64_t weft_own_stride(const weft_pipeline *p, const weft_expr *read, const weft_var *var); /* Of one that uses var. */

/* A READ whose steps along the loop lie apart, as down a column; or NULL. It is of this array, unless that is NULL. */
const weft_expr *weft_read_of_columns(const weft_pipeline *p, const weft_expr *loop, const weft_buffer *buffer);

/* The neighbouring steps, a power of two, at which a READ takes one element, as of packed values. It is 0 unless the
 * subscripts use the index, and do so without data. */
int weft_steps_of_element(weft_ir *ir, const weft_expr *read, const weft_var *index);

/* A bit for each side whose factor takes an array's pairs as they lie, but swapped at some steps: a complex factor. */
int weft_swapped_sides(weft_ir *ir, const weft_stage *stage, const weft_product *product);

/* ---- offsets.c ---- */

/* The result of a plain sum of products of bytes with offsets, from a product of the bytes alone; or NULL. */
const weft_expr *weft_multiply_out_offsets(weft_ir *ir, const weft_loop *loop);

/* ---- triangle.c ---- */

/* The stage with a product over the widest range, if its own range rises along one side; else the stage itself. A zero
 * of the mask can meet a value that is not finite, so a sum that comes out as NaN must be taken again. */
const weft_stage *weft_mask_triangle(const weft_pipeline *p, const weft_stage *stage);
int weft_sliding_axis(const weft_stage *stage); /* Of such a stage, the first along which the range rises. */

/* ---- unfold.c ---- */

/* Whether a varies with an index from outside the loop, and b does not. */
bool weft_varies_alone(const weft_loop *loop, const weft_expr *a, const weft_expr *b);
/* The LOOP in a reduction's terms that would be a product, or like one, if its index were an axis; or NULL. */
const weft_expr *weft_inner_product(weft_ir *ir, const weft_expr *outer);
bool weft_holds_product(const weft_pipeline *p, const weft_expr *loop); /* A long reduction that could be unfolded. */
/* The first stage is the unfolded one, with a place for so many parts of each row along its last axis; the lowering
 * adds a part's number to the first subscript. The second is the given one, which joins the parts. */
void weft_gather_stage(weft_ir *ir, const weft_stage *stage, const weft_expr *parts_in_row, weft_stage *pair[2]);

/* ---- repack.c ---- */

/* Whether the factor runs through memory along the reduction or along an axis of its side, with no choice among reads.
 */
bool weft_is_dense_factor(const weft_pipeline *p, const weft_stage *stage, const weft_product *product, weft_side side);

/* Returns a stage that stores one factor in rows of whole cache lines, and makes `stage` read it from there. The rows
 * run along the reduction, or along the factor's last axis. */
weft_stage *weft_repack_factor(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_side side,
                               bool along_reduction);
/* After a factor has been packed along the reduction: makes its side's axes one, in the place of the last. The
 * product is the stage's new one. */
void weft_merge_side(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_side side, weft_stage *packing);
/* Gives stages that store both factors of an f32 product, as sums of two TF32 values: along the reduction, 16 high
 * parts and then their 16 low parts. The stage's loop runs over both kinds, and only a lowering that pairs them up can
 * take it. */
void weft_halve_factors(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_stage *packings[2]);

/* ---- channels.c: a channel is one of a reduction's several indices, which runs over a whole axis of both factors.
 * ---- */

/* Lets the last index, if it is a channel, run on to a multiple of `granule`, where the factors are zero. */
bool weft_pad_channel(weft_ir *ir, weft_stage *stage, const weft_product *product, int granule);
/* Makes the longest channel the last index, and contiguous in both arrays. Gives the stages that copy them, or NULL for
 * one that can stay. Unlike a repacked factor, such a copy has each element once, however often a filter meets it.
 * If `copies` is NULL, the arrays stay as they lie. */
bool weft_put_channel_last(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_stage *copies[2]);

#endif
