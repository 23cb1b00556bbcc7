/* Reading a kernel's syntax. It has passed the front end's check, so this follows the same rules for names and ranges
 * and refuses next to nothing. Each write makes a new array, and a type variable counts as a float unless its values
 * are used as integers. */
#ifndef WEFT_GRAD_READER_H
#define WEFT_GRAD_READER_H

#include "grad/deriver.h"
#include "lang/syntax.h"

/* What a name of an array stands for, from one write to the next. */
typedef struct slot {
    array *shape;            /* Its name, axes, boundary modes and declared type. */
    array *now;              /* NULL until it is defined. */
    const term *declaration; /* If its type is that of the widest value that it is given. */
    bool is_parameter;
} slot;

typedef struct datum {
    const formula *scalar; /* A size that shares its name with an array has both. */
    slot *array;
    int count;
    const struct datum *parts;
} datum;

typedef struct scope {
    const char *name;
    datum datum;
    const struct scope *outer;
} scope;

typedef struct bound_type {
    const char *variable;
    const char *name; /* NULL for the type of a value that was computed. */
    bool is_float;
} bound_type;

/* The outermost kernel, or one call of another. */
typedef struct frame {
    const scope *names, *sizes;
    WEFT_LIST(bound_type) types;
} frame;

typedef struct kept_function {
    const definition *declared;
    const frame *frame;
    uint64_t floats;    /* A bit for each argument. */
    function *function; /* NULL if it must be expanded. */
} kept_function;

typedef struct reading {
    deriver *d;
    const file_syntax *rules;
    WEFT_LIST(kept_function) functions;
    memo tables, uses;
    /* What a later line shows of an earlier one. If it grows, the kernel is read again. */
    weft_strings integers; /* Type variables and constants. */
    memo floats;           /* Declarations. */

    frame *root, *frame;
    const file_syntax *file;
    variables indices; /* Of the statement. */
    int guards;        /* Choices around the term at hand. */
    bool is_expanding, in_target, in_dim;
} reading;

static inline datum scalar_datum(const formula *e)
{
    return (datum){.scalar = e};
}

static inline const scope *find_name(const scope *in, const char *name)
{
    while (in && strcmp(in->name, name) != 0)
        in = in->outer;
    return in;
}

static inline const scope *declare(reading *r, const scope *outer, const char *name, datum value)
{
    return weft_copy(r->d->arena, &(scope){name, value, outer}, 1, sizeof(scope));
}

/* read_term.c */
datum weft_grad_read_term(reading *r, const scope *locals, const term *t);
const formula *weft_grad_read_integer(reading *r, const scope *locals, const term *t);
void weft_grad_read_subscripts(reading *r, const scope *locals, const term *read, const array *of, const formula **at);
const definition *weft_grad_find(const file_syntax *file, const char *name, const weft_declared_kernel **callee);
const scope *weft_grad_bind_pattern(reading *r, const scope *outer, const term *pattern, datum value);
bound_type weft_grad_find_type(reading *r, const char *name);
const formula *weft_grad_convert(deriver *d, const formula *e, bound_type type);

/* read_function.c */
datum weft_grad_expand(reading *r, const definition *declared, const datum *args);
datum weft_grad_apply(reading *r, const definition *declared, const datum *args);

/* read_loop.c */
variable *weft_grad_read_index(reading *r, const scope *locals, const term *t);
variable *weft_grad_statement_index(reading *r, const term *t);
void weft_grad_note_use(reading *r, variable *index, const array *of, int axis);
void weft_grad_close_index(reading *r, variable *index);
datum weft_grad_read_loop(reading *r, const scope *locals, const term *t);

/* read_statement.c */
void weft_grad_read_modes(reading *r, array *shape, const boundary_syntax *written);
array *weft_grad_version(deriver *d, const slot *of, variables axes);      /* Without axes, it gets new ones. */
void weft_grad_assign(reading *r, slot *to, const char *sign, datum from); /* A whole array, or a scalar. */
void weft_grad_read_lines(reading *r, lines body);

/* read_kernel.c */
datum weft_grad_read_call(reading *r, const weft_declared_kernel *callee, const datum *args, const line *targets);

#endif
