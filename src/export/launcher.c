/* A launcher's source: the checks of a call, and then the plan's launches. */
#include "export/launcher.h"

#include <inttypes.h>
#include <string.h>

extern const char weft_host_common[], weft_host_cpu[], weft_host_gpu[], weft_host_graph[], weft_host_tensor_map[],
    weft_host_opencl[];

/* In a template, $ is the kernel's name and @ the prefix of the GPU runtime's names. */
static void put_template(weft_text *out, const weft_launcher *l, const char *text)
{
    const char *runtime = l->dialect == WEFT_DIALECT_HIP ? "hip" : "cuda";
    weft_append(out, "\n");
    while (*text) {
        int plain = (int)strcspn(text, "$@");
        weft_append(out, "%.*s%s", plain, text, text[plain] == '$' ? l->tree->name : text[plain] ? runtime : "");
        text += plain + (text[plain] != 0);
    }
}

static void put_size_checks(weft_text *out, const weft_launcher *l)
{
    const weft_tree *tree = l->tree;
    for (int k = 0; k < tree->size_count; k++)
        weft_append(out, "    if (size_%s < 0)\n        return \"the size %s is negative\";\n", tree->size_names[k],
                    tree->size_names[k]);
    for (int k = 0; k < tree->requirement_count; k++)
        weft_append(out, "    if (!%s)\n        return %s;\n", weft_spell_dim(l, tree->requirements[k].holds),
                    weft_spell_string(l->arena, tree->requirements[k].message));
}

static const char *spell_scalar(const weft_launcher *l, const weft_tensor *param, int part)
{
    return param->is_complex ? weft_format(l->arena, "%s_%s", part ? "imag" : "real", param->name)
                             : weft_export_param(l->arena, param);
}

static void put_array_checks(weft_text *out, const weft_launcher *l)
{
    for (int k = 0; k < l->tree->param_count; k++) { /* No launch may need it. */
        const weft_tensor *param = l->tree->tensors[k];
        for (int part = 0; weft_is_scalar_input(param) && part <= param->is_complex; part++)
            weft_append(out, "    (void)%s;\n", spell_scalar(l, param, part));
    }
    weft_append(out, "    const weft_host_array arrays[] = {\n");
    for (int k = 0; k < l->tree->param_count; k++) {
        const weft_tensor *param = l->tree->tensors[k];
        const char *name = weft_export_param(l->arena, param);
        if (!weft_is_scalar_input(param))
            weft_append(out, "        WEFT_HOST_ARRAY(%s, %s, %d, %d),\n", name, weft_spell_bytes(l, param),
                        weft_declared_rank(param) ? WEFT_FULL_ALIGN_BYTES : weft_types[param->type].bytes,
                        param->is_output);
    }
    weft_append(out,
                "        WEFT_HOST_ARRAY(workspace, %s, %d, 1)};\n"
                "    const char *error = weft_host_check(arrays, sizeof arrays / sizeof *arrays);\n",
                weft_spell_size(l, l->plan->workspace_bytes),
                l->dialect == WEFT_DIALECT_C ? WEFT_HOST_BASE_ALIGN_BYTES : WEFT_GPU_BASE_ALIGN_BYTES);
}

const char *weft_spell_home(const weft_launcher *l, weft_place place)
{
    if (place.param >= 0)
        return weft_format(l->arena, "weft_host_place(%s, 0)",
                           weft_export_param(l->arena, l->tree->tensors[place.param]));
    return weft_format(l->arena, "weft_host_place(workspace, %s)",
                       place.offset_bytes ? weft_spell_size(l, place.offset_bytes) : "0");
}

static void put_tensor_map(weft_text *out, const weft_launcher *l, const weft_plan_arg *arg, int k)
{
    const weft_tensor_map *map = arg->map;
    const weft_type_info *type = &weft_types[map->type];
    const char *kind = map->type == WEFT_BF16                ? "BFLOAT"
                       : type->is_float && type->bytes > 1   ? "FLOAT"
                       : type->is_signed && type->bytes >= 4 ? "INT"
                                                             : "UINT";
    weft_append(out, "        CUtensorMap value%d;\n        const weft_host_axis axes%d[] = {\n", k, k);
    for (int axis = 0; axis < map->rank; axis++)
        weft_append(out, "            {%s, %s, %d, %d},\n", weft_spell_size(l, map->dims[axis]),
                    axis ? weft_spell_size(l, map->stride_bytes[axis]) : "0", map->box[axis], map->steps[axis]);
    weft_append(out,
                "        };\n        if ((error = weft_host_encode(&value%d, %s, CU_TENSOR_MAP_DATA_TYPE_%s%d,\n"
                "                                      axes%d, %d, CU_TENSOR_MAP_SWIZZLE_%s)))\n"
                "            return error;\n",
                k, weft_spell_place(l, arg->place), kind, 8 * type->bytes, k, map->rank,
                map->swizzle_bytes ? weft_format(l->arena, "%dB", map->swizzle_bytes) : "NONE");
}

/* Writes what the argument needs first, and gives its entry in the list. */
static const char *put_argument(weft_text *out, const weft_launcher *l, const weft_plan_arg *arg, int k)
{
    switch (arg->kind) {
    case WEFT_ARG_POINTER: return weft_spell_place(l, arg->place);
    case WEFT_ARG_FAULT: return "weft_host_place(flag, 0)";
    case WEFT_ARG_SIZE: return weft_format(l->arena, "WEFT_HOST_VALUE(size_%s)", l->tree->size_names[arg->size]);
    case WEFT_ARG_SLAB: return "WEFT_HOST_VALUE(slab)";
    case WEFT_ARG_TURN: return weft_format(l->arena, "WEFT_HOST_VALUE(turn%d)", arg->size);
    case WEFT_ARG_TENSOR_MAP: put_tensor_map(out, l, arg, k); break;
    case WEFT_ARG_SCALAR: {
        const weft_tensor *param = l->tree->tensors[arg->place.param];
        weft_append(out, "        const %s value%d = %s;\n", weft_spell_host_type(weft_types[param->type].wide), k,
                    spell_scalar(l, param, arg->part));
    }
    }
    return weft_format(l->arena, "WEFT_HOST_VALUE(value%d)", k);
}

void weft_put_launch(weft_text *out, const weft_launcher *l, int position)
{
    const weft_plan_launch *launch = &l->plan->launches[position];
    const char *blocks = weft_spell_size(l, launch->blocks);
    weft_text list = {.arena = l->arena};
    weft_append(out, "    if (!error && %s > 0) {\n", blocks);
    for (int k = 0; k < launch->arg_count; k++)
        weft_append(&list, "%s\n            %s", k ? "," : "", put_argument(out, l, &launch->args[k], k));
    weft_append(out, "        weft_host_arg args[] = {%s};\n        error = weft_host_%s(",
                list.length ? list.bytes : "WEFT_HOST_VALUE(error)", weft_records_graphs(l) ? "enqueue" : "start");
    if (l->dialect == WEFT_DIALECT_C)
        weft_append(out, "%s", launch->entry);
    else if (l->dialect == WEFT_DIALECT_OPENCL)
        weft_append(out, "program, %d, %s, %d", position, blocks, launch->threads);
    else
        weft_append(out, "(const void *)%s, %s, %d, %" PRId64 ", %s", launch->entry, blocks, launch->threads,
                    launch->shared_bytes, weft_records_graphs(l) ? "&course" : "stream");
    weft_append(out, ", args, %d);\n    }\n", launch->arg_count);
}

static void put_functions(weft_text *out, const weft_launcher *l)
{
    static const char *const flags[] = {
        [WEFT_DIALECT_C] = "    int32_t flag[1] = {0};\n",
        [WEFT_DIALECT_CUDA] = "    void *flag = NULL;\n    error = error ? error : weft_host_find_flag(&flag);\n",
        [WEFT_DIALECT_OPENCL] = "    const cl_mem flag = program->flag;\n"};
    const weft_plan *plan = l->plan;
    weft_append(out, "\n%s\n{\n", weft_workspace_signature(l));
    for (int k = 0; k < l->tree->size_count; k++)
        weft_append(out, "    (void)size_%s;\n", l->tree->size_names[k]);
    weft_append(out, "    return (size_t)weft_host_max(%s, 0);\n}\n\n%s\n{\n",
                weft_spell_size(l, plan->workspace_bytes), weft_launch_signature(l));
    put_size_checks(out, l);
    put_array_checks(out, l);
    if (plan->fault_count)
        weft_append(out, "%s", flags[l->dialect == WEFT_DIALECT_HIP ? WEFT_DIALECT_CUDA : l->dialect]);
    weft_put_course(out, l);
    weft_append(out, "    return %s;\n}\n",
                plan->fault_count && l->dialect == WEFT_DIALECT_C ? "error ? error : weft_host_faults[*flag]"
                                                                  : "error");
}

static const char *host_code(const weft_launcher *l)
{
    const weft_plan *plan = l->plan;
    bool is_opencl = l->dialect == WEFT_DIALECT_OPENCL, has_maps = false;
    weft_text out = {.arena = l->arena}, entries = {.arena = l->arena};
    int most_args = 1;
    for (const weft_plan_launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        most_args = WEFT_MAX(most_args, launch->arg_count);
        weft_append(&entries, "\"%s\", ", launch->entry);
        for (int k = 0; k < launch->arg_count; k++)
            has_maps |= launch->args[k].kind == WEFT_ARG_TENSOR_MAP;
    }
    weft_append(&out, "/* ---- The launcher, generated by Weft ---- */\n\n#include \"%s.h\"\n\n", l->tree->name);
    weft_append(&out, "typedef %s weft_host_memory;\n", is_opencl ? "cl_mem" : "const void *");
    weft_append(&out, "enum { WEFT_HOST_ADDRESSES = %d, WEFT_HOST_MOST_ARGS = %d, WEFT_HOST_FAULTS = %d };\n",
                !is_opencl, most_args, plan->fault_count);
    weft_append(&out, "__attribute__((unused)) static const char *const weft_host_faults[] = {\n    NULL,\n");
    for (int k = 0; k < plan->fault_count; k++)
        weft_append(&out, "    %s,\n", weft_spell_string(l->arena, plan->faults[k].message));
    weft_append(&out, "};\n");
    if (is_opencl)
        weft_append(&out,
                    "static const char *const weft_host_entries[] = {%sNULL};\n"
                    "static const char weft_host_source[] =\n    %s;\n",
                    weft_text_string(&entries), weft_spell_string(l->arena, plan->source));
    put_template(&out, l, weft_host_common);
    put_template(&out, l, is_opencl ? weft_host_opencl : l->dialect == WEFT_DIALECT_C ? weft_host_cpu : weft_host_gpu);
    if (weft_records_graphs(l))
        put_template(&out, l, weft_host_graph);
    if (has_maps)
        put_template(&out, l, weft_host_tensor_map);
    weft_text functions = {.arena = l->arena};
    put_functions(&functions, l);
    weft_append(&out, "%s%s", weft_text_string(&l->long_sizes->definitions), functions.bytes);
    return out.bytes;
}

weft_files weft_export_native(weft_arena *arena, const weft_request *request, const char *schedule)
{
    const weft_launcher l = {arena, request->tree, weft_compile(arena, request, schedule), request->machine.dialect,
                             &(weft_long_sizes){.definitions.arena = arena}};
    const char *source = l.plan->source, *host = host_code(&l);
    weft_files files = {0};
    if (l.dialect == WEFT_DIALECT_OPENCL) {
        WEFT_PUSH(arena, files, (weft_file){".cl", source});
        WEFT_PUSH(arena, files, (weft_file){".c", host});
    } else if (l.dialect == WEFT_DIALECT_C) {
        const char *quiet = "#ifndef __clang__ /* Vectors are filled a lane at a time. */\n"
                            "#pragma GCC diagnostic ignored \"-Wmaybe-uninitialized\"\n#endif\n";
        WEFT_PUSH(arena, files, (weft_file){".c", weft_format(arena, "%s%s\n%s", quiet, source, host)});
    } else {
        const char *quiet = "#pragma nv_diag_suppress 68, 177 /* Masks of -1, and helpers that are not used. */\n";
        const char *both =
            weft_format(arena, "%s%s\n#if !defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)\n%s#endif\n",
                        l.dialect == WEFT_DIALECT_CUDA ? quiet : "", source, host);
        WEFT_PUSH(arena, files, (weft_file){l.dialect == WEFT_DIALECT_HIP ? ".hip" : ".cu", both});
    }
    WEFT_PUSH(arena, files, (weft_file){".h", weft_launcher_header(&l)});
    return files;
}
