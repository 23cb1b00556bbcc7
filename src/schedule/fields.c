#include "schedule/fields.h"

#include <stdlib.h>
#include <string.h>

/* A line of version 1 has switches in place of `roles` and `fuse`. */
typedef struct {
    weft_choice choice;
    int producer, crews, chain, twins;
} stated_choice;

typedef struct field {
    const char *names[2]; /* In versions 1 and 2; NULL where there is no such field. */
    size_t offset;
    bool by_axis;
    int plain, least, most;
    const char *words; /* That version 2 has in place of the numbers from 0 on. */
    const char *needs; /* Where it applies; NULL if a value that is settled otherwise means the same. */
} field;

#define AT(member) offsetof(stated_choice, choice.member)
#define NUMBER(member, older, plain, least, most) {older, #member}, AT(member), false, plain, least, most, NULL
#define WORD(member, older, most, words) {older, #member}, AT(member), false, 0, 0, most, words
#define SWITCH(member, older) WORD(member, older, 1, "off|on")
#define BY_AXIS(member, plain, most) {#member, #member}, AT(member), true, plain, plain, most, NULL
#define OLDER(member, least) {#member, NULL}, offsetof(stated_choice, member), false, least, least, (least) + 1, NULL
#define SCALAR_AXIS "unit=scalar, and an axis that is neither swept nor has the sliding window"
#define ROWS_OF_VECTORS "the CPU, and a tile that runs along one row at a time"

static const field fields[] = {
    {WORD(unit, "unit", 2, "scalar|mma|wgmma"), "a stage whose points may run in any order"},
    {BY_AXIS(tile, 1, 1 << 20),
     "an axis that is neither swept nor taken in order; back-to-back products have 64 rows for each warpgroup"},
    {BY_AXIS(threads, 1, 1 << 16), SCALAR_AXIS},
    {BY_AXIS(lanes, 0, 1024), NULL},
    {BY_AXIS(vector, 1, 64), SCALAR_AXIS},
    {NUMBER(fast, "fast", 1, 0, WEFT_MAX_AXES), NULL},
    {NUMBER(team, "team", 1, 1, 1024), "a GPU, and a reduction or a sweep without tile_k or a sliding window"},
    {NUMBER(run, "run", 1, 1, 64), "a reduction or a sweep without tile_k or a sliding window"},
    {NUMBER(unroll, "unroll", 1, 1, 64), "unit=scalar, and a loop without a sliding window"},
    {NUMBER(split_k, "split", 1, 1, 1 << 16), "a reduction that waits for no other, and none of unfold, stream_k, "
                                              "look_back, a triangle on wgmma, and a fuse other than back_to_back"},
    {NUMBER(stream_k, "stream_k", 0, 0, 2),
     "CUDA from sm_70 on, tile_k, and a reduction with one range for all points; and none of ping-pong, "
     "unfold, privatize, a 64-bit sum of small integers, and a fuse other than dual"},
    {SWITCH(look_back, "one_pass"), "CUDA, and a scan whose reducer can be split"},
    {NUMBER(prefetch, "prefetch", 0, 0, 64), "look_back=on; or CUDA, and rows that are swept without a scan"},
    {SWITCH(privatize, "private_sums"), "unit=scalar, and a scatter"},
    {NUMBER(tile_k, "depth", 0, 0, 4096),
     "a loop; on wgmma it is 32, 64 or 128 bytes of a factor, and 128 under --math split"},
    {NUMBER(stages, "stages", 1, 1, 16), "a GPU, and tile_k"},
    {WORD(copy, "async", 2, "plain|cp.async|tma"), "2 stages or more, and not wgmma, which TMA feeds"},
    {NUMBER(warps_m, "warps_m", 1, 1, 16), "unit=mma or unit=wgmma"},
    {NUMBER(warps_n, "warps_n", 1, 1, 16), "unit=mma"},
    {SWITCH(swap, NULL), "unit=wgmma, without a triangle, unfold, decode, and fuse=dual or back_to_back"},
    {WORD(roles, NULL, 2, "uniform|producer|ping_pong"), "unit=wgmma"},
    {OLDER(producer, 0), NULL},
    {OLDER(crews, 1), NULL},
    {NUMBER(cluster, "cluster", 1, 1, 8), "sm_90a, and either unit=wgmma, without a triangle or back-to-back products, "
                                          "or a team of 8 or more, without a scan"},
    {WORD(epilogue, "bulk_store", 2, "direct|tma|rows"), "unit=wgmma, without unfold"},
    {WORD(fuse, NULL, 4, "none|back_to_back|dual|sum|scaled"),
     "a stage that has such products, and unit=wgmma; back_to_back also takes unit=mma"},
    {OLDER(chain, 0), NULL},
    {OLDER(twins, 0), NULL},
    {SWITCH(overlap, NULL),
     "unit=mma with cp.async or TMA and 3 stages or more, or on wgmma back-to-back products, or 2 or 3 warpgroups "
     "with roles=producer that add each K block by itself"},
    {SWITCH(unfold, "unfold"), "a reduction over a product"},
    {WORD(pack, "pack", 3, "none|m|n|both"), "a product that is not on wgmma, and has no sliding window"},
    {WORD(decode, NULL, 3, "none|m|n|both"),
     "unit=mma and an unpacked factor that is complex or of 8 or 16 bits, or unit=wgmma and one side, without fuse"},
    {NUMBER(persistent, "persist", 0, 0, 64), "a GPU or privatize=on, without look_back"},
    {NUMBER(resident, "resident", 0, 0, 32), NULL},
    {NUMBER(group, "group", 1, 1, 1024), "two axes or more, without look_back"},
    {SWITCH(balance, "fold"), "a triangle on wgmma, or back-to-back products"},
    {SWITCH(peel, "peel"), "copies other than TMA; on OpenCL, neither tile_k nor a team"},
    {SWITCH(nontemporal, "stream"), ROWS_OF_VECTORS},
    {NUMBER(window, "march", 1, 1, 1 << 16), "a GPU, unit=scalar, and a stencil"}};

#define EACH_FIELD(f) for (const field *f = fields; f < fields + WEFT_COUNT(fields); f++) /* NOLINT: a declarator */

/* For a field of version 1 alone, the choice must be the start of a stated one. */
static int *values_of(const weft_choice *choice, const field *f)
{
    return (int *)((char *)choice + f->offset);
}

weft_choice weft_plain_choice(void)
{
    weft_choice choice = {0};
    EACH_FIELD(f)
    for (int k = 0; f->names[1] && k < (f->by_axis ? WEFT_MAX_AXES : 1); k++)
        values_of(&choice, f)[k] = f->plain;
    return choice;
}

bool *weft_fusions_taken(const weft_pipeline *p, const weft_choice *choices)
{
    bool *fuses = WEFT_NEW_ARRAY(p->ir->arena, bool, p->stages.count);
    for (int k = 0; k < p->stages.count; k++)
        fuses[k] = weft_form_of(p->stages.items[k], &choices[k]) == p->stages.items[k]->fused;
    return fuses;
}

int weft_absorber_of(const weft_pipeline *p, const weft_choice *choices, int number)
{
    return weft_can_be_absorbed(p, p->stages.items[number])
               ? weft_find_absorber(p, weft_fusions_taken(p, choices), number)
               : 0;
}

/* The value-th of a field's words, or NULL. */
static const char *word_for(weft_arena *arena, const field *f, int value)
{
    char *rest = weft_format(arena, "%s", f->words), *word = strsep(&rest, "|");
    while (value--)
        word = strsep(&rest, "|");
    return word;
}

void weft_put_fields(weft_text *text, const weft_stage *stage, const weft_choice *choice)
{
    EACH_FIELD(f)
    {
        if (!f->names[1])
            continue;
        const int *values = values_of(choice, f);
        int count = f->by_axis ? weft_form_of(stage, choice)->axis_count : 1;
        bool is_plain = f != fields;
        for (int k = 0; k < count; k++)
            is_plain &= values[k] == f->plain;
        if (is_plain)
            continue;
        weft_append(text, " %s=", f->names[1]);
        for (int k = 0; k < count; k++) {
            if (f->words)
                weft_append(text, "%s", word_for(text->arena, f, values[k]));
            else
                weft_append(text, "%s%d", k ? "," : "", values[k]);
        }
    }
}

typedef struct {
    weft_arena *arena;
    int line, version;
} parser;

static int parse_value(const parser *at, const field *f, const char *text)
{
    const char *name = f->names[at->version - 1], *word;
    if (f->words && (at->version > 1 || f == fields)) {
        for (int value = 0; (word = word_for(at->arena, f, value)); value++)
            if (strcmp(word, text) == 0)
                return value;
        WEFT_REFUSE_LINE(at->arena, at->line, "%s takes %s, not '%.40s'", name, f->words, text);
    }
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < f->least || value > f->most)
        WEFT_REFUSE_LINE(at->arena, at->line, "%s takes numbers from %d to %d, not '%.40s'", name, f->least, f->most,
                         text);
    return (int)value;
}

static const field *find_field(const char *name, int version)
{
    EACH_FIELD(f)
    {
        if (f->names[version - 1] && strcmp(f->names[version - 1], name) == 0)
            return f;
    }
    return NULL;
}

/* A list gives the last axes, so that one schedule fits a product with or without a batch. */
static void parse_word(const parser *at, const char *text, int axis_count, weft_choice *choice)
{
    char *word = weft_format(at->arena, "%s", text);
    const char *name = strsep(&word, "=");
    const field *f = find_field(name, at->version), *older = find_field(name, 1);
    while (older && !older->names[1]) /* It follows the field that takes its place. */
        older--;
    if (!f && older)
        WEFT_REFUSE_LINE(at->arena, at->line, "'%s' is a field of version 1; version 2 has %s", name, older->names[1]);
    if (!f || !word)
        WEFT_REFUSE_LINE(at->arena, at->line, "'%.40s' is not a field with a value, such as tile=64,64", name);
    int count = 1, room = f->by_axis ? axis_count : 1;
    for (const char *each = word; *each; each++)
        count += *each == ',';
    if (count > room)
        WEFT_REFUSE_LINE(at->arena, at->line, "%s has %d values, but the stage takes at most %d", name, count, room);
    for (int k = room - count; word; k++)
        values_of(choice, f)[k] = parse_value(at, f, strsep(&word, ","));
}

static void refuse_what_is_dropped(const parser *at, const weft_choice *stated, const weft_choice *settled)
{
    EACH_FIELD(f)
    {
        for (int k = 0; f->needs && k < (f->by_axis ? WEFT_MAX_AXES : 1); k++)
            if (values_of(stated, f)[k] != f->plain && values_of(stated, f)[k] != values_of(settled, f)[k])
                WEFT_REFUSE_LINE(at->arena, at->line, "%s does not apply here: it needs %s", f->names[1], f->needs);
    }
}

static weft_choice migrate(const weft_stage *stage, const stated_choice *old)
{
    weft_choice c = old->choice;
    bool is_chain = old->chain && c.unit == WEFT_UNIT_WGMMA && stage->fusion == WEFT_FUSE_BACK_TO_BACK;
    c.overlap = is_chain;
    c.prefetch *= c.look_back;
    c.cluster = c.unit == WEFT_UNIT_WGMMA ? c.cluster : 1;
    c.split_k = is_chain ? 1 : c.split_k;
    c.fuse = is_chain ? WEFT_FUSE_BACK_TO_BACK : old->twins ? WEFT_FUSE_DUAL : WEFT_FUSE_NONE;
    c.roles = (is_chain ? c.copy == WEFT_COPY_ASYNC : old->crews > 1) ? WEFT_PING_PONG
              : old->producer                                         ? WEFT_PRODUCER
                                                                      : WEFT_UNIFORM;
    return c;
}

weft_choice weft_parse_fields(const weft_pipeline *p, const weft_stage *stage, weft_schedule_line line, int version)
{
    const parser at = {p->ir->arena, line.number, version};
    stated_choice stated = {.choice = weft_plain_choice()};
    WEFT_EACH (word, line.words) { /* Those that are no lists say which axes the lists have. */
        const field *f = find_field(weft_format(at.arena, "%.*s", (int)strcspn(*word, "="), *word), version);
        if (f && !f->by_axis)
            parse_word(&at, *word, 0, &stated.choice);
    }
    WEFT_EACH (word, line.words)
        parse_word(&at, *word, weft_form_of(stage, &stated.choice)->axis_count, &stated.choice);
    if (version == 1)
        return migrate(stage, &stated);
    weft_choice settled = stated.choice;
    weft_settle_choice(p, stage, &settled);
    refuse_what_is_dropped(&at, &stated.choice, &settled);
    return settled;
}
