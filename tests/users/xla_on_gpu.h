/* Calls a handler as XLA does on a GPU, with the declarations that come with JAX. */
#include <string.h>
#include <xla/ffi/api/c_api.h>

static char message[1024];

static XLA_FFI_Error *make_error(XLA_FFI_Error_Create_Args *args)
{
    return (XLA_FFI_Error *)strncpy(message, args->message, sizeof message - 1);
}

static XLA_FFI_Error *get_stream(XLA_FFI_Stream_Get_Args *args)
{
    args->stream = args->ctx;
    return NULL;
}

static XLA_FFI_Error *get_device(XLA_FFI_DeviceOrdinal_Get_Args *args)
{
    args->device_ordinal = 0;
    return NULL;
}

const char *call_handler(XLA_FFI_Handler *handler, void *stream, int64_t *words, size_t word_count, void *x, void *y,
                         int64_t length)
{
    const XLA_FFI_Api api = {.struct_size = XLA_FFI_Api_STRUCT_SIZE,
                             .XLA_FFI_Error_Create = make_error,
                             .XLA_FFI_Stream_Get = get_stream,
                             .XLA_FFI_DeviceOrdinal_Get = get_device};
    XLA_FFI_Buffer input = {.dtype = XLA_FFI_DataType_F32, .data = x, .rank = 1, .dims = &length}, output = input;
    XLA_FFI_Array attribute = {XLA_FFI_DataType_S64, word_count, words};
    output.data = y;
    XLA_FFI_CallFrame frame = {
        .api = &api,
        .ctx = stream,
        .stage = XLA_FFI_ExecutionStage_EXECUTE,
        .args = {.size = 1, .args = (void *[]){&input}},
        .rets = {.size = 1, .rets = (void *[]){&output}},
        .attrs = {.size = 1, .types = (XLA_FFI_AttrType[]){XLA_FFI_AttrType_ARRAY}, .attrs = (void *[]){&attribute}}};
    return (const char *)handler(&frame);
}
