/* Complex arrays. A temporary is two tensors, one for each part. A parameter of the outermost kernel is one tensor with
 * a last axis of 2, as it lies in memory. */
#include "lang/elab.h"

void weft_elab_follow_parts(elab *e, array *whole)
{
    const array *real = whole->parts[0];
    weft_tensor *tensor = whole->tensor = weft_copy(e->arena, real->tensor, 1, sizeof *tensor);
    tensor->rank = weft_declared_rank(tensor);
    tensor->is_complex = false;
    whole->stored = tensor->type = weft_complex_type(tensor->type);
    whole->is_literal = real->is_literal;
    whole->depth = WEFT_MAX(whole->depth, WEFT_MAX(real->depth, whole->parts[1]->depth));
}

static void set_parts(elab *e, array *whole, weft_tensor *const tensors[2])
{
    whole->count = 2;
    whole->parts = WEFT_NEW_ARRAY(e->arena, array *, 2);
    for (int k = 0; k < 2; k++) {
        array part = {whole->name,    tensors[k], .is_defined = true, .stored = tensors[k]->type,
                      .whole = whole, .part = k};
        whole->parts[k] = weft_copy(e->arena, &part, 1, sizeof part);
    }
    if (!e->tree.complex_loc.source)
        e->tree.complex_loc = whole->tensor->loc;
    weft_elab_follow_parts(e, whole);
}

static weft_tensor *copy_of(elab *e, const weft_tensor *tensor)
{
    return weft_copy(e->arena, tensor, 1, sizeof *tensor);
}

/* The imaginary part is read through a copy, since it has pads of its own. */
void weft_elab_interleave(elab *e, array *param)
{
    weft_tensor *tensor = param->tensor;
    if (tensor->rank == WEFT_MAX_RANK)
        REFUSE(e, tensor->loc, "a complex parameter may have at most %d axes", WEFT_MAX_RANK - 1);
    tensor->type = weft_part_type(tensor->type);
    tensor->is_complex = true;
    tensor->origins[tensor->rank] = weft_elab_integer(e, tensor->loc, 0);
    tensor->dims[tensor->rank++] = weft_elab_integer(e, tensor->loc, 2);
    set_parts(e, param, (weft_tensor *[]){tensor, copy_of(e, tensor)});
}

void weft_elab_share_parts(elab *e, array *param, const array *given)
{
    for (int k = 0; k < 2; k++)
        given->parts[k]->is_read = true;
    set_parts(e, param, (weft_tensor *[]){copy_of(e, given->parts[0]->tensor), copy_of(e, given->parts[1]->tensor)});
}

void weft_elab_add_parts(elab *e, array *temporary)
{
    weft_tensor *tensors[2];
    for (int k = 0; k < 2; k++) {
        weft_tensor *own = copy_of(e, temporary->tensor);
        own->type = weft_part_type(own->type);
        own->name = k ? weft_format(e->arena, "%s_imag", own->name) : own->name;
        weft_elab_add_tensor(e, own);
        tensors[k] = copy_of(e, own);
    }
    set_parts(e, temporary, tensors);
}

/* As for a var whose type changes, the kernel is then elaborated again. Each part of a var has a number. */
static void note_complex_var(elab *e, const array *var)
{
    WEFT_EACH (known, e->var_types)
        known->number += known->number > var->var_number;
    WEFT_PUSH(e->arena, e->var_types, (var_type){var->var_number, {WEFT_F64, true, 0}, true});
}

value weft_elab_first_of_var(elab *e, value v)
{
    WEFT_EACH (known, e->var_types)
        if (known->is_complex && known->number == e->var_count + 1 && v.kind != VALUE_TUPLE)
            return weft_elab_as_complex(e, v);
    return v;
}

value weft_elab_part_for(elab *e, const array *to, value v)
{
    if (to->whole)
        return weft_elab_as_complex(e, v).parts[to->part];
    if (!v.is_complex || e->has_stand_in_types) /* In a check, its type may stand in for a complex one. */
        return weft_elab_scalar(e, v.is_complex ? v.parts[0] : v);
    if (to->var_number && to->is_literal)
        note_complex_var(e, to);
    REFUSE(e, v.loc, "this value is complex, but '%s' is real; take real(z), or make '%s' complex from the start",
           to->name, to->name);
}

int weft_elab_split_writes(elab *e, int count, weft_write *writes, array **arrays, value *sources)
{
    int total = count;
    for (int k = 0; k < count; k++) {
        array *whole = arrays[k];
        if (!whole->is_complex) {
            sources[k] = weft_elab_part_for(e, whole, sources[k]);
            continue;
        }
        if (total == WEFT_MAX_TUPLE)
            REFUSE(e, writes[k].loc, "a tuple holds at most %d numbers", WEFT_MAX_TUPLE);
        value source = whole->is_literal ? sources[k] : weft_elab_cast_value(e, sources[k], whole->tensor->type);
        const int places[] = {k, total++};
        whole->is_defined = true;
        for (int part = 1; part >= 0; part--) {
            weft_write *write = &writes[places[part]];
            *write = writes[k];
            arrays[places[part]] = whole->parts[part];
            sources[places[part]] = weft_elab_part_for(e, whole->parts[part], source);
            write->tensor = e->tensors.items[whole->parts[part]->tensor->id];
            if (write->tensor->is_complex)
                write->subscripts[write->tensor->rank - 1] = weft_elab_integer(e, write->loc, part);
        }
    }
    return total;
}
