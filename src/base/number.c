#include "base/number.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { F64_FRACTION_BITS = 52, F64_BIAS = 1023 };

enum { E4M3_NAN = 0x7F };

/* The narrow floats differ in where the exponent ends and the fraction starts. Besides, f8e4m3 has numbers at its
 * highest exponent, and only one NaN of each sign. */
static int fraction_bits(weft_type type)
{
    return type == WEFT_F16 ? 10 : type == WEFT_BF16 ? 7 : type == WEFT_F8E4M3 ? 3 : 2;
}

static int sign_place(weft_type type)
{
    return 8 * weft_types[type].bytes - 1;
}

static uint64_t bits_of_double(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double double_of_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double widen_narrow(weft_type type, uint64_t bits)
{
    int width = fraction_bits(type), top = (1 << (sign_place(type) - width)) - 1, bias = top / 2;
    int exponent = (int)(bits >> width) & top;
    uint64_t sign = (bits >> sign_place(type) & 1) << 63, fraction = bits & ((1U << width) - 1);
    if (exponent == 0)
        return (double)fraction * double_of_bits(sign | (uint64_t)(F64_BIAS + 1 - bias - width) << F64_FRACTION_BITS);
    bool is_special = type == WEFT_F8E4M3 ? (bits & E4M3_NAN) == E4M3_NAN : exponent == top;
    exponent = is_special ? 2 * F64_BIAS + 1 : exponent - bias + F64_BIAS;
    return double_of_bits(sign | (uint64_t)exponent << F64_FRACTION_BITS | fraction << (F64_FRACTION_BITS - width));
}

static uint64_t round_to_narrow(weft_type type, double value)
{
    int width = fraction_bits(type), top = (1 << (sign_place(type) - width)) - 1, bias = top / 2;
    uint64_t bits = bits_of_double(value), sign = bits >> 63 << sign_place(type), infinity = (uint64_t)top << width;
    uint64_t one = 1ULL << F64_FRACTION_BITS, fraction = bits & (one - 1);
    int shift = F64_FRACTION_BITS - width;
    if (type == WEFT_F8E4M3 && !(fabs(value) <= weft_f8_limit(type)))
        return sign | E4M3_NAN;
    if (isnan(value))
        return sign | infinity | (fraction >> shift ? fraction >> shift : 1U << (width - 1));
    int exponent = (int)(bits << 1 >> (F64_FRACTION_BITS + 1)) - F64_BIAS + bias;
    if (exponent >= top && type != WEFT_F8E4M3)
        return sign | infinity;
    if (exponent < -width)
        return sign;
    if (exponent < 1) {
        shift += 1 - exponent;
        exponent = 1;
    }
    /* The leading one adds itself to the exponent, and so does a carry out of the fraction. */
    uint64_t digits = one | fraction;
    uint64_t rounded = (digits + (1ULL << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift;
    return sign | (((uint64_t)(exponent - 1) << width) + rounded);
}

uint64_t weft_number_to_bits(weft_type type, weft_number value)
{
    if (weft_is_narrow_float(type))
        return round_to_narrow(type, value.f);
    if (type == WEFT_F32) {
        float single = (float)value.f;
        uint32_t bits;
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    return (uint64_t)value.i & UINT64_MAX >> (64 - 8 * weft_types[type].bytes);
}

weft_number weft_number_from_bits(weft_type type, uint64_t bits)
{
    if (weft_is_narrow_float(type))
        return (weft_number){.f = widen_narrow(type, bits)};
    if (type == WEFT_F32) {
        uint32_t word = (uint32_t)bits;
        float single;
        memcpy(&single, &word, sizeof single);
        return (weft_number){.f = single};
    }
    int spare = 64 - 8 * weft_types[type].bytes;
    bits <<= spare;
    if (type == WEFT_BOOL)
        return (weft_number){.i = bits != 0};
    return (weft_number){.i = weft_types[type].is_signed ? (int64_t)bits >> spare : (int64_t)(bits >> spare)};
}

typedef union word {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
} word;

weft_number weft_number_load(weft_type type, const void *array, int64_t index)
{
    const char *at = (const char *)array + index * weft_types[type].bytes;
    word w;
    switch (weft_types[type].bytes) {
    case 1: memcpy(&w, at, 1); return weft_number_from_bits(type, w.u8);
    case 2: memcpy(&w, at, 2); return weft_number_from_bits(type, w.u16);
    case 4: memcpy(&w, at, 4); return weft_number_from_bits(type, w.u32);
    default: memcpy(&w, at, 8); return weft_number_from_bits(type, w.u64);
    }
}

void weft_number_store(weft_type type, void *array, int64_t index, weft_number value)
{
    char *at = (char *)array + index * weft_types[type].bytes;
    uint64_t bits = weft_number_to_bits(type, value);
    switch (weft_types[type].bytes) {
    case 1: memcpy(at, &(uint8_t){(uint8_t)bits}, 1); break;
    case 2: memcpy(at, &(uint16_t){(uint16_t)bits}, 2); break;
    case 4: memcpy(at, &(uint32_t){(uint32_t)bits}, 4); break;
    default: memcpy(at, &bits, 8);
    }
}

static uint64_t highest(weft_type type)
{
    return type == WEFT_BOOL ? 1 : UINT64_MAX >> (64 - 8 * weft_types[type].bytes + weft_types[type].is_signed);
}

static int64_t saturate(weft_type type, double value)
{
    uint64_t high = highest(type);
    int64_t low = weft_types[type].is_signed ? (int64_t)~high : 0;
    if (isnan(value))
        return 0;
    if (value <= (double)low)
        return low;
    if (value >= (double)high)
        return (int64_t)high;
    return value < 0 ? (int64_t)value : (int64_t)(uint64_t)value;
}

/* Digits that a double cannot hold are kept as one sticky bit, so that rounding to a narrower float rounds once. */
static double integer_to_double(weft_type from, weft_type to, int64_t value)
{
    bool negative = weft_types[from].is_signed && value < 0;
    uint64_t magnitude = negative ? 0 - (uint64_t)value : (uint64_t)value, low_digits = 0x7FF;
    if (to != WEFT_F64 && magnitude >> (F64_FRACTION_BITS + 1) && (magnitude & low_digits))
        magnitude = (magnitude & ~low_digits) | (low_digits + 1);
    return negative ? -(double)magnitude : (double)magnitude;
}

weft_number weft_number_cast(weft_type from, weft_type to, weft_number value)
{
    bool from_float = weft_types[from].is_float;
    if (to == WEFT_BOOL)
        return (weft_number){.i = from_float ? value.f != 0 : value.i != 0};
    if (!weft_types[to].is_float)
        return from_float ? (weft_number){.i = saturate(to, value.f)} : weft_number_from_bits(to, (uint64_t)value.i);
    double real = from_float ? value.f : integer_to_double(from, to, value.i);
    if (to == WEFT_F32)
        return (weft_number){.f = (float)real};
    if (weft_is_f8(to) && from != to && fabs(real) > weft_f8_limit(to))
        real = copysign(weft_f8_limit(to), real);
    return (weft_number){.f = to == WEFT_F64 ? real : widen_narrow(to, round_to_narrow(to, real))};
}

static bool parse_float(weft_type type, const char *text, weft_number *out)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end;
    *out = weft_number_cast(WEFT_F64, type, (weft_number){.f = strtod_l(text, &end, plain)});
    freelocale(plain);
    return !*end;
}

static bool parse_integer(weft_type type, const char *text, weft_number *out)
{
    bool negative = *text == '-';
    const char *digits = text + (negative || *text == '+');
    if (!isdigit((unsigned char)*digits))
        return false;
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(digits, &end, digits[0] == '0' && (digits[1] == 'x' || digits[1] == 'X') ? 16 : 10);
    uint64_t limit = !negative ? highest(type) : weft_types[type].is_signed ? highest(type) + 1 : 0;
    out->i = (int64_t)(negative ? 0 - magnitude : magnitude);
    return !*end && !errno && magnitude <= limit;
}

bool weft_number_parse(weft_type type, const char *text, weft_number *out)
{
    if (!*text || isspace((unsigned char)*text))
        return false;
    if (type == WEFT_BOOL && (!strcmp(text, "true") || !strcmp(text, "false"))) {
        out->i = *text == 't';
        return true;
    }
    return weft_types[type].is_float ? parse_float(type, text, out) : parse_integer(type, text, out);
}

bool weft_complex_parse(weft_type type, const char *text, weft_number parts[2])
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    bool has_brackets = *text == '(';
    char *end;
    text += has_brackets;
    double real = strtod_l(text, &end, plain), imaginary = 0;
    bool is_number = end != text && !isspace((unsigned char)*text);
    if (*end == 'j') {
        imaginary = real;
        real = 0;
        end++;
    } else if (*end == '+' || *end == '-') {
        imaginary = strtod_l(end, &end, plain);
        is_number &= *end++ == 'j';
    }
    freelocale(plain);
    parts[0] = weft_number_cast(WEFT_F64, weft_part_type(type), (weft_number){.f = real});
    parts[1] = weft_number_cast(WEFT_F64, weft_part_type(type), (weft_number){.f = imaginary});
    return is_number && strcmp(end, has_brackets ? ")" : "") == 0;
}

bool weft_type_parse(const char *name, weft_type *out)
{
    for (int type = 0; type < WEFT_TYPE_COUNT; type++) {
        if (!strcmp(weft_types[type].name, name)) {
            *out = (weft_type)type;
            return true;
        }
    }
    return false;
}

weft_int128 weft_common_divisor(weft_int128 a, weft_int128 b)
{
    return b ? weft_common_divisor(b, a % b) : a < 0 ? -a : a;
}
