/* Wording that several commands share. */
#include "cli/job.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

const char *shape_text(char text[SHAPE_TEXT_BYTES], weft_type type, int rank, const int64_t *dims,
                       const char *const *dim_texts)
{
    snprintf(text, SHAPE_TEXT_BYTES, "%s", weft_type_name(type));
    for (int axis = 0; axis < rank; axis++) {
        char number[24];
        size_t length = strlen(text);
        snprintf(number, sizeof number, "%" PRId64, dims[axis]);
        snprintf(text + length, SHAPE_TEXT_BYTES - length, "%c%s%s", axis ? ',' : '[',
                 dims[axis] < 0 ? dim_texts[axis] : number, axis == rank - 1 ? "]" : "");
    }
    return text;
}

static void print_params(const weft_kernel *kernel, bool outputs)
{
    const char *separator = "";
    const weft_param *param;
    for (int p = 0; (param = weft_kernel_param(kernel, p)); p++) {
        char shape[SHAPE_TEXT_BYTES];
        if (outputs ? param->is_output : param->is_input) {
            printf("%s%s: %s", separator, param->name,
                   shape_text(shape, param->type, param->rank, param->dims, param->dim_texts));
            separator = ", ";
        }
    }
}

void print_heading(const job *work)
{
    const weft_context_info *device = weft_context_describe(work->context);
    printf("kernel     %s(", weft_kernel_name(work->kernel));
    print_params(work->kernel, false);
    printf(") -> (");
    print_params(work->kernel, true);
    printf(")\ndevice     %s (%s, %s)\n", device->name, device->target, device->index < 0 ? "by name" : device->arch);
}

const char *origin_name(weft_schedule_origin origin)
{
    return origin == WEFT_SCHEDULE_TUNED ? "tuned" : origin == WEFT_SCHEDULE_GIVEN ? "given" : "default";
}

void print_check(const check_result *found)
{
    const weft_verdict *verdict = &found->verdict;
    bool has_passed = !found->doubt.status;
    int64_t others = verdict->elements - verdict->compared - verdict->agreed;
    printf("check      %s%s", has_passed ? "passed: " : found->doubt.message, has_passed ? "" : "; ");
    if (!verdict->elements)
        printf("the outputs have no elements");
    else if (verdict->compared || !verdict->agreed)
        printf("%" PRId64 " of %" PRId64 " elements compared with the interpreter", verdict->compared,
               verdict->elements);
    else
        printf("%" PRId64 " of %" PRId64 " elements agree with a second schedule%s", verdict->agreed, verdict->elements,
               has_passed ? "; the interpreter would take too long for any" : "");
    if (verdict->compared && verdict->agreed)
        printf(", and %" PRId64 " more agree with a second schedule", verdict->agreed);
    if (verdict->compared)
        printf("; the largest error is %.2g of its tolerance", verdict->worst);
    if (others && has_passed)
        printf("; %" PRId64 " may differ by rounding or the order of writes", others);
    putchar('\n');
}

weft_status print_json_value(json_t *value, weft_diag *diag)
{
    enum { DIGITS = 7 };
    int failed = json_dumpf(value, stdout, JSON_REAL_PRECISION(DIGITS));
    json_decref(value);
    putchar('\n');
    return failed ? weft_fail(diag, WEFT_ERR_FILE, "cannot write the result as JSON") : WEFT_OK;
}
