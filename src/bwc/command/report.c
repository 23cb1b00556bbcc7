#include "bwc/command/report.h"

#include "bwc/command/files.h"
#include "bwc/kernels/values.h"

#include <stdio.h>

static void print_axes(const char *label, const int *values)
{
    printf("%-18s%d,%d,%d,%d\n", label, values[0], values[1], values[2], values[3]);
}

static void print_sizes(const char *label, const int64_t *sizes)
{
    printf("%-18s%lld,%lld,%lld,%lld\n", label, (i64)sizes[0], (i64)sizes[1], (i64)sizes[2], (i64)sizes[3]);
}

void bwc_print_header(const weft_bwc_info *info, size_t stream_bytes)
{
    const weft_bwc_field *field = info->field;
    const weft_bwc_settings *settings = info->settings;
    double values = (double)weft_bwc_field_bytes(field) / weft_type_bytes(field->type);
    printf("stream            %s, %s checksums\n",
           info->is_compact    ? "compact"
           : settings->is_fast ? "fast"
                               : "standard",
           info->has_checksums ? "with" : "without");
    printf("size              %zu bytes, %.4f bits per value\n", stream_bytes, 8 * (double)stream_bytes / values);
    printf("type              %s\nparameters        %d\n", weft_type_name(field->type), field->parameters);
    print_sizes("grid", field->size);
    print_sizes("tile", settings->tile);
    print_axes("levels", settings->levels);
    if (!settings->is_fast && !info->is_compact) {
        print_axes("precinct", settings->precinct);
        print_axes("code-block", settings->block);
        printf("Q                 %d\nerror resilience  %s\n", settings->q, settings->is_resilient ? "on" : "off");
    }
    for (int layer = 0; layer < settings->rate_count; layer++)
        printf("layer %-12d%g bits per value\n", layer + 1, settings->rates[layer]);
    if (settings->has_max_error)
        printf("max error         %g\n", settings->max_error);
    if (settings->has_fill)
        printf("fill              %.9g\n", settings->fill);
    if (settings->aux_bytes)
        printf("auxiliary data    %zu bytes\n", settings->aux_bytes);
    for (size_t k = 0; k < settings->comment_bytes; k++) {
        u8 byte = ((const u8 *)settings->comment)[k];
        printf("%s%c%s", k ? "" : "comment           ", byte < ' ' || byte == 0x7F ? ' ' : byte,
               k + 1 < settings->comment_bytes ? "" : "\n");
    }
}

static double value_at(const weft_bwc_field *field, size_t index)
{
    size_t width = (size_t)weft_type_bytes(field->type);
    const u8 *bytes = (const u8 *)field->values + index * width;
    u64 bits = 0;
    for (size_t k = 0; k < width; k++)
        bits = bits << 8 | bytes[field->is_big_endian || __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? k : width - 1 - k];
    return bwc_value_of(bits, field->type == WEFT_F64);
}

/* The least and the greatest finite value of one parameter that does not come back exactly. */
static void find_lossy_range(const weft_bwc_field *reference, const weft_bwc_field *decoded, size_t first, size_t end,
                             double *low, double *high)
{
    *low = INFINITY;
    *high = -INFINITY;
    for (size_t index = first; index < end; index++) {
        double value = value_at(reference, index);
        if (isfinite(value) && value != value_at(decoded, index)) {
            *low = fmin(*low, value);
            *high = fmax(*high, value);
        }
    }
}

/* Over the ordinary values, and against the widest range of any parameter. Exact values that stand apart from all the
 * others are fill values or outliers, which would flatter the result. */
void bwc_print_errors(const weft_bwc_info *info, const weft_bwc_field *reference, const weft_bwc_field *decoded)
{
    size_t points = weft_bwc_field_bytes(decoded) / (size_t)(weft_type_bytes(decoded->type) * decoded->parameters);
    double squares = 0, largest = 0, range = 0, count = 0, fill = info->settings->has_fill ? info->settings->fill : NAN;
    for (size_t first = 0; first < points * (size_t)decoded->parameters; first += points) {
        double low, high;
        find_lossy_range(reference, decoded, first, first + points, &low, &high);
        double least = low - (high / 2 - low / 2), most = high + (high / 2 - low / 2);
        for (size_t index = first; index < first + points; index++) {
            double value = value_at(reference, index), error = fabs(value - value_at(decoded, index));
            if (!isfinite(value) || value == fill || value < least || value > most)
                continue;
            low = fmin(low, value);
            high = fmax(high, value);
            largest = isnan(error) ? INFINITY : fmax(largest, error);
            squares += error * error;
            count++;
        }
        range = fmax(range, high - low);
    }
    double mean_square = squares / fmax(count, 1),
           psnr = squares == 0 ? INFINITY : 20 * log10(range / sqrt(mean_square));
    printf("mean square error  %.6e\nlargest error      %.6e\n", mean_square, largest);
    printf("PSNR               %.3f dB over the range; %.3f dB over half of it, as upstream prints\n", psnr,
           psnr - 20 * log10(2));
}
