#include "runtime/strided.h"

#include "base/arena.h"

#include <string.h>

enum { RUN_LENGTH = 1 << 18 };

typedef struct copying {
    const weft_strided *array;
    char *dense;
    bool to_strided;
} copying;

static void copy_run(void *data, int64_t first, int64_t end)
{
    const copying *c = data;
    const weft_strided *array = c->array;
    int64_t row = array->rank ? array->dims[array->rank - 1] : 1,
            step = array->rank ? array->strides[array->rank - 1] : 1;
    for (int64_t count; first < end; first += count) {
        count = WEFT_MIN(row - first % row, end - first);
        int64_t offset = 0, rest = first, piece = step == 1 ? count : 1;
        for (int axis = array->rank - 1; axis >= 0; rest /= array->dims[axis--])
            offset += rest % array->dims[axis] * array->strides[axis];
        for (int64_t k = 0; k < count; k += piece) {
            char *strided = array->data + (offset + k * step) * array->element_bytes;
            char *dense = c->dense + (first + k) * array->element_bytes;
            memcpy(c->to_strided ? strided : dense, c->to_strided ? dense : strided,
                   (size_t)(piece * array->element_bytes));
        }
    }
}

weft_status weft_copy_strided(const weft_strided *array, void *dense, bool to_strided, weft_watch *watch,
                              weft_diag *diag)
{
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count = array->dims[axis] ? (int64_t)((uint64_t)count * (uint64_t)array->dims[axis]) : 0;
    return weft_parallel_for(count, RUN_LENGTH, copy_run, &(copying){array, dense, to_strided}, watch, diag);
}
