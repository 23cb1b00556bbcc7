/* A program's files: its own text, and what that imports. Each file is parsed once. */
#include "lang/parser.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MAX_FILES = 256 };

/* The build defines WEFT_SHIPPED as X(stem) for each file of kernels/. */
#define X(stem) extern const char weft_shipped_##stem[];
WEFT_SHIPPED
#undef X
#define X(stem) {#stem ".weft", weft_shipped_##stem},
static const struct shipped_file {
    const char *name, *text;
} shipped[] = {WEFT_SHIPPED};
#undef X

static known_file *add_file(weft_arena *arena, known_files *files, const char *identity, bool is_shipped)
{
    known_file *file = WEFT_NEW(arena, known_file);
    *file = (known_file){weft_format(arena, "%s", identity), is_shipped, NULL};
    WEFT_PUSH(arena, *files, file);
    return file;
}

const weft_syntax *weft_lang_parse(weft_arena *arena, const char *name, const char *text, size_t length)
{
    char real[PATH_MAX];
    known_files files = {0};
    known_file *own = add_file(arena, &files, realpath(name, real) ? real : "", false);
    weft_parse_file(arena, &files, own, weft_lex_source(arena, name, text, length));
    return &own->syntax->head;
}

static const weft_source *read_source(parser *p, weft_loc loc, const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size > WEFT_MAX_SOURCE_BYTES)
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, loc, "%s is not a plain file of at most %d bytes", path,
                      WEFT_MAX_SOURCE_BYTES);
    char *text = weft_alloc(p->arena, (size_t)facts.st_size + 1, 1);
    FILE *file = fopen(path, "rbe");
    size_t length = file ? fread(text, 1, (size_t)facts.st_size, file) : 0;
    int error = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    if (error)
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, loc, "cannot read %s: %s", path, strerror(error));
    return weft_lex_source(p->arena, path, text, length);
}

static const struct shipped_file *find_shipped(parser *p, weft_loc loc, const char *name, const char *path)
{
    weft_text names = {.arena = p->arena};
    for (int k = 0; k < WEFT_COUNT(shipped); k++) {
        if (!strcmp(shipped[k].name, name))
            return &shipped[k];
        weft_append(&names, "%s%s", k ? ", " : "", shipped[k].name);
    }
    weft_throw_at(p->arena, WEFT_ERR_SOURCE, loc, "there is no file %.200s, and Weft's own are %s", path, names.bytes);
}

const file_syntax *weft_parse_import(parser *p)
{
    if (p->now.kind != TOKEN_STRING)
        weft_parse_expected(p, "a file's name in double quotes");
    limit(p, p->files->count, MAX_FILES, "files in a program");
    token quoted = take(p);
    weft_parse_line_end(p);
    const char *name = weft_format(p->arena, "%.*s", (int)strlen(quoted.text) - 2, quoted.text + 1);
    const char *importer = p->lex.source->name, *slash = strrchr(importer, '/');
    const char *path =
        weft_format(p->arena, "%.*s%s", slash && *name != '/' ? (int)(slash + 1 - importer) : 0, importer, name);
    char real[PATH_MAX];
    bool is_beside = !p->own->is_shipped && realpath(path, real);
    const struct shipped_file *own = is_beside ? NULL : find_shipped(p, quoted.loc, name, path);
    const char *identity = own ? own->name : real;
    WEFT_EACH (known, *p->files) {
        if (strcmp((*known)->identity, identity) != 0)
            continue;
        if (!(*known)->syntax)
            weft_throw_at(p->arena, WEFT_ERR_SOURCE, quoted.loc, "an import cycle: %.200s %s", name,
                          *known == p->own ? "is this very file" : "imports this file, directly or through others");
        return (*known)->syntax;
    }
    known_file *file = add_file(p->arena, p->files, identity, own);
    weft_parse_file(p->arena, p->files, file,
                    own ? weft_lex_source(p->arena, own->name, own->text, strlen(own->text))
                        : read_source(p, quoted.loc, path));
    return file->syntax;
}
