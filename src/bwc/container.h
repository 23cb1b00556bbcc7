/* The container of every stream: the main header, and the segments around each tile's body. See docs/bwc-format.md. */
#ifndef WEFT_BWC_CONTAINER_H
#define WEFT_BWC_CONTAINER_H

#include "base/bytes.h"
#include "bwc/kernels/jobs.h"
#include "bwc/octets.h"

enum { BWC_USUAL_LEVELS = 4, BWC_USUAL_PRECINCT = 15, BWC_USUAL_BLOCK = 5, BWC_USUAL_Q = 62, BWC_USUAL_EXPONENT = 63 };
enum { BWC_MAX_BLOCK_EXPONENT = 10, BWC_MIN_BLOCK_SUM = 4, BWC_MAX_BLOCK_SUM = 20, BWC_MAX_STORED_LAYERS = 255 };
enum { BWC_MAX_TILES = 1 << 24, BWC_MAX_TILE_VALUES = 1 << 30, BWC_END_BYTES = 2 };
#define BWC_MAX_VALUES (1LL << 48)

/* The settings in force, whether a stream states them or leaves them to the defaults. */
typedef struct bwc_format {
    bool is_fast, is_resilient;
    bool is_compact; /* Its tiles hold whole values, and it has no ranges or coding settings. */
    i64 size[BWC_AXES], tile[BWC_AXES];
    int parameters, value_bytes;
    int levels[BWC_AXES], precinct[BWC_AXES], block[BWC_AXES], q;
    bool is_five_three[BWC_AXES], is_unquantised, is_by_resolution;
    int exponent, mantissa; /* Of the base step. */
    int layers;
    double rates[BWC_MAX_STORED_LAYERS];
    weft_bytes aux, comment;
    i64 tiles;
    double *ranges; /* The least and the greatest value, for each tile and parameter. */
    /* Weft's extension. */
    bool is_extended, has_fill, has_max_error;
    bool has_lossy_bound; /* For the writer: the bound may be above 0, once it is known. */
    bool has_corrections; /* In the bodies of a fast stream. */
    bool avoids_fill;     /* A decoded value that happens to equal the fill value gives way to its neighbour. */
    int rank;
    u64 fill_bits;
    double max_error;
} bwc_format;

typedef WEFT_LIST(bwc_piece) bwc_pieces;

typedef struct bwc_tile_header {
    i64 index;
    u64 body_bytes, checksum;
    bwc_pieces patches; /* From a reader: the pieces of the stream that make them up. */
    i64 patch_bytes;
} bwc_tile_header;

i64 weft_bwc_count_values(const bwc_format *format);
int weft_bwc_most_levels(i64 length);

/* Zeroes the exponents of unused axes, and reads a 0 as 5. Returns whether the format allows the result. */
bool weft_bwc_settle_block(const i64 *size, int *block);

/* The first checks the grid against our limits, the second the tiles, which it counts. Both throw `status`. */
void weft_bwc_check_grid(weft_arena *arena, const bwc_format *format, weft_status status);
void weft_bwc_count_tiles(weft_arena *arena, bwc_format *format, weft_status status);

void weft_bwc_read_header(bwc_reader *reader, bwc_format *format);
void weft_bwc_read_tile_header(bwc_reader *reader, const bwc_format *format, i64 index, bwc_tile_header *tile);
void weft_bwc_read_end(bwc_reader *reader);

/* The writer must be empty. Without ranges, zeros hold their place. */
void weft_bwc_write_header(bwc_writer *writer, const bwc_format *format, i64 stream_bytes);
/* Begins a segment, and returns how many of so many bytes of patches it holds. The rest of a header follows those. */
i64 weft_bwc_open_patches(bwc_writer *writer, i64 count);
void weft_bwc_write_tile_header(bwc_writer *writer, const bwc_tile_header *tile);
void weft_bwc_write_end(bwc_writer *writer);
i64 weft_bwc_tile_header_bytes(i64 patch_bytes);
i64 weft_bwc_fixed_bytes(weft_arena *arena, const bwc_format *format); /* All that is neither a body nor a patch. */

/* The compact stream has no end, and each tile's code follows its header. The first two serve the functions above; the
 * reader starts after the version, and returns the declared length. A tile that is not wanted is not checked. */
void weft_bwc_write_compact_header(bwc_writer *writer, const bwc_format *format, i64 stream_bytes);
u64 weft_bwc_read_compact_header(bwc_reader *reader, bwc_format *format);
void weft_bwc_write_compact_tile_header(bwc_writer *writer, weft_bytes code);
weft_bytes weft_bwc_read_compact_tile(bwc_reader *reader, i64 index, bool is_wanted);

#endif
