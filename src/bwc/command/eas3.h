/* The header of an EAS3 file. A stream keeps all of it but the signature as its auxiliary data. */
#ifndef WEFT_BWC_COMMAND_EAS3_H
#define WEFT_BWC_COMMAND_EAS3_H

#include "base/bytes.h"
#include "bwc/octets.h"

#include <weft/bwc.h>

#define BWC_EAS3_SIGNATURE "EAS3_I8R8           "
enum { BWC_EAS3_SIGNATURE_BYTES = sizeof BWC_EAS3_SIGNATURE - 1 };

/* Sets the field's type and sizes from what follows the signature. Returns that header's length, or 0 if it is none. */
size_t weft_bwc_parse_eas3(weft_bytes bytes, weft_bwc_field *field);

/* The stored header if it describes this field, else a plain one. */
weft_bytes weft_bwc_eas3_header(weft_arena *arena, const weft_bwc_field *field, weft_bytes stored);

/* A new one for a stream. It lacks the numbers of the time steps, 8 bytes each, where there are many small steps;
 * upstream's command then complains, and numbers them all 0. */
weft_bytes weft_bwc_short_eas3_header(weft_arena *arena, const weft_bwc_field *field);

#endif
