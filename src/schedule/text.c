/* Schedules as text: a heading, a line for each decision that is taken, and a line of fields for each stage. */
#include "base/number.h"
#include "schedule/fields.h"

#include <inttypes.h>
#include <string.h>

#define HEADING "weft-schedule"
#define BLANKS " \t\f\v"

enum { VERSION = 2, MAX_TEXT_BYTES = 1 << 20, MAX_DECISIONS = 4096, MOST_LISTED_NAMES = 12 };

typedef struct {
    int version;
    weft_graph graph;
    WEFT_LIST(weft_schedule_line) stages; /* Without the word `stage`. */
} contents;

weft_schedule weft_empty_schedule(const weft_pipeline *p)
{
    weft_arena *arena = p->ir->arena;
    weft_schedule s = {p, WEFT_NEW_ARRAY(arena, weft_choice, p->stages.count),
                       WEFT_NEW_ARRAY(arena, bool, p->stages.count)};
    for (int k = 0; k < p->stages.count; k++)
        s.choices[k] = weft_plain_choice();
    return s;
}

const char *weft_format_schedule(const weft_pipeline *p, const weft_choice *choices)
{
    weft_text text = {.arena = p->ir->arena};
    weft_append(&text, HEADING " %d\n", VERSION);
    WEFT_EACH (d, p->decisions) {
        if (!d->value)
            continue;
        weft_append(&text, "%s %s", weft_decision_kinds[d->kind].word, d->subject);
        if (weft_has_size(d->kind))
            weft_append(&text, " %" PRId64, d->value);
        weft_append(&text, "\n");
    }
    for (int k = 0; choices && k < p->stages.count; k++) {
        if (weft_absorber_of(p, choices, k))
            continue;
        weft_append(&text, "stage %s", weft_stage_name(p, k));
        weft_put_fields(&text, p->stages.items[k], &choices[k]);
        weft_append(&text, "\n");
    }
    return weft_text_string(&text);
}

/* The words of the next line, which ends in LF, CRLF or CR. */
static weft_strings cut_line(weft_arena *arena, char **rest)
{
    bool ends_in_two = strncmp(*rest + strcspn(*rest, "\r\n"), "\r\n", 2) == 0;
    char *line = strsep(rest, "\r\n"), *place;
    weft_strings words = {0};
    if (ends_in_two)
        ++*rest;
    for (char *word = strtok_r(strsep(&line, "#"), BLANKS, &place); word; word = strtok_r(NULL, BLANKS, &place))
        WEFT_PUSH(arena, words, word);
    return words;
}

static weft_strings after_first(weft_strings words)
{
    return (weft_strings){words.items + 1, words.count - 1, 0};
}

static int read_heading(weft_arena *arena, int line, weft_strings words)
{
    if (strcmp(words.items[0], HEADING) != 0 || words.count < 2)
        WEFT_REFUSE_LINE(arena, line, "a schedule is UTF-8 text that starts with '" HEADING " %d'", VERSION);
    for (int version = 1; version <= VERSION; version++)
        if (strcmp(words.items[1], weft_format(arena, "%d", version)) == 0)
            return version;
    WEFT_REFUSE_LINE(arena, line, "it has version %.20s, and this Weft reads up to version %d", words.items[1],
                     VERSION);
}

static void read_decision(weft_arena *arena, contents *c, int line, weft_strings words)
{
    weft_decision_kind kind = 0;
    while (kind < WEFT_DECISION_KINDS && strcmp(weft_decision_kinds[kind].word, words.items[0]) != 0)
        kind++;
    if (kind == WEFT_DECISION_KINDS || c->version == 1)
        WEFT_REFUSE_LINE(arena, line, "expected 'stage'%s, not '%.40s'",
                         c->version > 1 ? " or a decision such as 'recompute'" : "", words.items[0]);
    weft_number value = {.i = 1};
    bool has_size = weft_has_size(kind);
    if (words.count != 2 + has_size || (has_size && !weft_number_parse(WEFT_I64, words.items[2], &value)) ||
        value.i < 1)
        WEFT_REFUSE_LINE(arena, line, "%s takes one name%s", words.items[0], has_size ? ", and a size from 1" : "");
    if (c->graph.stated.count == MAX_DECISIONS)
        WEFT_REFUSE_LINE(arena, line, "a schedule has at most %d decisions", MAX_DECISIONS);
    if (weft_find_decision(c->graph.stated, kind, words.items[1]))
        WEFT_REFUSE_LINE(arena, line, "'%s %.60s' stands twice", words.items[0], words.items[1]);
    WEFT_PUSH(arena, c->graph.stated, (weft_decision){kind, words.items[1], value.i, line});
}

static contents read_contents(weft_arena *arena, const char *text)
{
    contents c = {0};
    if (strnlen(text, MAX_TEXT_BYTES) == MAX_TEXT_BYTES)
        weft_throw(arena, WEFT_ERR_SCHEDULE, "the schedule is longer than %d bytes", MAX_TEXT_BYTES);
    char *rest = weft_format(arena, "%s", text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0));
    for (int line = 1; rest; line++) {
        weft_strings words = cut_line(arena, &rest);
        if (!words.count)
            continue;
        if (!c.version)
            c.version = read_heading(arena, line, words);
        else if (strcmp(words.items[0], "stage") == 0)
            WEFT_PUSH(arena, c.stages, (weft_schedule_line){line, after_first(words)});
        else
            read_decision(arena, &c, line, words);
    }
    if (!c.version)
        weft_throw(arena, WEFT_ERR_SCHEDULE, "the schedule is empty: it must start with '" HEADING " %d'", VERSION);
    return c;
}

/* Whether there is a line for each stage, and no list is longer than its stage has axes. */
static bool fits_by_position(const weft_pipeline *p, const contents *c)
{
    bool fits = c->stages.count == p->stages.count;
    for (int k = 0; fits && k < c->stages.count; k++) {
        const weft_stage *stage = p->stages.items[k];
        WEFT_EACH (word, c->stages.items[k].words) {
            int room = WEFT_MAX((stage->unfolded ? stage->unfolded : stage)->axis_count, 1);
            for (const char *at = *word; *at; at++)
                fits &= (room -= *at == ',') > 0;
        }
    }
    return fits;
}

/* Version 1 takes no decisions, and has a line without a name for each stage in order. */
static weft_schedule migrate(const weft_pipeline *p, const contents *c)
{
    weft_arena *arena = p->ir->arena;
    weft_schedule s = weft_empty_schedule(p);
    if (p->is_staged_anew && c->stages.count && !fits_by_position(p, c))
        return (weft_schedule){0};
    for (int k = 0; k < c->stages.count; k++) {
        if (k == p->stages.count)
            WEFT_REFUSE_LINE(arena, c->stages.items[k].number, "there are more stages here than the %d of the kernel",
                             k);
        s.choices[k] = weft_parse_fields(p, p->stages.items[k], c->stages.items[k], 1);
        s.is_given[k] = true;
    }
    if (c->stages.count < p->stages.count)
        weft_throw(arena, WEFT_ERR_SCHEDULE, "the schedule has %d stages, but the kernel has %d", c->stages.count,
                   p->stages.count);
    return s;
}

static const char *list_names(weft_arena *arena, weft_strings names)
{
    weft_text text = {.arena = arena};
    for (int k = 0; k < WEFT_MIN(names.count, MOST_LISTED_NAMES); k++)
        weft_append(&text, "%s%s", k ? ", " : "", names.items[k]);
    weft_append(&text, "%s", !names.count ? "none" : names.count > MOST_LISTED_NAMES ? ", and more" : "");
    return text.bytes;
}

static void refuse_unless_offered(const weft_pipeline *p, const weft_decision *stated)
{
    weft_strings subjects = {0};
    if (weft_find_decision(p->decisions, stated->kind, stated->subject))
        return;
    WEFT_EACH (offer, p->decisions) {
        if (offer->kind == stated->kind)
            WEFT_PUSH(p->ir->arena, subjects, offer->subject);
    }
    WEFT_REFUSE_LINE(p->ir->arena, stated->line, "%.60s is no %s; the kernel has %s", stated->subject,
                     weft_decision_kinds[stated->kind].subject, list_names(p->ir->arena, subjects));
}

/* Takes the name off the line. The only stage of a kernel needs none. */
static int find_stage(weft_arena *arena, weft_strings names, weft_schedule_line *line)
{
    const char *name = line->words.count && !strchr(line->words.items[0], '=') ? line->words.items[0] : NULL;
    if (!name && names.count == 1)
        return 0;
    if (!name)
        WEFT_REFUSE_LINE(arena, line->number, "'stage' needs a name; the kernel has %s", list_names(arena, names));
    line->words = after_first(line->words);
    for (int k = 0; k < names.count; k++)
        if (strcmp(names.items[k], name) == 0)
            return k;
    WEFT_REFUSE_LINE(arena, line->number, "there is no stage %.60s; the kernel has %s", name, list_names(arena, names));
}

weft_schedule weft_parse_schedule(weft_arena *arena, const weft_request *request, const char *text)
{
    contents c = read_contents(arena, text);
    const weft_pipeline *p = weft_build_pipeline(arena, request, c.graph);
    if (c.version == 1)
        return migrate(p, &c);
    WEFT_EACH (stated, c.graph.stated)
        refuse_unless_offered(p, stated);
    weft_schedule s = weft_empty_schedule(p);
    weft_strings names = weft_stage_names(p);
    int *lines = WEFT_NEW_ARRAY(arena, int, p->stages.count);
    WEFT_EACH (line, c.stages) {
        int k = find_stage(arena, names, line);
        if (s.is_given[k])
            WEFT_REFUSE_LINE(arena, line->number, "the stage %s has a line already", names.items[k]);
        s.choices[k] = weft_parse_fields(p, p->stages.items[k], *line, c.version);
        s.is_given[k] = true;
        lines[k] = line->number;
    }
    for (int k = 0; k < p->stages.count; k++)
        if (s.is_given[k] && weft_absorber_of(p, s.choices, k))
            WEFT_REFUSE_LINE(arena, lines[k], "the stage %s has no launch, since it is fused into %s", names.items[k],
                             names.items[weft_absorber_of(p, s.choices, k)]);
    return s;
}
