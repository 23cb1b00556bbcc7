/* Expressions, by precedence climbing. */
#include "lang/parser.h"

enum { MAX_NESTING = 200 };

typedef WEFT_LIST(const term *) terms;

static const struct {
    const char *sign;
    int precedence;
} binary_operators[] = {{"||", 1}, {"&&", 2}, {"|", 3}, {"^", 4},  {"&", 5},  {"==", 6},
                        {"!=", 6}, {"<", 7},  {">", 7}, {"<=", 7}, {">=", 7}, {"<<", 8},
                        {">>", 8}, {"+", 9},  {"-", 9}, {"*", 10}, {"/", 10}, {"%", 10}};

void weft_parse_expected(parser *p, const char *what)
{
    const char *found = p->now.kind == TOKEN_END       ? "the end of the file"
                        : p->now.kind == TOKEN_NEWLINE ? "the end of the line"
                                                       : weft_format(p->arena, "'%s'", p->now.text);
    weft_throw_at(p->arena, WEFT_ERR_SOURCE, p->now.loc, "expected %s, found %s", what, found);
}

void weft_parse_sign(parser *p, const char *text)
{
    if (!takes(p, text))
        weft_parse_expected(p, weft_format(p->arena, "'%s'", text));
}

token weft_parse_name(parser *p, const char *what)
{
    if (p->now.kind != TOKEN_NAME)
        weft_parse_expected(p, what);
    return take(p);
}

bool weft_parse_more(parser *p, int count, const char *closer)
{
    if (count && !sees(p, closer) && !takes(p, ","))
        weft_parse_expected(p, weft_format(p->arena, "',' or '%s'", closer));
    return !takes(p, closer);
}

static void descend(parser *p)
{
    if (++p->nesting > MAX_NESTING)
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, p->now.loc, "this is nested more than %d deep", MAX_NESTING);
}

static term *make_term(parser *p, term_kind kind, token at, int count, const term *const *parts)
{
    term *made = WEFT_NEW(p->arena, term);
    *made = (term){.kind = kind, .loc = at.loc, .name = at.text, .type = at.type, .number = at.value, .count = count};
    made->parts = weft_copy(p->arena, parts, (size_t)count, sizeof(const term *));
    for (int k = 0; k < count; k++)
        made->depth = WEFT_MAX(made->depth, parts[k]->depth + 1);
    if (made->depth > WEFT_MAX_DEPTH)
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, at.loc, "this is a chain of more than %d operations", WEFT_MAX_DEPTH);
    return made;
}

static term *parse_list(parser *p, term_kind kind, token at, const term *(*parse_item)(parser *), const char *closer)
{
    terms items = {0};
    descend(p);
    while (weft_parse_more(p, items.count, closer)) {
        const term *item = parse_item(p);
        WEFT_PUSH(p->arena, items, item);
    }
    p->nesting--;
    return make_term(p, kind, at, items.count, items.items);
}

/* Brackets around one item only group it. */
static const term *unwrap(parser *p, const term *tuple)
{
    if (!tuple->count)
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, tuple->loc, "these brackets hold nothing");
    return tuple->count == 1 ? tuple->parts[0] : tuple;
}

const term *weft_parse_patterns(parser *p)
{
    token open = p->now;
    weft_parse_sign(p, "(");
    return parse_list(p, TERM_TUPLE, open, weft_parse_pattern, ")");
}

const term *weft_parse_pattern(parser *p)
{
    if (sees(p, "("))
        return unwrap(p, weft_parse_patterns(p));
    return make_term(p, TERM_NAME, weft_parse_name(p, "a name"), 0, NULL);
}

/* A function may be called `reverse` too, but its brackets hold no `..`. */
static bool sees_reversed_range(const parser *p)
{
    if (!sees(p, "reverse") || strcmp(p->next.text, "(") != 0)
        return false;
    parser ahead = *p;
    for (take(&ahead); ahead.now.kind != TOKEN_END && ahead.lex.open_brackets >= p->lex.open_brackets; take(&ahead))
        if (!strcmp(ahead.next.text, "..") && ahead.lex.open_brackets == p->lex.open_brackets)
            return true;
    return false;
}

const term *weft_parse_range(parser *p)
{
    token name = weft_parse_name(p, "an index");
    weft_parse_sign(p, "in");
    bool is_reversed = sees_reversed_range(p) && takes(p, "reverse") && takes(p, "(");
    const term *lo = weft_parse_term(p);
    weft_parse_sign(p, "..");
    const term *bounds[] = {lo, weft_parse_term(p)};
    if (is_reversed)
        weft_parse_sign(p, ")");
    term *range = make_term(p, TERM_RANGE, name, 2, bounds);
    range->is_reversed = is_reversed;
    return range;
}

static const term *parse_subscript(parser *p)
{
    return p->now.kind == TOKEN_NAME && !strcmp(p->next.text, "in") ? weft_parse_range(p) : weft_parse_term(p);
}

const term *weft_parse_element(parser *p)
{
    token name = weft_parse_name(p, "a name");
    weft_parse_sign(p, "[");
    return parse_list(p, TERM_READ, name, parse_subscript, "]");
}

static void parse_loop_body(parser *p, term *loop)
{
    loop->kind = TERM_LOOP;
    descend(p);
    if (!strcmp(loop->name, "fold")) {
        loop->state = weft_parse_pattern(p);
        weft_parse_sign(p, "=");
        loop->first = weft_parse_term(p);
        weft_parse_sign(p, ",");
    }
    loop->body = weft_parse_term(p);
    if ((!strcmp(loop->name, "largest") || !strcmp(loop->name, "smallest")) && takes(p, ","))
        loop->rank = weft_parse_term(p);
    weft_parse_sign(p, ")");
    p->nesting--;
}

static const term *parse_primary(parser *p)
{
    token first = p->now;
    if (first.kind == TOKEN_NUMBER)
        return make_term(p, TERM_NUMBER, take(p), 0, NULL);
    if (takes(p, "("))
        return unwrap(p, parse_list(p, TERM_TUPLE, first, weft_parse_term, ")"));
    if (takes(p, "["))
        return parse_list(p, TERM_LIST, first, weft_parse_term, "]");
    weft_parse_name(p, "an expression");
    if (takes(p, "("))
        return parse_list(p, TERM_CALL, first, weft_parse_term, ")");
    if (!takes(p, "["))
        return make_term(p, TERM_NAME, first, 0, NULL);
    term *read = parse_list(p, TERM_READ, first, parse_subscript, "]");
    if (takes(p, "("))
        parse_loop_body(p, read);
    return read;
}

static const term *parse_unary(parser *p)
{
    if (!sees(p, "-") && !sees(p, "+") && !sees(p, "!") && !sees(p, "~"))
        return parse_primary(p);
    descend(p);
    token sign = take(p);
    const term *operand = parse_unary(p);
    p->nesting--;
    return make_term(p, TERM_OPERATOR, sign, 1, &operand);
}

static int precedence(const parser *p)
{
    for (int k = 0; k < WEFT_COUNT(binary_operators); k++)
        if (sees(p, binary_operators[k].sign))
            return binary_operators[k].precedence;
    return 0;
}

static const term *parse_binary(parser *p, int above)
{
    const term *left = parse_unary(p);
    for (int level = precedence(p); level > above; level = precedence(p)) {
        token sign = take(p);
        const term *operands[] = {left, parse_binary(p, level)};
        left = make_term(p, TERM_OPERATOR, sign, 2, operands);
    }
    return left;
}

const term *weft_parse_term(parser *p)
{
    const term *condition = parse_binary(p, 0);
    if (!sees(p, "?"))
        return condition;
    descend(p);
    token sign = take(p);
    const term *chosen = weft_parse_term(p);
    weft_parse_sign(p, ":");
    const term *operands[] = {condition, chosen, weft_parse_term(p)};
    p->nesting--;
    return make_term(p, TERM_OPERATOR, sign, 3, operands);
}
