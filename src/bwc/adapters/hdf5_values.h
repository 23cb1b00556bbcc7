/* The 26 values of the HDF5 filter, whose places H5Zbwc.h names. Upstream's filter reads a file only with exactly 26.
 */
#ifndef WEFT_BWC_ADAPTERS_HDF5_VALUES_H
#define WEFT_BWC_ADAPTERS_HDF5_VALUES_H

#include "base/arena.h"

#include <H5Zbwc.h>
#include <weft/bwc.h>

/* All of these throw where the values make no sense. The first is for the `count` that the data set's creator gave. */
void bwc_check_given_values(weft_arena *arena, const unsigned *values, size_t count);
weft_bwc_field bwc_chunk_of_values(weft_arena *arena, const unsigned *values, size_t *raw_bytes);
weft_bwc_settings bwc_settings_of_values(weft_arena *arena, const unsigned *values);

#endif
