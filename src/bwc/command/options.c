#include "bwc/command/options.h"

#include "base/number.h"
#include "bwc/command/files.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

const char bwc_usage[] =
    "usage: bwc MODE [OPTION]...\n"
    "\n"
    "  -C, --comp FILE           compress a .npy, EAS3 or raw file\n"
    "  -D, --decomp FILE         decompress, to .npy, .eas, .raw, .f32 or .f64 as -O says\n"
    "  -H, --header FILE         print a stream's settings\n"
    "  -A, --analysis FILE       compare a stream with the field that -R, --reference FILE names\n"
    "\n"
    "  -O, --output FILE         by default the input's name with .bwc or .eas\n"
    "      --force               replace a file that -O does not name\n"
    "      --target TARGET       auto, cpu, cuda or hip\n"
    "  -n, --nthreads N          on the CPU\n"
    "  -v, --verbose\n"
    "      --shape NX,NY,...     of a raw file, with --type f32 or f64 unless its name ends so\n"
    "      --parameters N        in a raw file, or on the first axis of a .npy file\n"
    "\n"
    "Compressing (AXES is one value for all axes, or x,y,z,t):\n"
    "  -b, --bitrate R,...       bits per value, for each layer; by default the stream is lossless\n"
    "  -r, --compratio R,...     the same as -b 64/R, for f32 too\n"
    "      --max-error E         in place of a rate: no value is off by more than E\n"
    "      --relative-error F    or by more than F times the range of the valid values\n"
    "      --psnr DB             or the PSNR over that range is at least DB\n"
    "      --fill VALUE          comes back exactly, as do NaN and values far from the field\n"
    "      --fast                quicker coders, whose streams upstream BigWhoop cannot read\n"
    "      --comment TEXT\n"
    "  -t, --tile AXES           sizes\n"
    "  -d, --decomplvl AXES      wavelet levels\n"
    "  -c, --codeblock AXES      exponents\n"
    "  -p, --precinct AXES       exponents\n"
    "  -m, --qformat Q           scale the values to 2^Q\n"
    "  -e, --erresilience        add upstream's markers; there are always checksums\n"
    "\n"
    "Decompressing:\n"
    "  -l, --layer N             only the first N layers\n"
    "      --reduce N            at 1/2^N of the resolution\n"
    "      --region X0:X1,...    only these half-open ranges of x, y, z, t\n"
    "      --centred             a little closer to the field, but not to the bit what upstream gives\n";

enum {
    FORCE = 256,
    TARGET,
    SHAPE,
    TYPE,
    PARAMETERS,
    MAX_ERROR,
    RELATIVE_ERROR,
    PSNR,
    FILL,
    FAST,
    COMMENT,
    REDUCE,
    REGION,
    CENTRED
};

static const struct {
    const char *name;
    int code, takes_value;
    const char *modes; /* Those that it applies to; NULL for all. */
} known[] = {
    {"comp", 'C', 1, NULL},
    {"decomp", 'D', 1, NULL},
    {"header", 'H', 1, NULL},
    {"analysis", 'A', 1, NULL},
    {"reference", 'R', 1, "A"},
    {"output", 'O', 1, "CD"},
    {"help", 'h', 0, NULL},
    {"version", 'V', 0, NULL},
    {"force", FORCE, 0, NULL},
    {"target", TARGET, 1, NULL},
    {"nthreads", 'n', 1, NULL},
    {"verbose", 'v', 0, NULL},
    {"shape", SHAPE, 1, "CA"},
    {"type", TYPE, 1, "CA"},
    {"parameters", PARAMETERS, 1, "CA"},
    {"bitrate", 'b', 1, "C"},
    {"compratio", 'r', 1, "C"},
    {"max-error", MAX_ERROR, 1, "C"},
    {"relative-error", RELATIVE_ERROR, 1, "C"},
    {"psnr", PSNR, 1, "C"},
    {"fill", FILL, 1, "C"},
    {"fast", FAST, 0, "C"},
    {"comment", COMMENT, 1, "C"},
    {"tile", 't', 1, "C"},
    {"decomplvl", 'd', 1, "C"},
    {"codeblock", 'c', 1, "C"},
    {"precinct", 'p', 1, "C"},
    {"qformat", 'm', 1, "C"},
    {"erresilience", 'e', 0, "C"},
    {"wkernels", 'k', 1, "C"},
    {"qstep", 'q', 1, "C"},
    {"layer", 'l', 1, "DA"},
    {"reduce", REDUCE, 1, "D"},
    {"region", REGION, 1, "D"},
    {"centred", CENTRED, 0, "DA"},
};

typedef struct argument {
    weft_arena *arena;
    const char *name, *text;
} argument;

static _Noreturn void refuse(argument given, const char *wanted)
{
    weft_throw(given.arena, WEFT_ERR_ARGUMENT, "--%s takes %s, not '%s'", given.name, wanted, given.text);
}

static weft_strings split(argument given, const char *separators)
{
    weft_strings words = {0};
    for (char *rest = weft_format(given.arena, "%s", given.text); rest;) {
        const char *word = strsep(&rest, separators);
        WEFT_PUSH(given.arena, words, word);
    }
    return words;
}

static double real(argument given, const char *word)
{
    weft_number number;
    if (!weft_number_parse(WEFT_F64, word, &number))
        refuse(given, "numbers");
    return number.f;
}

static int64_t whole(argument given, const char *word, int64_t least, int64_t most)
{
    weft_number number;
    if (!weft_number_parse(WEFT_I64, word, &number) || number.i < least || number.i > most)
        refuse(given, weft_format(given.arena, "whole numbers from %lld to %lld", (long long)least, (long long)most));
    return number.i;
}

static void per_axis(argument given, int most, int *values)
{
    weft_strings words = split(given, ", ");
    if (words.count != 1 && words.count != WEFT_BWC_AXES)
        refuse(given, "one value, or four as x,y,z,t");
    for (int axis = 0; axis < WEFT_BWC_AXES; axis++)
        values[axis] = (int)whole(given, words.items[axis % words.count], 0, most);
}

static void take_tile(argument given, int64_t *tile)
{
    enum { LEAST_TILE = 16 };
    int sizes[WEFT_BWC_AXES];
    per_axis(given, INT32_MAX, sizes);
    for (int axis = 0; axis < WEFT_BWC_AXES; axis++)
        if ((tile[axis] = sizes[axis]) < LEAST_TILE && sizes[axis] > (axis > 1))
            refuse(given, "sizes of at least 16, or 0 for a whole axis");
}

static void take_rates(argument given, bool are_ratios, bwc_options *options)
{
    weft_strings words = split(given, ", ");
    if (options->settings.rate_count)
        weft_throw(given.arena, WEFT_ERR_ARGUMENT, "give either -b or -r, and only once");
    if (words.count > WEFT_BWC_MAX_LAYERS)
        refuse(given, "at most 127 numbers");
    for (int layer = 0; layer < words.count; layer++) {
        double number = real(given, words.items[layer]), rate = are_ratios ? 64 / number : number;
        if (!(rate > 0 && rate <= 64))
            refuse(given, are_ratios ? "ratios of at least 1" : "rates above 0 and up to 64");
        options->rates[layer] = rate;
    }
    options->settings.rates = options->rates;
    options->settings.rate_count = words.count;
}

static void take_shape(argument given, weft_bwc_field *field)
{
    weft_strings words = split(given, ",x");
    if ((field->rank = words.count) > WEFT_BWC_AXES)
        refuse(given, "one to four sizes, with x first");
    for (int axis = 0; axis < WEFT_BWC_AXES; axis++)
        field->size[axis] = axis < words.count ? whole(given, words.items[axis], 1, 1LL << 48) : 1;
}

static void take_region(argument given, weft_bwc_selection *selection)
{
    weft_strings ranges = split(given, ",");
    for (int axis = 0; axis < ranges.count; axis++) {
        weft_strings ends = split((argument){given.arena, given.name, ranges.items[axis]}, ":");
        if (axis >= WEFT_BWC_AXES || ends.count != 2)
            refuse(given, "up to four ranges, such as 10:20,:,5:");
        int64_t start = selection->start[axis] = *ends.items[0] ? whole(given, ends.items[0], 0, 1LL << 48) : 0;
        selection->count[axis] = *ends.items[1] ? whole(given, ends.items[1], start + 1, 1LL << 48) - start : 0;
    }
}

static void take_option(int code, argument given, bwc_options *options)
{
    weft_bwc_settings *settings = &options->settings;
    switch (code) {
    case 'R': options->reference = given.text; break;
    case 'O': options->output = given.text; break;
    case FORCE: options->may_replace = true; break;
    case TARGET: options->target = given.text; break;
    case 'n': options->threads = (int)whole(given, given.text, 1, 4096); break;
    case 'v': options->is_verbose = true; break;
    case SHAPE: take_shape(given, &options->field); break;
    case TYPE:
        if (!weft_type_parse(given.text, &options->field.type) ||
            (options->field.type != WEFT_F32 && options->field.type != WEFT_F64))
            refuse(given, "f32 or f64");
        break;
    case PARAMETERS: options->field.parameters = (int)whole(given, given.text, 1, WEFT_BWC_MAX_PARAMETERS); break;
    case 'b':
    case 'r': take_rates(given, code == 'r', options); break;
    case MAX_ERROR:
        settings->has_max_error = true;
        if (!((settings->max_error = real(given, given.text)) >= 0 && isfinite(settings->max_error)))
            refuse(given, "a number that is finite and not negative");
        break;
    case RELATIVE_ERROR:
        if (!((settings->relative_error = real(given, given.text)) >= 0 && settings->relative_error <= 1))
            refuse(given, "a fraction from 0 to 1");
        break;
    case PSNR:
        if (!((settings->psnr = real(given, given.text)) > 0 && isfinite(settings->psnr)))
            refuse(given, "a finite number above 0");
        break;
    case FILL:
        settings->has_fill = true;
        settings->fill = real(given, given.text);
        break;
    case FAST: settings->is_fast = true; break;
    case COMMENT: settings->comment_bytes = strlen(settings->comment = given.text); break;
    case 't': take_tile(given, settings->tile); break;
    case 'd':
        settings->has_levels = true;
        per_axis(given, 63, settings->levels);
        break;
    case 'c': per_axis(given, 10, settings->block); break;
    case 'p': per_axis(given, 15, settings->precinct); break;
    case 'm': settings->q = (int)whole(given, given.text, 1, 62); break;
    case 'e': settings->is_resilient = true; break;
    case 'k':
    case 'q': fprintf(stderr, "bwc: warning: --%s has no effect, as in upstream's bwc\n", given.name); break;
    case 'l': options->selection.layers = (int)whole(given, given.text, 0, 255); break;
    case REDUCE: options->selection.reduce = (int)whole(given, given.text, 0, 63); break;
    case CENTRED: options->selection.is_centred = true; break;
    case REGION: take_region(given, &options->selection); break;
    default:
        if (options->mode)
            weft_throw(given.arena, WEFT_ERR_ARGUMENT, "give only one of -C, -D, -H and -A");
        options->mode = code;
        options->input = given.text;
    }
}

/* The output has the name that is given, unless that promises other contents. */
static void name_output(weft_arena *arena, bwc_options *options)
{
    bool compresses = options->mode == 'C';
    if (!options->output) {
        int stem = (int)(weft_bwc_extension(options->input) - options->input);
        options->output = weft_format(arena, "%.*s.%s", stem, options->input, compresses ? "bwc" : "eas");
        return;
    }
    options->may_replace = true;
    bwc_file_kind kind = weft_bwc_file_kind(options->output);
    bool names_field = kind == BWC_FILE_NPY || kind == BWC_FILE_EAS3 || weft_bwc_named_type(options->output);
    if (compresses ? names_field : kind == BWC_FILE_STREAM)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "-%c writes %s, which a name that ends in %s does not hold", options->mode,
                   compresses ? "a stream" : "a field", weft_bwc_extension(options->output));
    if (!compresses && kind == BWC_FILE_UNKNOWN)
        fprintf(stderr, "bwc: warning: the name %s tells no format, so the file is EAS3\n", options->output);
}

static void check_together(weft_arena *arena, bwc_options *options)
{
    const weft_bwc_settings *settings = &options->settings;
    const char *field_path = options->mode == 'A' ? options->reference : options->mode == 'C' ? options->input : NULL;
    const char *fault = NULL;
    weft_type named = field_path ? weft_bwc_named_type(field_path) : 0;
    if (!options->field.type && options->field.size[0])
        options->field.type = named;
    if (options->mode == 'A' && !options->reference)
        fault = "-A needs -R, with the field to compare with";
    else if ((options->field.size[0] != 0) != (options->field.type != 0))
        fault = "a raw file needs both --shape and --type";
    else if (named && options->field.type && options->field.type != named)
        fault = "--type is not the type that the file's name ends in";
    else if (options->field.size[0] && weft_bwc_file_kind(field_path) == BWC_FILE_NPY)
        fault = "a .npy file has its own shape and type";
    else if (settings->is_fast && settings->rate_count > 1)
        fault = "--fast has only one layer";
    if (fault)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "%s", fault);
}

void bwc_parse_options(weft_arena *arena, int argc, char **argv, bwc_options *options)
{
    *options = (bwc_options){.field = {.struct_bytes = sizeof options->field, .parameters = 1},
                             .settings.struct_bytes = sizeof options->settings,
                             .selection.struct_bytes = sizeof options->selection};
    struct option longs[WEFT_COUNT(known) + 1] = {0};
    bool is_given[WEFT_COUNT(known)] = {0};
    weft_text letters = {.arena = arena};
    weft_append(&letters, ":");
    for (int k = 0; k < WEFT_COUNT(known); k++) {
        longs[k] = (struct option){known[k].name, known[k].takes_value, NULL, known[k].code};
        if (known[k].code < FORCE)
            weft_append(&letters, "%c%s", known[k].code, known[k].takes_value ? ":" : "");
    }
    for (int code; (code = getopt_long(argc, argv, weft_text_string(&letters), longs, NULL)) != -1;) {
        if (code == '?' || code == ':')
            weft_throw(arena, WEFT_ERR_ARGUMENT, code == '?' ? "unknown option %s" : "%s needs a value",
                       argv[optind - 1]);
        if (code == 'h' || code == 'V') {
            options->mode = code;
            return;
        }
        int k = 0;
        while (known[k].code != code)
            k++;
        is_given[k] = true;
        take_option(code, (argument){arena, known[k].name, optarg}, options);
    }
    if (optind < argc)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "'%s' belongs to no option", argv[optind]);
    if (!options->mode)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "give one of -C, -D, -H and -A");
    int goals = options->settings.rate_count > 0;
    for (int k = 0; k < WEFT_COUNT(known); k++) {
        if (is_given[k] && known[k].modes && !strchr(known[k].modes, options->mode))
            weft_throw(arena, WEFT_ERR_ARGUMENT, "--%s does not apply to -%c", known[k].name, options->mode);
        goals += is_given[k] && known[k].code >= MAX_ERROR && known[k].code <= PSNR;
    }
    if (goals > 1)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "give only one of a rate, --max-error, --relative-error and --psnr");
    check_together(arena, options);
    if (options->mode == 'C' || options->mode == 'D')
        name_output(arena, options);
}
