/* A custom call has one attribute, an array of words: the key of its kernel, and then a `recorded` for each parameter.
 * Its operands are the input arrays, and its results the outputs, both in the order of the parameters. The handler runs
 * on XLA's threads, and never enters Python. */
#include "python/xla.h"

#include "python/kernel.h"
#include "python/xla_ffi.h"

#include <stdatomic.h>

typedef struct recorded {
    int32_t kind;
    int16_t type, is_output;
    double real;
    int64_t integer;
} recorded;

/* These last as long as the process, since nothing tells when a compiled function is gone. */
typedef struct offer {
    const struct offer *next;
    int64_t key;
    int gpu; /* -1 for the CPU. */
    int count, input_count;
    weft_family *family;
} offer;

static _Atomic(const offer *) offers;

static void *fail(const xla_frame *frame, int code, const char *message)
{
    return frame->api->make_error(&(xla_new_error){{sizeof(xla_new_error), NULL}, message, code});
}

static bool take_arguments(const xla_frame *frame, const offer *kernel, const char *records, weft_argument *arguments)
{
    int64_t inputs = 0, outputs = 0;
    for (int p = 0; p < kernel->count; p++) {
        recorded r;
        memcpy(&r, records + p * sizeof r, sizeof r);
        arguments[p] = (weft_argument){.kind = r.kind, .real = r.real, .integer = r.integer};
        if (r.kind != WEFT_DENSE)
            continue;
        inputs += p < kernel->input_count; /* One that is updated shares its buffer with its result. */
        outputs += r.is_output;
        if (inputs > frame->inputs.count || outputs > frame->outputs.count)
            return false;
        const xla_buffer *buffer = r.is_output ? frame->outputs.items[outputs - 1] : frame->inputs.items[inputs - 1];
        arguments[p] = weft_argument_array(buffer->data, r.type, (int)buffer->rank, buffer->dims, NULL);
    }
    return true;
}

static void *run(const xla_frame *frame, int gpu, void *stream)
{
    const xla_array *words = frame->attributes.count == 1 && frame->attributes.kinds[0] == XLA_ARRAY_ATTRIBUTE
                                 ? frame->attributes.values[0]
                                 : NULL;
    const int64_t *key = words && words->type == XLA_S64 && words->count ? words->items : NULL;
    const offer *found = key ? offers : NULL;
    while (found && (found->key != *key || found->gpu != gpu))
        found = found->next;
    weft_argument arguments[WEFT_MAX_PARAMS];
    if (!found || (words->count - 1) * sizeof *key != found->count * sizeof(recorded) ||
        !take_arguments(frame, found, (const char *)(key + 1), arguments))
        return fail(frame, XLA_NOT_FOUND, "this process has not traced this call of a Weft kernel for this device");

    weft_diag diag;
    weft_kernel *kernel;
    const weft_call call = {.struct_bytes = sizeof call,
                            .arguments = arguments,
                            .argument_count = found->count,
                            .stream = stream,
                            .flags = gpu < 0 ? WEFT_CALL_WAIT : WEFT_CALL_POLL};
    weft_status status = weft_family_kernel(found->family, arguments, found->count, 0, &kernel, &diag);
    if (!status)
        status = weft_kernel_launch(kernel, &call, &diag);
    weft_kernel_destroy_later(kernel);
    switch (status) {
    case WEFT_OK: return NULL;
    case WEFT_ERR_BOUNDS: return fail(frame, XLA_OUT_OF_RANGE, diag.message);
    case WEFT_ERR_MEMORY: return fail(frame, XLA_EXHAUSTED, diag.message);
    case WEFT_ERR_DEVICE: return fail(frame, XLA_INTERNAL, diag.message);
    default: return fail(frame, XLA_INVALID_ARGUMENT, diag.message);
    }
}

/* It claims no traits: XLA may not capture it in a graph, since its first call compiles. */
static bool gives_metadata(const xla_frame *frame)
{
    const xla_extension *extension = frame->header.extension;
    if (!extension || extension->type != XLA_METADATA_EXTENSION)
        return false;
    extension->metadata->version = (xla_version){{sizeof(xla_version), NULL}, XLA_MAJOR, XLA_MINOR};
    extension->metadata->traits = 0;
    return true;
}

static void *handle_on_cpu(const xla_frame *frame)
{
    return gives_metadata(frame) ? NULL : run(frame, -1, NULL);
}

static void *handle_on_gpu(const xla_frame *frame)
{
    if (gives_metadata(frame))
        return NULL;
    if (frame->api->header.struct_bytes < sizeof *frame->api)
        return fail(frame, XLA_INTERNAL, "this release of JAX is too old to tell Weft which GPU it runs on");
    xla_query stream = {{sizeof stream, NULL}, frame->context, {NULL}}, device = stream;
    void *error = frame->api->get_stream(&stream);
    if (!error)
        error = frame->api->get_device(&device);
    return error ? error : run(frame, device.device, stream.stream);
}

PyObject *weft_py_xla_handler(PyObject *module, PyObject *on_gpu)
{
    (void)module;
    return PyCapsule_New((void *)(on_gpu == Py_True ? handle_on_gpu : handle_on_cpu), NULL, NULL);
}

static weft_family *family_on(weft_py_kernel *kernel, int gpu)
{
    return weft_py_family(kernel, gpu < 0 ? (dl_device){DL_CPU, 0} : (dl_device){DL_CUDA, gpu}, gpu >= 0);
}

PyObject *weft_py_xla_offer(PyObject *module, PyObject *arguments)
{
    (void)module;
    weft_py_kernel *kernel;
    long long key;
    int gpu;
    if (!PyArg_ParseTuple(arguments, "O!iL", weft_py.kernel_type, &kernel, &gpu, &key))
        return NULL;
    weft_family *family = family_on(kernel, gpu);
    offer *made = family ? malloc(sizeof *made) : NULL;
    if (!made)
        return family ? PyErr_NoMemory() : NULL;
    Py_INCREF((PyObject *)kernel);
    *made = (offer){offers, key, gpu, kernel->count, kernel->input_count, family};
    offers = made;
    return Py_NewRef(Py_None);
}

static bool take_outline(PyObject *value, weft_argument *out)
{
    *out = (weft_argument){.kind = PyTuple_Check(value) ? WEFT_DENSE : WEFT_INTEGER};
    int64_t *d = out->dims;
    if (out->kind == WEFT_DENSE)
        out->rank = (int)PyTuple_Size(value) - 1;
    return out->kind != WEFT_DENSE ||
           PyArg_ParseTuple(value, "i|llllllll", &out->type, d, d + 1, d + 2, d + 3, d + 4, d + 5, d + 6, d + 7);
}

static PyObject *outline_param(const weft_kernel *kernel, const weft_call *inputs, int p, PyObject *value)
{
    const weft_param *param = weft_kernel_param(kernel, p);
    weft_argument argument = {0};
    weft_diag diag;
    if (value && !PyTuple_Check(value) && !weft_py_take_number(value, param, &argument))
        return NULL;
    if (weft_kernel_shape(kernel, inputs, p, argument.dims, &diag))
        return weft_py_raise(&diag), NULL;
    const recorded r = {argument.kind, (int16_t)param->type, (int16_t)param->is_output, argument.real,
                        argument.integer};
    return Py_BuildValue("ONy#", weft_py.type_names[param->type], weft_py_tuple(argument.dims, param->rank), &r,
                         (Py_ssize_t)sizeof r);
}

PyObject *weft_py_xla_outline(PyObject *module, PyObject *arguments)
{
    (void)module;
    weft_py_kernel *owner;
    PyObject *values;
    int gpu;
    weft_argument inputs[WEFT_MAX_PARAMS];
    if (!PyArg_ParseTuple(arguments, "O!iO!", weft_py.kernel_type, &owner, &gpu, &PyList_Type, &values))
        return NULL;
    for (int p = 0; p < owner->input_count; p++)
        if (!PyList_GetItem(values, p) || !take_outline(PyList_GetItem(values, p), &inputs[p]))
            return NULL;
    weft_family *family = family_on(owner, gpu);
    weft_kernel *kernel;
    weft_diag diag;
    if (!family)
        return NULL;
    if (weft_family_kernel(family, inputs, owner->input_count, 0, &kernel, &diag))
        return weft_py_raise(&diag), NULL;
    const weft_call call = {sizeof call, .arguments = inputs, .argument_count = owner->input_count};
    PyObject *params = PyTuple_New(owner->count);
    for (int p = 0; params && p < owner->count; p++) {
        PyObject *param = outline_param(kernel, &call, p, p < owner->input_count ? PyList_GetItem(values, p) : NULL);
        if (!param || PyTuple_SetItem(params, p, param) != 0)
            Py_CLEAR(params);
    }
    weft_kernel_destroy_later(kernel);
    return params;
}
