/* A kernel's parameters and its body, for the outermost kernel and for those that it calls. */
#include "lang/elab.h"

array *weft_elab_param(elab *e, const weft_declared_kernel *kernel, int place)
{
    const weft_declared_param *declared = &kernel->params[place];
    weft_tensor *tensor = WEFT_NEW(e->arena, weft_tensor);
    *tensor = (weft_tensor){.name = declared->name,
                            .loc = declared->loc,
                            .kind = WEFT_TENSOR_PARAM,
                            .type = declared->type,
                            .rank = declared->rank,
                            .is_input = declared->is_input,
                            .is_output = declared->is_output};
    if (declared->type_variable)
        weft_elab_type(e, declared->type_variable, kernel->syntax->params[place].type_loc, &tensor->type);
    array *made = WEFT_NEW(e->arena, array);
    *made = (array){.name = tensor->name, .tensor = tensor, .is_defined = tensor->is_input, .stored = tensor->type};
    made->is_input_only = !tensor->is_output;
    made->traits = traits_of_data(tensor->type);
    made->is_complex = weft_is_complex(tensor->type);
    weft_type part = weft_part_type(tensor->type);
    if (weft_types[part].is_float)
        e->widest_float = WEFT_MAX(e->widest_float, weft_is_f8(part) ? WEFT_F16 : part);
    return made;
}

void weft_elab_shape(elab *e, const weft_declared_kernel *kernel, int place, weft_tensor *tensor)
{
    for (int axis = 0; axis < tensor->rank; axis++) {
        const term *written = kernel->syntax->params[place].dims[axis];
        weft_loc loc = written->loc;
        e->in_dim = true;
        const weft_node *dim = weft_elab_whole(e, weft_elab_term(e, NULL, written), "a dim");
        e->in_dim = false;
        tensor->dims[axis] = weft_elab_dim(e, loc, dim, "a dim");
        tensor->origins[axis] = weft_elab_integer(e, loc, 0);
        if (dim->kind != WEFT_NODE_SIZE)
            weft_elab_require(e, loc, WEFT_OP_LE, tensor->origins[axis], dim,
                              weft_format(e->arena, "the dim %s of '%s' is negative", kernel->params[place].dims[axis],
                                          kernel->params[place].name));
    }
}

void weft_elab_boundary(elab *e, array *of, const boundary_syntax *written)
{
    weft_tensor *tensor = of->tensor;
    if (of->is_complex) {
        for (int k = 0; k < 2; k++)
            weft_elab_boundary(e, of->parts[k], written);
        weft_elab_follow_parts(e, of);
        return;
    }
    for (int axis = 0; axis < weft_declared_rank(tensor); axis++) {
        const term *pad = written->pads[axis];
        tensor->edges[axis] = written->edges[axis];
        tensor->pads[axis] = pad && axis && pad == written->pads[axis - 1] ? tensor->pads[axis - 1] : NULL;
        if (!pad || tensor->pads[axis])
            continue;
        value v = weft_elab_part_for(e, of, weft_elab_term(e, NULL, pad));
        v = tensor->kind == WEFT_TENSOR_PARAM ? v : weft_elab_steady(e, "pad", v);
        tensor->pads[axis] = weft_elab_convert(e, v, tensor->type);
        of->depth = WEFT_MAX(of->depth, facts_of(tensor->pads[axis])->depth);
    }
}

static void declare_param(elab *e, const weft_declared_param *declared, value param)
{
    if (!declared->rank && weft_elab_symbol(e, declared->name)->is_size)
        REFUSE(e, declared->loc, "'%s' is a dim, so it cannot be a scalar too; a size is usable as a value",
               declared->name);
    e->kernel_scope = weft_elab_declare(e, e->kernel_scope, declared->name, param);
}

void weft_elab_body(elab *e, const weft_declared_kernel *kernel, const value *params)
{
    const weft_declared_param *declared = kernel->params;
    e->kernel_scope = NULL;
    /* A pad sees only the scalars that never change. */
    for (int k = 0; k < kernel->param_count; k++)
        if (!declared[k].rank && !declared[k].is_output)
            declare_param(e, &declared[k], params[k]);
    for (int k = 0; k < kernel->param_count; k++)
        if (declared[k].rank)
            weft_elab_boundary(e, params[k].array, &kernel->syntax->params[k].boundary);
    for (int k = 0; k < kernel->param_count; k++)
        if (declared[k].rank || declared[k].is_output)
            declare_param(e, &declared[k], params[k]);

    int first = e->statements.count;
    weft_elab_lines(e, kernel->syntax->body);
    for (int k = 0; k < kernel->param_count; k++) {
        if (!declared[k].is_output || params[k].array->is_defined)
            continue;
        for (int at = first; at < e->statements.count; at++)
            if (e->statements.items[at].writes->tensor->id == params[k].array->tensor->id)
                REFUSE(e, declared[k].loc, "the output '%s' is defined only in a block that may not run",
                       declared[k].name);
        REFUSE(e, declared[k].loc, "the output '%s' is never defined", declared[k].name);
    }
}
