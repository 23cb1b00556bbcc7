/* What bwc prints about a stream. */
#ifndef WEFT_BWC_COMMAND_REPORT_H
#define WEFT_BWC_COMMAND_REPORT_H

#include <weft/bwc.h>

void bwc_print_header(const weft_bwc_info *info, size_t stream_bytes);
void bwc_print_errors(const weft_bwc_info *info, const weft_bwc_field *reference, const weft_bwc_field *decoded);

#endif
