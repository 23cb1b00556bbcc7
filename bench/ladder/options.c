#include "base/number.h"
#include "ladder.h"

#include <math.h>
#include <string.h>

static int64_t whole_number(ladder *l, const char *word, int64_t least)
{
    weft_number number;
    if (!weft_number_parse(WEFT_I32, word, &number) || number.i < least)
        weft_throw(l->arena, WEFT_ERR_ARGUMENT, "'%s' is not a whole number from %d to 2^31 - 1", word, (int)least);
    return number.i;
}

static void take_option(ladder *l, const char *name, const char *value)
{
    const struct {
        const char *name, **place;
    } texts[] = {{"--target", &l->target}, {"--type", &l->type}, {"--print", &l->print},
                 {"--csv", &l->csv},       {"--json", &l->json}, {"--svg", &l->svg}};
    weft_number seconds;
    if (!value)
        weft_throw(l->arena, WEFT_ERR_ARGUMENT, "%s is not an option with a value", name);
    for (int k = 0; k < WEFT_COUNT(texts); k++) {
        if (strcmp(name, texts[k].name) == 0) {
            *texts[k].place = value;
            return;
        }
    }
    if (strcmp(name, "--rung") == 0)
        l->only = (int)whole_number(l, value, 0);
    else if (strcmp(name, "--math") == 0 && strcmp(value, "tf32") == 0)
        l->math = WEFT_MATH_TF32;
    else if (strcmp(name, "--budget") == 0 && weft_number_parse(WEFT_F64, value, &seconds) && seconds.f > 0 &&
             isfinite(seconds.f))
        l->budget = seconds.f;
    else
        weft_throw(l->arena, WEFT_ERR_ARGUMENT, "'%s %s' is not an option", name, value);
}

void parse_options(ladder *l, char **words)
{
    weft_type type;
    for (; *words; words++) {
        if (strncmp(*words, "--", 2) == 0) {
            take_option(l, words[0], words[1]);
            words++;
        } else if (!l->iterations) {
            l->iterations = whole_number(l, *words, 1);
        } else if (l->size_count < l->most_sizes) {
            l->sizes[l->size_count++] = whole_number(l, *words, 1);
        } else {
            weft_throw(l->arena, WEFT_ERR_ARGUMENT, "there are more than %d sizes", l->most_sizes);
        }
    }
    if (l->size_count < l->least_sizes)
        weft_throw(l->arena, WEFT_ERR_ARGUMENT, "a number is missing");
    if (l->type && (!weft_type_parse(l->type, &type) || !weft_types[type].is_float))
        weft_throw(l->arena, WEFT_ERR_ARGUMENT, "--type takes f16, bf16, f32 or f64, not '%s'", l->type);
    if (l->print && (l->only < 1 || (strcmp(l->print, "source") != 0 && strcmp(l->print, "ptx") != 0 &&
                                     strcmp(l->print, "schedule") != 0)))
        weft_throw(l->arena, WEFT_ERR_ARGUMENT, "--print takes source, ptx or schedule, and needs a --rung from 1 on");
}
