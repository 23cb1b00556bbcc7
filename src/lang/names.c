/* Finds a declaration by its name. A file's own hide those that it imports, and it does not see what those import. */
#include "lang/elab.h"

typedef struct declarations { /* A kernel may share its name with a definition. */
    const file_syntax *file;
    const definition *definition;
    const weft_declared_kernel *kernel;
} declarations;

static declarations find_in(elab *e, const file_syntax *file, const char *name, weft_loc loc)
{
    declarations found = {0};
    weft_elab_spend(e, loc, file->definitions.count + file->head.kernel_count / 8);
    WEFT_EACH (declared, file->definitions)
        found.definition = strcmp(declared->name, name) == 0 ? declared : found.definition;
    for (int k = 0; k < file->head.kernel_count; k++)
        found.kernel = strcmp(file->head.kernels[k].name, name) == 0 ? &file->head.kernels[k] : found.kernel;
    found.file = found.definition || found.kernel ? file : NULL;
    return found;
}

static declarations find(elab *e, const char *name, weft_loc loc)
{
    declarations found = find_in(e, e->file, name, loc);
    for (int k = 0; found.file != e->file && k < e->file->imports.count; k++) {
        declarations other = find_in(e, e->file->imports.items[k], name, loc);
        if (other.file && found.file && other.file != found.file)
            REFUSE(e, loc, "both %.150s and %.150s declare '%s'", found.file->head.source->name,
                   other.file->head.source->name, name);
        found = other.file ? other : found;
    }
    return found;
}

const definition *weft_elab_definition(elab *e, const char *name, weft_loc loc)
{
    return find(e, name, loc).definition;
}

const weft_declared_kernel *weft_elab_kernel(elab *e, const char *name, weft_loc loc)
{
    return find(e, name, loc).kernel;
}
