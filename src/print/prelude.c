/* The helpers that generated code calls. A source file gets only those that it names.
 *
 * A prelude is a list of recipes. `@ add=+ sub=- : i32 f32x8 f64x*` opens one for weft_add_i32, weft_sub_f32x8 and so
 * on; `x*` is any vector. `@ name` alone opens one for weft_name, and the verb `type` is the vector type itself. A
 * recipe marked `fast` after its types counts only under WEFT_MATH_FAST. In its text:
 *   $H qualifiers      $N its name          $O what follows the verb's =     $L lanes, $B bits of one, $Z bytes of all
 *   $T the type        $U, $S the unsigned and signed types like it          $E the type of one lane
 *   $t, $u, $s, $e the endings of the helpers for those types                $Q the 64-bit integer
 *   $m, $f what goes before and after the name of a function of the C library     $h half the lanes
 *   $A each lane of `a`, with commas        $X for #if: whether AVX2 or AVX-512 has registers for the type
 *   $W the threads of a warp */
#include "print/printer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef struct weft_recipe {
    const char *verbs, *types; /* Words, with a space before and after each. */
    const char *text, *end;
} weft_recipe;

typedef struct weft_helper_sought {
    const char *name;
    bool exists;
} weft_helper_sought;

typedef struct {
    const char *name, *verb, *option;
    weft_type type;
    int lanes; /* 0 for a helper without a type. */
} helper;

void weft_read_preludes(weft_printer *p)
{
    for (const char *const *prelude = p->dialect->preludes; *prelude; prelude++) {
        for (const char *at = strstr(*prelude, "\n@"); at;) {
            const char *head = at + 2, *text = strchr(head, '\n') + 1;
            int length = (int)(text - 1 - head), verb_bytes = (int)strcspn(head, ":\n");
            at = strstr(text - 1, "\n@");
            weft_recipe recipe = {weft_format(p->arena, "%.*s ", verb_bytes, head),
                                  weft_format(p->arena, "%.*s ", length - verb_bytes, head + verb_bytes), text,
                                  at ? at : text + strlen(text)};
            if (!strstr(recipe.types, " fast ") || (p->math & WEFT_MATH_FAST))
                WEFT_PUSH(p->arena, p->recipes, recipe);
        }
    }
}

static helper parse_name(weft_printer *p, const char *name)
{
    const char *verb = name + strlen("weft_"), *last = strrchr(name, '_') + 1;
    for (int type = 0; type < WEFT_TYPE_COUNT; type++) {
        size_t length = strlen(weft_types[type].name);
        if (strncmp(last, weft_types[type].name, length) == 0 && (!last[length] || last[length] == 'x'))
            return (helper){name, last == verb ? "type" : weft_format(p->arena, "%.*s", (int)(last - 1 - verb), verb),
                            "", type, last[length] ? (int)strtol(last + length + 1, NULL, 10) : 1};
    }
    return (helper){.name = name, .verb = verb};
}

static const weft_recipe *find_recipe(weft_printer *p, helper *h)
{
    const char *type = weft_types[h->type].name;
    const char *plain = weft_format(p->arena, " %s ", h->verb), *opted = weft_format(p->arena, " %s=", h->verb);
    const char *exact = weft_format(p->arena, "%s ", strrchr(h->name, '_'));
    const char *any = weft_format(p->arena, " %sx* ", type);
    ((char *)exact)[0] = ' ';
    WEFT_EACH (recipe, p->recipes) {
        const char *option = strstr(recipe->verbs, opted);
        if (!option && !strstr(recipe->verbs, plain))
            continue;
        if (h->lanes ? !strstr(recipe->types, exact) && !(h->lanes > 1 && strstr(recipe->types, any))
                     : *recipe->types == ':')
            continue;
        if (option) {
            option += strlen(opted);
            h->option = weft_format(p->arena, "%.*s", (int)strcspn(option, " "), option);
        }
        return recipe;
    }
    return NULL;
}

bool weft_has_helper(weft_printer *p, const char *name)
{
    WEFT_EACH (known, p->helpers) {
        if (strcmp(known->name, name) == 0)
            return known->exists;
    }
    helper h = parse_name(p, name);
    bool exists = find_recipe(p, &h);
    WEFT_PUSH(p->arena, p->helpers, (weft_helper_sought){name, exists});
    return exists;
}

static const char *ending(weft_printer *p, weft_type type, int lanes)
{
    return strrchr(weft_helper_name(p, "", type, lanes), '_') + 1;
}

static const char *each_lane(weft_printer *p, int lanes)
{
    weft_text text = {.arena = p->arena};
    for (int k = 0; k < lanes; k++)
        weft_append(&text, "%sa[%d]", k ? ", " : "", k);
    return weft_text_string(&text);
}

static bool is_costly(const char *verb)
{
    for (int op = 0; op < WEFT_OP_COUNT; op++)
        if (strcmp(weft_ops[op].name, verb) == 0)
            return weft_is_costly_function(op);
    return false;
}

static const char *placeholder(weft_printer *p, const helper *h, char letter)
{
    int bytes = weft_types[h->type].bytes;
    switch (letter) {
    case 'H': return p->calls_functions && is_costly(h->verb) ? "static __attribute__((noinline))" : p->dialect->helper;
    case 'N': return h->name;
    case 'O': return h->option;
    case 'L': return weft_format(p->arena, "%d", h->lanes);
    case 'h': return weft_format(p->arena, "%d", h->lanes / 2);
    case 'B': return weft_format(p->arena, "%d", 8 * bytes);
    case 'Z': return weft_format(p->arena, "%d", h->lanes * bytes);
    case 'T': return weft_spell_type(p, h->type, h->lanes);
    case 'E': return weft_spell_type(p, h->type, 1);
    case 'U':
    case 'S': return weft_spell_type(p, weft_integer_like(h->type, letter == 'S'), h->lanes);
    case 't': return ending(p, h->type, h->lanes);
    case 'e': return ending(p, h->type, 1);
    case 'u':
    case 's': return ending(p, weft_integer_like(h->type, letter == 's'), h->lanes);
    case 'A': return each_lane(p, h->lanes);
    case 'X': return h->lanes * bytes > WEFT_AVX2_BYTES ? "defined(__AVX512BW__)" : "defined(__AVX2__)";
    case 'W': return weft_format(p->arena, "%d", p->machine->warp);
    case 'Q': return p->dialect->long_name;
    case 'm': return p->dialect->math_prefix;
    default: return h->type == WEFT_F32 ? p->dialect->f32_suffix : "";
    }
}

static void define_helpers(weft_printer *p, const char *source, weft_text *seen, weft_text *out)
{
    for (const char *at = source; *at; at++) { /* Under ASan, strstr would measure the whole source each time. */
        if (*at != 'w' || strncmp(at, "weft_", strlen("weft_")) != 0)
            continue;
        char word[128];
        int length = (int)strspn(at, NAME_BYTES);
        if (length + 3 > (int)sizeof word)
            continue;
        snprintf(word, sizeof word, " %.*s ", length, at);
        if (strstr(weft_text_string(seen), word))
            continue;
        weft_append(seen, "%s", word);
        helper h = parse_name(p, weft_format(p->arena, "%.*s", length, at));
        const weft_recipe *recipe = find_recipe(p, &h);
        if (!recipe)
            continue;
        weft_text text = {.arena = p->arena};
        for (const char *from = recipe->text; from < recipe->end;) {
            int plain = (int)WEFT_MIN((ptrdiff_t)strcspn(from, "$"), recipe->end - from);
            weft_append(&text, "%.*s%s", plain, from,
                        from + plain < recipe->end ? placeholder(p, &h, from[plain + 1]) : "");
            from += from + plain < recipe->end ? plain + 2 : plain;
        }
        define_helpers(p, weft_text_string(&text), seen, out);
        weft_append(out, "%s%s", strncmp(text.bytes, "typedef", strlen("typedef")) != 0 ? "\n" : "", text.bytes);
    }
}

const char *weft_prelude_for(weft_printer *p, const char *source)
{
    weft_text seen = {.arena = p->arena}, out = {.arena = p->arena};
    define_helpers(p, source, &seen, &out);
    return weft_text_string(&out);
}
