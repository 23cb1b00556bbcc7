/* Statements, and the blocks that hold them. */
#include "lang/parser.h"

void weft_parse_line_end(parser *p)
{
    if (p->now.kind != TOKEN_NEWLINE && p->now.kind != TOKEN_END && !sees(p, "}"))
        weft_parse_expected(p, "an operator or the end of the line");
    skip_newline(p);
}

static void parse_edge(parser *p, boundary_syntax *boundary, int axis)
{
    static const term zero = {.kind = TERM_NUMBER, .type = WEFT_I64};
    static const char *const names[] = {[WEFT_EDGE_NONE] = "none",
                                        [WEFT_EDGE_PAD] = "zero",
                                        [WEFT_EDGE_CLAMP] = "clamp",
                                        [WEFT_EDGE_WRAP] = "wrap",
                                        [WEFT_EDGE_MIRROR] = "mirror"};
    if (takes(p, "pad")) {
        weft_parse_sign(p, "(");
        boundary->edges[axis] = WEFT_EDGE_PAD;
        boundary->pads[axis] = weft_parse_term(p);
        weft_parse_sign(p, ")");
        return;
    }
    for (int edge = 0; edge < WEFT_COUNT(names); edge++) {
        if (takes(p, names[edge])) {
            boundary->edges[axis] = (weft_edge)edge;
            boundary->pads[axis] = edge == WEFT_EDGE_PAD ? &zero : NULL;
            return;
        }
    }
    weft_parse_expected(p, "a boundary mode (zero, pad(value), clamp, wrap, mirror or none)");
}

void weft_parse_boundary(parser *p, boundary_syntax *boundary, int rank)
{
    weft_loc loc = p->now.loc;
    if (takes(p, "(")) {
        int count = 0;
        for (; weft_parse_more(p, count, ")"); count++)
            parse_edge(p, boundary, WEFT_MIN(count, rank - 1));
        if (count != rank)
            weft_throw_at(p->arena, WEFT_ERR_SOURCE, loc, "an array of rank %d takes one boundary mode or %d, not %d",
                          rank, rank, count);
    } else if (p->now.kind == TOKEN_NAME) {
        parse_edge(p, boundary, 0);
        for (int axis = 1; axis < rank; axis++) {
            boundary->edges[axis] = boundary->edges[0];
            boundary->pads[axis] = boundary->pads[0];
        }
    }
}

/* As a name it would be written to. */
static bool takes_keyword(parser *p, const char *keyword)
{
    static const char *const after_a_name[] = {"=", "+=", "-=", "["};
    for (int k = 0; k < WEFT_COUNT(after_a_name); k++)
        if (!strcmp(p->next.text, after_a_name[k]))
            return false;
    return takes(p, keyword);
}

static void parse_target(parser *p, line *made)
{
    if (!made->is_let || strcmp(p->next.text, "[") != 0) {
        made->target = weft_parse_term(p);
        return;
    }
    made->target = weft_parse_element(p);
    if (sees(p, "=") || !made->target->count || made->target->count > WEFT_MAX_RANK)
        return;
    boundary_syntax *boundary = WEFT_NEW(p->arena, boundary_syntax);
    weft_parse_boundary(p, boundary, made->target->count);
    made->boundary = boundary;
}

static void parse_write(parser *p, line *made)
{
    if (p->now.kind != TOKEN_NAME && !sees(p, "("))
        weft_parse_expected(p, p->now.kind == TOKEN_SIGN ? "a statement (to go on, a line must end in an operator)"
                                                         : "a statement or '}'");
    made->is_inline = !strcmp(p->next.text, "let") && takes(p, "inline");
    made->is_var = sees_declaration(p, "var") && takes(p, "var");
    made->is_let = made->is_var || ((made->is_inline || sees_declaration(p, "let")) && takes(p, "let"));
    parse_target(p, made);
    made->subtracts = !made->is_let && takes(p, "-=");
    made->adds = made->subtracts || (!made->is_let && takes(p, "+="));
    if (!made->adds)
        weft_parse_sign(p, "=");
    made->source = weft_parse_term(p);
    while (takes(p, made->ranges.count ? "," : "for")) {
        const term *range = weft_parse_range(p);
        WEFT_PUSH(p->arena, made->ranges, range);
    }
}

/* It may stand on the line after the brace. */
static bool takes_else(parser *p)
{
    parser ahead = *p;
    skip_newline(&ahead);
    if (!takes_keyword(&ahead, "else"))
        return false;
    *p = ahead;
    return true;
}

static line parse_statement(parser *p, int nesting)
{
    limit(p, p->line_count++, MAX_LINES, "statements in a kernel");
    line made = {.loc = p->now.loc};
    made.kind = takes_keyword(p, "for")     ? LINE_FOR
                : takes_keyword(p, "while") ? LINE_WHILE
                : takes_keyword(p, "if")    ? LINE_IF
                                            : LINE_WRITE;
    if (made.kind == LINE_WRITE) {
        parse_write(p, &made);
        return made;
    }
    if (nesting == WEFT_MAX_NESTING)
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, made.loc, "blocks may be nested at most %d deep", WEFT_MAX_NESTING);
    made.source = made.kind == LINE_FOR ? weft_parse_range(p) : weft_parse_term(p);
    made.body = weft_parse_block(p, nesting + 1);
    if (made.kind != LINE_IF || !takes_else(p))
        return made;
    if (sees(p, "if")) {
        line next = parse_statement(p, nesting + 1);
        WEFT_PUSH(p->arena, made.otherwise, next);
    } else {
        made.otherwise = weft_parse_block(p, nesting + 1);
    }
    return made;
}

lines weft_parse_block(parser *p, int nesting)
{
    lines body = {0};
    skip_newline(p);
    weft_parse_sign(p, "{");
    while (!takes(p, "}")) {
        line statement = parse_statement(p, nesting);
        weft_parse_line_end(p);
        WEFT_PUSH(p->arena, body, statement);
    }
    return body;
}
