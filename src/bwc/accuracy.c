#include "bwc/accuracy.h"

#include "bwc/delta.h"
#include "bwc/kernels/lattice.h"

#include <float.h>

static const double coarsest_step = 0x1p20;

double weft_bwc_error_at_psnr(double psnr)
{
    return pow(10, -psnr / 20);
}

/* A chunk's range may be that of decoded values, which lie up to a bound beyond the true ones at each end. The last
 * factor keeps the bound within one that is worked out in f32. */
static double absolute_error(double relative, double half_range, bool is_chunk)
{
    return fmin(half_range * (2 * relative / (is_chunk ? 1 + 2 * relative : 1) * (1 - 0x1p-22)), DBL_MAX);
}

/* Its level is the finest whose values are taken to have used up the bound. A bound finer than any lattice is 0. */
static bwc_bound bound_of(double error, bool is_on_lattice, bool is_chunk)
{
    const int finest = 2 * BWC_FINER_LEVELS - BWC_MAX_LEVEL, coarsest = BWC_MAX_LEVEL - BWC_FINER_LEVELS;
    double least = bwc_power_of_two(finest) * BWC_ERROR_CELLS, placed = fmin(error, bwc_power_of_two(coarsest));
    int level = ilogb(nextafter(fmax(placed, least) / BWC_ERROR_CELLS, 0)) + 1;
    if (!is_on_lattice && !is_chunk)
        return (bwc_bound){.error = error, .level = level};
    return (bwc_bound){error < least ? 0 : placed, level, true, is_chunk};
}

bwc_accuracy weft_bwc_choose_accuracy(const weft_bwc_settings *settings, const bwc_format *format, double half_range)
{
    const double first_step = 3.4; /* A uniform quantiser's is the root of 12. */
    if (settings->has_max_error)
        return (bwc_accuracy){.bound = bound_of(settings->max_error, false, settings->is_chunk)};
    double relative = settings->psnr > 0 ? weft_bwc_error_at_psnr(settings->psnr) : settings->relative_error;
    double error = absolute_error(relative, half_range, settings->is_chunk);
    /* Steps are in units of the header's one bound, so parameters with bounds of their own need lattices. */
    bwc_accuracy accuracy = {.bound = bound_of(error, format->parameters > 1, settings->is_chunk)};
    if (settings->psnr > 0) {
        accuracy.mean_error = error;
        accuracy.step = first_step;
        accuracy.bound.error = accuracy.bound.error > 0 ? INFINITY : 0;
    }
    return accuracy;
}

/* Bit planes are fixed fractions of the range, so the standard stream's error follows its step in jumps of up to 6 dB.
 * A range that is up to twice as wide puts a plane at the very step. Returns the step in the new unit. */
static double align_planes(double *range, double half, double step)
{
    const double best_fraction = 1.1; /* Of the step over that plane. */
    int exponent;
    double factor = frexp(step / best_fraction, &exponent) * 2, margin = half * (factor - 1);
    if (!isfinite(2 * (range[0] - margin)) || !isfinite(2 * (range[1] + margin)))
        return step;
    range[0] -= margin;
    range[1] += margin;
    return step / factor;
}

double weft_bwc_fit_step(const bwc_accuracy *accuracy, const bwc_tile *tile, int parameter)
{
    const bwc_format *format = tile->format;
    double half = weft_bwc_half_range(tile, parameter);
    if (!(half > 0))
        return 1;
    /* With steps of this many error bounds, the body and its corrections together came out least on real fields. */
    double bounds = format->is_fast ? 1.8 : 1.6, precision = format->value_bytes == sizeof(float) ? 0x1p-24 : 0x1p-52;
    double largest = fmax(fabs(tile->ranges[2 * parameter]), fabs(tile->ranges[2 * parameter + 1]));
    double step =
        accuracy->step > 0 ? accuracy->mean_error / half * accuracy->step : accuracy->bound.error / half * bounds;
    double finest = largest / half * precision / 4;
    if (format->is_fast || accuracy->step == 0 || !(step > finest && step < coarsest_step))
        return fmin(fmax(step, finest), coarsest_step);
    return align_planes(tile->ranges + 2 * parameter, half, step);
}

/* The error grows as a power of the step: the square where all coefficients count, and less where few do. */
static double next_step(const bwc_accuracy *accuracy, bwc_trial now, bwc_trial before, double aim)
{
    const double usual_power = 1.6, least_power = 0.25, most_factor = 64;
    bool is_bracketed = accuracy->passed.step > 0 && accuracy->failed.step > 0;
    if (is_bracketed)
        before = now.error <= 1 ? accuracy->failed : accuracy->passed;
    double power = before.error > 0 && now.error > 0 && before.step != now.step
                       ? fmax(log(now.error / before.error) / log(now.step / before.step), least_power)
                       : usual_power;
    double step = now.step * fmax(1 / most_factor, fmin(pow(aim / fmax(now.error, DBL_MIN), 1 / power), most_factor));
    if (is_bracketed && !(step > accuracy->passed.step && step < accuracy->failed.step))
        return sqrt(accuracy->passed.step * accuracy->failed.step);
    return (float)step; /* Rounded, so that the last bits of a library's powers do not change the stream. */
}

bwc_psnr_verdict weft_bwc_revise_step(bwc_accuracy *accuracy, int round)
{
    enum { LAST_TRIAL = 7 };
    const double close = 0.977, aim = 0.99; /* 0.1 and 0.04 dB */
    bwc_trial now = {accuracy->step, accuracy->points > 0 ? accuracy->squares / accuracy->points : 0};
    bool has_passed = now.error <= 1, is_empty = accuracy->points == 0;
    bwc_trial *same_side = has_passed ? &accuracy->passed : &accuracy->failed, before = *same_side;
    *same_side = now;
    accuracy->squares = accuracy->points = 0;
    bool is_flat = now.step > 4 * before.step && now.error == before.error && before.step > 0; /* Nothing is coded. */
    if (has_passed && (now.error >= close || is_empty || is_flat || round >= LAST_TRIAL))
        return BWC_PSNR_MET;
    bool is_stuck = !has_passed && before.step > 2 * now.step && before.error * close < now.error;
    if (accuracy->passed.step == 0 && (is_stuck || round >= LAST_TRIAL))
        return BWC_PSNR_OUT_OF_REACH;
    accuracy->step = round >= LAST_TRIAL ? accuracy->passed.step : next_step(accuracy, now, before, aim);
    return BWC_PSNR_AGAIN;
}
