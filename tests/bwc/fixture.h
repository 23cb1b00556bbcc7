/* Codecs, fields and round trips for the compressor's tests. */
#ifndef WEFT_TESTS_BWC_FIXTURE_H
#define WEFT_TESTS_BWC_FIXTURE_H

#include "bwc/codec.h"
#include "support/test.h"

/* Memory from here lasts until the program ends. */
extern weft_arena test_arena;

/* These two go around a program's tests. Its first argument is its target: "cpu" (the default), "lanes" or "cuda". A
 * second is a pattern for the cases to run. */
void start_fixture(int argc, char **argv);
int end_fixture(int failures);

weft_bwc *tested_codec(void);    /* Skips the case if its device is missing. */
weft_bwc *reference_codec(void); /* The CPU, on one thread. */

u32 next_random(u32 *state);

/* Waves with a little noise, within [-2, 2], times the parameter's number from 1. */
weft_bwc_field wavy_field(weft_type type, const int64_t *size, int parameters);
i64 field_count(const weft_bwc_field *field);
size_t field_bytes(const weft_bwc_field *field);
double value_at(const weft_bwc_field *field, i64 index);
void set_value(const weft_bwc_field *field, i64 index, double value);
double largest_error(const weft_bwc_field *field, const weft_bwc_field *decoded); /* Over the finite values. */
double square_error(const weft_bwc_field *field, const weft_bwc_field *decoded);  /* Their sum. */
void assert_same_values(const weft_bwc_field *first, const weft_bwc_field *second);

weft_bwc_buffer compressed(weft_bwc *codec, const weft_bwc_field *field, weft_bwc_settings settings);
weft_status try_decompress(weft_bwc *codec, weft_bwc_buffer stream, weft_bwc_selection selection, weft_bwc_field *out,
                           weft_diag *diag);
weft_bwc_field decompressed(weft_bwc *codec, weft_bwc_buffer stream, weft_bwc_selection selection);
weft_bwc_buffer read_stream(const char *folder, const char *name); /* Without bytes if it is missing. */

/* The tested codec must give the bytes and the values of the reference. Returns the values. `stream` may be NULL. */
weft_bwc_field round_trip(const weft_bwc_field *field, weft_bwc_settings settings, weft_bwc_buffer *stream);

#define EVERYTHING ((weft_bwc_selection){0})
#define RATES(...) .rates = (const double[]){__VA_ARGS__}, .rate_count = WEFT_COUNT(((const double[]){__VA_ARGS__}))

#endif
