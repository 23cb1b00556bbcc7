/* `const` declarations: tables of literals, and single ones. */
#include "base/number.h"
#include "lang/elab.h"

typedef struct filling {
    const definition *declared;
    weft_tensor *tensor;
    WEFT_LIST(const weft_node *) entries;
    mixture mixed; /* Of the entries, as literals. */
    int part;      /* Which of a complex entry's it takes. */
    bool has_complex;
} filling;

static void fill(elab *e, filling *f, const term *t, int axis)
{
    if (axis < f->tensor->rank) {
        int64_t count = f->tensor->dims[axis]->value.i;
        if (t->kind != TERM_LIST || t->count != count)
            REFUSE(e, t->loc, "the rows of a table must be alike: expected a list of %d", (int)count);
        for (int k = 0; k < t->count; k++)
            fill(e, f, t->parts[k], axis + 1);
        return;
    }
    value entry = weft_elab_apart(e, f->declared, t, t->loc);
    f->has_complex |= entry.is_complex;
    entry = entry.is_complex || f->part ? weft_elab_as_complex(e, entry).parts[f->part] : weft_elab_scalar(e, entry);
    if (entry.node->kind != WEFT_NODE_CONST && !e->is_check)
        REFUSE(e, t->loc, "a table's entry must be known when the kernel is compiled");
    weft_type type = weft_types[entry.node->type].is_float ? WEFT_F64 : WEFT_MAX(entry.node->type, WEFT_I64);
    entry.is_literal = true;
    f->mixed = weft_elab_mix(e, f->mixed, (mixture){type, true, weft_elab_mixture(entry).traits});
    WEFT_PUSH(e->arena, f->entries, entry.node);
}

/* The table in its literal type. It is not among the tree's tensors: its copies in the types that are read are. */
static array *make_part(elab *e, const definition *declared, int part, bool *has_complex)
{
    weft_tensor *tensor = WEFT_NEW(e->arena, weft_tensor);
    *tensor = (weft_tensor){.name = declared->name, .id = -1, .loc = declared->loc, .kind = WEFT_TENSOR_TABLE};
    if (part) /* Tables are told apart by the addresses of their names. */
        tensor->name = weft_format(e->arena, "%s", declared->name);
    for (const term *t = declared->result; t && t->kind == TERM_LIST; t = t->count ? t->parts[0] : NULL) {
        if (tensor->rank == WEFT_MAX_RANK)
            REFUSE(e, t->loc, "there may be at most %d axes", WEFT_MAX_RANK);
        tensor->origins[tensor->rank] = weft_elab_integer(e, t->loc, 0);
        tensor->dims[tensor->rank++] = weft_elab_integer(e, t->loc, t->count);
    }
    filling f = {.declared = declared, .tensor = tensor, .mixed = {WEFT_I64, true, TRAIT_BOOL}, .part = part};
    fill(e, &f, declared->result, 0);
    tensor->type = f.mixed.type;
    weft_number *numbers = WEFT_NEW_ARRAY(e->arena, weft_number, f.entries.count);
    for (int k = 0; k < f.entries.count; k++)
        numbers[k] = weft_number_cast(f.entries.items[k]->type, tensor->type, f.entries.items[k]->value);
    tensor->table = numbers;

    array *table = WEFT_NEW(e->arena, array);
    *table = (array){
        .name = declared->name, .tensor = tensor, .is_literal = true, .is_defined = true, .stored = tensor->type};
    table->traits = f.mixed.traits;
    *has_complex = f.has_complex;
    return table;
}

static value make_table(elab *e, const definition *declared)
{
    bool is_complex;
    array *table = make_part(e, declared, 0, &is_complex);
    if (is_complex) {
        array *parts[] = {table, make_part(e, declared, 1, &is_complex)};
        table = WEFT_NEW(e->arena, array);
        *table = (array){.name = declared->name, .is_defined = true, .count = 2, .is_complex = true};
        table->parts = weft_copy(e->arena, parts, 1, sizeof parts);
        weft_elab_follow_parts(e, table);
    }
    return (value){.kind = VALUE_ARRAY, .loc = declared->loc, .array = table};
}

value weft_elab_const(elab *e, const definition *declared, weft_loc loc)
{
    if (declared->result->kind != TERM_LIST)
        return weft_elab_apart(e, declared, declared->result, loc);
    weft_elab_spend(e, loc, e->tables.count);
    WEFT_EACH (known, e->tables)
        if (known->declared == declared)
            return known->value;
    value table = make_table(e, declared);
    WEFT_PUSH(e->arena, e->tables, (known_table){declared, table});
    return table;
}

const weft_tensor *weft_elab_table_in(elab *e, const weft_tensor *table, weft_type type)
{
    weft_elab_spend(e, table->loc, e->tensors.count);
    WEFT_EACH (known, e->tensors)
        if ((*known)->kind == WEFT_TENSOR_TABLE && (*known)->name == table->name && (*known)->type == type)
            return *known;
    int count = (int)weft_tensor_shape(table, NULL, NULL);
    weft_elab_spend(e, table->loc, 8 * count);
    weft_number *numbers = WEFT_NEW_ARRAY(e->arena, weft_number, count);
    for (int k = 0; k < count; k++)
        numbers[k] = weft_number_cast(table->type, type, table->table[k]);
    weft_tensor *copy = weft_copy(e->arena, table, 1, sizeof *table);
    copy->type = type;
    copy->table = numbers;
    weft_elab_add_tensor(e, copy);
    return copy;
}
