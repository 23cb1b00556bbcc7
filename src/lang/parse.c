/* A file and its declarations. */
#include "base/number.h"
#include "lang/parser.h"

enum { MAX_DECLARATIONS = 4096, MAX_PARAMS = 256 };

typedef struct signature {
    WEFT_LIST(weft_declared_param) declared;
    WEFT_LIST(param_syntax) written;
} signature;

static void parse_function_body(parser *p, definition *made)
{
    skip_newline(p);
    if (takes(p, "=")) {
        made->result = weft_parse_term(p);
        weft_parse_line_end(p);
        return;
    }
    if (!takes(p, "{"))
        weft_parse_expected(p, "'=' or '{'");
    while (sees_declaration(p, "let")) {
        limit(p, made->lets.count, MAX_LINES, "lets in a function");
        line let = {.loc = take(p).loc, .is_let = true};
        let.target = weft_parse_pattern(p);
        if (sees(p, "["))
            weft_throw_at(p->arena, WEFT_ERR_SOURCE, p->now.loc, "a let in a function takes no subscripts");
        weft_parse_sign(p, "=");
        let.source = weft_parse_term(p);
        weft_parse_line_end(p);
        WEFT_PUSH(p->arena, made->lets, let);
    }
    made->result = weft_parse_term(p);
    weft_parse_line_end(p);
    weft_parse_sign(p, "}");
}

static void parse_definition(parser *p, definition_kind kind, file_syntax *file)
{
    token name = weft_parse_name(p, "a name");
    WEFT_EACH (other, file->definitions)
        if (!strcmp(other->name, name.text))
            weft_throw_at(p->arena, WEFT_ERR_SOURCE, name.loc, "'%s' is declared twice", name.text);
    definition made = {.kind = kind, .name = name.text, .loc = name.loc, .file = file};
    if (kind == DEFINITION_CONST) {
        weft_parse_sign(p, "=");
        made.result = weft_parse_term(p);
        weft_parse_line_end(p);
    } else {
        made.params = weft_parse_patterns(p);
        if (kind == DEFINITION_REDUCER) {
            if (made.params->count != 2)
                weft_throw_at(p->arena, WEFT_ERR_SOURCE, made.params->loc, "a reducer has two parameters");
            skip_newline(p);
            weft_parse_sign(p, "from");
            made.identity = weft_parse_term(p);
        }
        parse_function_body(p, &made);
    }
    WEFT_PUSH(p->arena, file->definitions, made);
}

static void parse_type(parser *p, weft_declared_param *declared, param_syntax *written)
{
    token type = weft_parse_name(p, "a type");
    written->type_loc = type.loc;
    if (*type.text >= 'A' && *type.text <= 'Z')
        declared->type_variable = type.text;
    else if (!weft_type_parse(type.text, &declared->type))
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, type.loc,
                      "unknown type '%s'; the types are " WEFT_TYPE_NAMES ", and a type variable is capitalised",
                      type.text);
    if (!takes(p, "["))
        return;
    if (sees(p, "]"))
        weft_parse_expected(p, "a dim (a scalar has no brackets)");
    for (; weft_parse_more(p, declared->rank, "]"); declared->rank++) {
        limit(p, declared->rank, WEFT_MAX_RANK, "axes");
        weft_loc start = p->now.loc;
        written->dims[declared->rank] = weft_parse_term(p);
        declared->dims[declared->rank] =
            weft_format(p->arena, "%.*s", (int)(p->taken_end - start.offset), start.source->text + start.offset);
    }
    weft_parse_boundary(p, &written->boundary, declared->rank);
}

static bool same_term(const term *a, const term *b)
{
    bool same = a->kind == b->kind && a->count == b->count && !strcmp(a->name, b->name);
    for (int k = 0; same && k < a->count; k++)
        same = same_term(a->parts[k], b->parts[k]);
    return same;
}

static bool same_type(const signature *s, int first, const weft_declared_param *declared, const param_syntax *written)
{
    const weft_declared_param *input = &s->declared.items[first];
    bool same = input->rank == declared->rank && input->type == declared->type &&
                !strcmp(input->type_variable ? input->type_variable : "",
                        declared->type_variable ? declared->type_variable : "");
    for (int axis = 0; same && axis < input->rank; axis++)
        same = same_term(s->written.items[first].dims[axis], written->dims[axis]) && !written->boundary.edges[axis];
    return same;
}

static void parse_param(parser *p, signature *s, int output_position)
{
    bool is_output = output_position >= 0;
    limit(p, s->declared.count, MAX_PARAMS, "parameters");
    token name = weft_parse_name(p, "a parameter's name");
    weft_declared_param declared = {.name = name.text,
                                    .loc = name.loc,
                                    .is_input = !is_output,
                                    .is_output = is_output,
                                    .output_position = output_position};
    param_syntax written = {0};
    bool has_type = takes(p, ":");
    if (has_type)
        parse_type(p, &declared, &written);
    for (int k = 0; k < s->declared.count; k++) {
        weft_declared_param *other = &s->declared.items[k];
        if (strcmp(other->name, name.text) != 0)
            continue;
        if (!is_output || other->is_output)
            weft_throw_at(p->arena, WEFT_ERR_SOURCE, name.loc, "'%s' is declared twice", name.text);
        if (has_type && !same_type(s, k, &declared, &written))
            weft_throw_at(p->arena, WEFT_ERR_SOURCE, name.loc,
                          "'%s' is updated in place, so it keeps its type, dims and modes; give only its name here",
                          name.text);
        other->is_output = true;
        other->output_position = output_position;
        return;
    }
    if (!has_type)
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, name.loc, "'%s' needs a type, as in '%s: f32[N]'", name.text,
                      name.text);
    WEFT_PUSH(p->arena, s->declared, declared);
    WEFT_PUSH(p->arena, s->written, written);
}

static void parse_params(parser *p, signature *s, bool are_outputs)
{
    weft_parse_sign(p, "(");
    if (are_outputs && sees(p, ")"))
        weft_parse_expected(p, "an output");
    for (int count = 0; weft_parse_more(p, count, ")"); count++)
        parse_param(p, s, are_outputs ? count : -1);
    skip_newline(p);
}

static weft_declared_kernel parse_kernel(parser *p, const file_syntax *file)
{
    token name = weft_parse_name(p, "the kernel's name");
    signature s = {0};
    parse_params(p, &s, false);
    weft_parse_sign(p, "->");
    parse_params(p, &s, true);
    p->line_count = 0;
    kernel_syntax *syntax = WEFT_NEW(p->arena, kernel_syntax);
    *syntax = (kernel_syntax){.file = file, .params = s.written.items, .body = weft_parse_block(p, 0)};
    return (weft_declared_kernel){name.text, name.loc, s.declared.count, s.declared.items, syntax};
}

void weft_parse_file(weft_arena *arena, known_files *files, known_file *own, const weft_source *source)
{
    file_syntax *file = WEFT_NEW(arena, file_syntax);
    parser p = {
        .arena = arena, .files = files, .own = own, .lex = {.arena = arena, .source = source, .continues = true}};
    p.now = weft_lex_next(&p.lex);
    p.next = weft_lex_next(&p.lex);

    WEFT_LIST(weft_declared_kernel) kernels = {0};
    for (; p.now.kind != TOKEN_END; skip_newline(&p)) {
        limit(&p, kernels.count + file->definitions.count + file->imports.count, MAX_DECLARATIONS,
              "declarations in a file");
        if (takes(&p, "kernel")) {
            weft_declared_kernel kernel = parse_kernel(&p, file);
            WEFT_EACH (other, kernels)
                if (!strcmp(other->name, kernel.name))
                    weft_throw_at(arena, WEFT_ERR_SOURCE, kernel.loc, "'%s' is declared twice", kernel.name);
            WEFT_PUSH(arena, kernels, kernel);
        } else if (takes(&p, "fn")) {
            parse_definition(&p, DEFINITION_FN, file);
        } else if (takes(&p, "reducer")) {
            parse_definition(&p, DEFINITION_REDUCER, file);
        } else if (takes(&p, "const")) {
            parse_definition(&p, DEFINITION_CONST, file);
        } else if (takes(&p, "import")) {
            const file_syntax *imported = weft_parse_import(&p);
            WEFT_PUSH(arena, file->imports, imported);
        } else {
            weft_parse_expected(&p, "'kernel', 'fn', 'reducer', 'const' or 'import'");
        }
    }
    file->head = (weft_syntax){source, kernels.count, kernels.items};
    own->syntax = file;
}

const weft_declared_kernel *weft_lang_find(weft_arena *arena, const weft_syntax *syntax, const char *name)
{
    weft_text names = {.arena = arena};
    for (int k = 0; k < syntax->kernel_count; k++) {
        if (name ? !strcmp(syntax->kernels[k].name, name) : syntax->kernel_count == 1)
            return &syntax->kernels[k];
        weft_append(&names, "%s%s", k ? ", " : "", syntax->kernels[k].name);
    }
    if (!syntax->kernel_count)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "%s has no kernel", syntax->source->name);
    if (name)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "%s has no kernel '%s'; it has %s", syntax->source->name, name,
                   names.bytes);
    weft_throw(arena, WEFT_ERR_ARGUMENT, "%s has several kernels; name one of %s", syntax->source->name, names.bytes);
}
