/* Schedules as text: a heading, and a line of name=value words for each stage. */
#include "schedule/schedule.h"

#include <stdlib.h>
#include <string.h>

#define HEADING "weft-schedule"
#define BLANKS " \t\f\v"

enum { VERSION = 1, MAX_TEXT_BYTES = 1 << 20 };

static const char *const unit_names[] = {"scalar", "mma", "wgmma"};

#define SINGLE(name, plain, least, most) #name, offsetof(weft_choice, name), false, plain, least, most
#define BY_AXIS(name, plain, most) #name, offsetof(weft_choice, name), true, plain, plain, most

static const struct field {
    const char *name;
    size_t offset;
    bool by_axis;
    int plain, least, most;
} fields[] = {{SINGLE(unit, 0, 0, 2)},        {BY_AXIS(tile, 1, 1 << 20)},     {BY_AXIS(threads, 1, 1 << 16)},
              {BY_AXIS(lanes, 0, 1024)},      {BY_AXIS(vector, 1, 64)},        {SINGLE(fast, 1, 0, WEFT_MAX_AXES)},
              {SINGLE(team, 1, 1, 1024)},     {SINGLE(run, 1, 1, 64)},         {SINGLE(unroll, 1, 1, 64)},
              {SINGLE(split, 1, 1, 1 << 16)}, {SINGLE(depth, 0, 0, 4096)},     {SINGLE(stages, 1, 1, 16)},
              {SINGLE(async, 0, 0, 1)},       {SINGLE(warps_m, 1, 1, 16)},     {SINGLE(warps_n, 1, 1, 16)},
              {SINGLE(producer, 0, 0, 1)},    {SINGLE(cluster, 1, 1, 2)},      {SINGLE(bulk_store, 0, 0, 2)},
              {SINGLE(persist, 0, 0, 64)},    {SINGLE(resident, 0, 0, 32)},    {SINGLE(group, 1, 1, 1024)},
              {SINGLE(peel, 0, 0, 1)},        {SINGLE(private_sums, 0, 0, 1)}, {SINGLE(chain, 0, 0, 1)},
              {SINGLE(twins, 0, 0, 1)},       {SINGLE(fold, 0, 0, 1)},         {SINGLE(one_pass, 0, 0, 1)},
              {SINGLE(prefetch, 0, 0, 64)},   {SINGLE(stream, 0, 0, 1)},       {SINGLE(stream_k, 0, 0, 2)},
              {SINGLE(march, 1, 1, 1 << 16)}, {SINGLE(crews, 1, 1, 2)},        {SINGLE(unfold, 0, 0, 1)},
              {SINGLE(pack, 0, 0, 3)}};

static int *values_of(const weft_choice *choice, const struct field *field)
{
    return (int *)((char *)choice + field->offset);
}

weft_choice weft_plain_choice(void)
{
    weft_choice choice = {0};
    for (const struct field *field = fields; field < fields + WEFT_COUNT(fields); field++)
        for (int k = 0; k < (field->by_axis ? WEFT_MAX_AXES : 1); k++)
            values_of(&choice, field)[k] = field->plain;
    return choice;
}

const char *weft_format_choice(weft_arena *arena, const weft_stage *stage, const weft_choice *choice)
{
    weft_text text = {.arena = arena};
    weft_append(&text, "stage unit=%s", unit_names[choice->unit]);
    for (const struct field *field = fields + 1; field < fields + WEFT_COUNT(fields); field++) {
        const int *values = values_of(choice, field);
        int count = field->by_axis ? weft_form_of(stage, choice)->axis_count : 1;
        bool is_plain = true;
        for (int k = 0; k < count; k++)
            is_plain &= values[k] == field->plain;
        for (int k = 0; k < count && !is_plain; k++)
            weft_append(&text, "%s%d", k ? "," : weft_format(arena, " %s=", field->name), values[k]);
    }
    return weft_text_string(&text);
}

const char *weft_format_schedule(const weft_pipeline *p, const weft_choice *choices)
{
    weft_text text = {.arena = p->ir->arena};
    weft_append(&text, HEADING " %d\n", VERSION);
    for (int k = 0; k < p->stages.count; k++)
        weft_append(&text, "%s\n", weft_format_choice(text.arena, p->stages.items[k], &choices[k]));
    return weft_text_string(&text);
}

#define REFUSE(arena, line, format, ...) \
    weft_throw(arena, WEFT_ERR_SCHEDULE, "schedule, line %d: " format, line, __VA_ARGS__)

static int parse_value(weft_arena *arena, int line, const struct field *field, const char *word)
{
    char *end;
    long value = strtol(word, &end, 10);
    for (int k = 0; field == fields && k < WEFT_COUNT(unit_names); k++)
        if (strcmp(word, unit_names[k]) == 0)
            return k;
    if (field == fields)
        REFUSE(arena, line, "unit is scalar, mma or wgmma, not '%.40s'", word);
    if (end == word || *end || value < field->least || value > field->most)
        REFUSE(arena, line, "%s takes numbers from %d to %d, not '%.40s'", field->name, field->least, field->most,
               word);
    return (int)value;
}

/* A list gives the last axes, so that one schedule fits a product with or without a batch. */
static void parse_word(weft_arena *arena, int line, char *word, int axis_count, weft_choice *choice)
{
    const char *name = strsep(&word, "=");
    const struct field *field = fields;
    while (field < fields + WEFT_COUNT(fields) && strcmp(field->name, name) != 0)
        field++;
    if (field == fields + WEFT_COUNT(fields) || !word)
        REFUSE(arena, line, "'%.40s' is not a field with a value, such as tile=64,64", name);
    int count = 1, room = field->by_axis ? axis_count : 1;
    for (const char *at = word; *at; at++)
        count += *at == ',';
    if (count > room)
        REFUSE(arena, line, "%s has %d values, but the stage takes at most %d", name, count, room);
    for (int k = room - count; word; k++)
        values_of(choice, field)[k] = parse_value(arena, line, field, strsep(&word, ","));
}

/* `unfold` is read first, since it says which axes the lists have. */
static weft_choice parse_line(weft_arena *arena, int line, const weft_stage *stage, char **place)
{
    weft_choice choice = weft_plain_choice();
    WEFT_LIST(char *) words = {0};
    for (char *word; (word = strtok_r(NULL, BLANKS, place));) {
        if (strncmp(word, "unfold=", strlen("unfold=")) == 0)
            parse_word(arena, line, word, 0, &choice);
        else
            WEFT_PUSH(arena, words, word);
    }
    WEFT_EACH (word, words)
        parse_word(arena, line, *word, weft_form_of(stage, &choice)->axis_count, &choice);
    return choice;
}

/* As strsep, for lines that end in LF, CRLF or CR. */
static char *cut_line(char **rest)
{
    bool ends_in_two = strncmp(*rest + strcspn(*rest, "\r\n"), "\r\n", 2) == 0;
    char *line = strsep(rest, "\r\n");
    if (ends_in_two)
        ++*rest;
    return line;
}

typedef struct {
    int number;
    char *rest; /* After the word `stage`. */
} stage_line;

typedef WEFT_LIST(stage_line) stage_lines;

static stage_lines cut_stage_lines(weft_arena *arena, const char *text)
{
    stage_lines lines = {0};
    bool has_heading = false;
    if (strnlen(text, MAX_TEXT_BYTES) == MAX_TEXT_BYTES)
        weft_throw(arena, WEFT_ERR_SCHEDULE, "the schedule is longer than %d bytes", MAX_TEXT_BYTES);
    char *rest = weft_format(arena, "%s", text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0)), *place;
    for (int line = 1; rest; line++) {
        char *content = cut_line(&rest), *word = strtok_r(strsep(&content, "#"), BLANKS, &place);
        if (!word)
            continue;
        if (!has_heading) {
            const char *version = strtok_r(NULL, BLANKS, &place);
            if (strcmp(word, HEADING) != 0 || !version)
                REFUSE(arena, line, "a schedule is UTF-8 text that starts with '" HEADING " %d'", VERSION);
            if (strcmp(version, weft_format(arena, "%d", VERSION)) != 0)
                REFUSE(arena, line, "it has version %.20s, and this Weft reads version %d", version, VERSION);
            has_heading = true;
            continue;
        }
        if (strcmp(word, "stage") != 0)
            REFUSE(arena, line, "expected 'stage', not '%.40s'", word);
        WEFT_PUSH(arena, lines, (stage_line){line, place});
    }
    if (!has_heading)
        weft_throw(arena, WEFT_ERR_SCHEDULE, "the schedule is empty: it must start with '" HEADING " %d'", VERSION);
    return lines;
}

bool weft_is_for_older_stages(const weft_pipeline *p, const char *text)
{
    stage_lines lines = cut_stage_lines(p->ir->arena, text);
    bool fits = lines.count == p->stages.count;
    for (int k = 0; fits && k < lines.count; k++) {
        const weft_stage *stage = p->stages.items[k];
        int values = 1, room = WEFT_MAX((stage->unfolded ? stage->unfolded : stage)->axis_count, 1);
        for (const char *at = lines.items[k].rest; *at; at++)
            fits &= (values = *at == '=' ? 1 : values + (*at == ',')) <= room;
    }
    return p->is_staged_anew && lines.count && !fits;
}

weft_choices weft_parse_schedule(const weft_pipeline *p, const char *text)
{
    weft_arena *arena = p->ir->arena;
    weft_choices choices = {0};
    stage_lines lines = cut_stage_lines(arena, text);
    WEFT_EACH (line, lines) {
        if (choices.count == p->stages.count)
            REFUSE(arena, line->number, "there are more stages here than the %d of the kernel", p->stages.count);
        weft_choice choice = parse_line(arena, line->number, p->stages.items[choices.count], &line->rest);
        WEFT_PUSH(arena, choices, choice);
    }
    if (choices.count < p->stages.count)
        weft_throw(arena, WEFT_ERR_SCHEDULE, "the schedule has %d stages, but the kernel has %d", choices.count,
                   p->stages.count);
    return choices;
}
