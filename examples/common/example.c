#include "example.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void refuse(const example *run, const char *subject, const char *complaint)
{
    fprintf(stderr, "%s: %s\nusage: %s\n", subject, complaint, run->usage);
    exit(EXIT_BAD_CALL);
}

void require(const example *run, weft_status status)
{
    if (status != WEFT_OK) {
        fprintf(stderr, "%s\n", run->diag.message);
        exit(EXIT_FAILURE);
    }
}

void example_start(example *run, char **argv, const char *usage, int least, int most)
{
    *run = (example){.usage = usage};
    const char *target = "auto";
    char **words = argv + 1;
    if (words[0] && words[1] && strcmp(words[0], "--target") == 0) {
        target = words[1];
        words += 2;
    }
    int count = 0;
    for (; words[count]; count++)
        if (words[count][0] == '-')
            refuse(run, words[count], "not expected here");
    if (count < 1 + least || count > 1 + most)
        refuse(run, argv[0], "wrong number of arguments");
    run->words = words + 1;
    run->word_count = count - 1;
    if (weft_program_load(words[0], &run->program, &run->diag))
        refuse(run, argv[0], run->diag.message);

    weft_status status = weft_context_open(target, 0, &run->context, &run->diag);
    if (status == WEFT_ERR_DEVICE && !getenv("WEFT_REQUIRE_GPU")) {
        fprintf(stderr, "%s\n", run->diag.message);
        exit(EXIT_NO_DEVICE);
    }
    if (status == WEFT_ERR_ARGUMENT)
        refuse(run, argv[0], run->diag.message);
    require(run, status);
    require(run, weft_options_create(&run->options, &run->diag));
}

int example_finish(example *run, bool is_right)
{
    printf("%s on %s\n", is_right ? "Right" : "WRONG", weft_context_describe(run->context)->name);
    for (int k = 0; k < run->array_count; k++)
        weft_memory_free(run->context, run->arrays[k]);
    weft_options_destroy(run->options);
    weft_program_destroy(run->program);
    weft_context_destroy(run->context);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}

int64_t number_word(const example *run, int index, int64_t fallback, int64_t least, int64_t most)
{
    if (index >= run->word_count)
        return fallback;
    char *end, complaint[80];
    int64_t value = strtoll(run->words[index], &end, 10);
    if (end != run->words[index] && !*end && value >= least && value <= most)
        return value;
    snprintf(complaint, sizeof complaint, "not a whole number from %" PRId64 " to %" PRId64, least, most);
    refuse(run, run->words[index], complaint);
}

void define_number(example *run, const char *name, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    require(run, weft_options_define(run->options, name, text, &run->diag));
}

weft_kernel *make_kernel(example *run, const char *name)
{
    weft_kernel *kernel;
    if (weft_kernel_create(run->context, run->program, name, run->options, &kernel, &run->diag))
        refuse(run, name, run->diag.message);
    return kernel;
}

void *host_array(int64_t count, size_t element_bytes)
{
    void *array = calloc((size_t)count, element_bytes);
    if (!array) {
        fputs("out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return array;
}

static size_t array_bytes(const weft_argument *array)
{
    size_t bytes = (size_t)weft_type_bytes(array->type);
    for (int axis = 0; axis < array->rank; axis++)
        bytes *= (size_t)array->dims[axis];
    return bytes;
}

weft_argument device_array(example *run, weft_type type, int rank, const int64_t *dims, const void *values)
{
    assert(run->array_count < MAX_ARRAYS);
    weft_argument array = weft_argument_array(NULL, type, rank, dims, NULL);
    require(run, weft_memory_allocate(run->context, array_bytes(&array), &array.data, &run->diag));
    run->arrays[run->array_count++] = array.data;
    if (values)
        require(run, weft_memory_upload(run->context, array.data, values, array_bytes(&array), NULL, &run->diag));
    return array;
}

void download(example *run, void *to, const weft_argument *array)
{
    require(run, weft_memory_download(run->context, to, array->data, array_bytes(array), NULL, &run->diag));
}

void run_and_wait(example *run, weft_kernel *kernel, const weft_argument *arguments, int count)
{
    require(run, weft_kernel_run(kernel, arguments, count, NULL, &run->diag));
    require(run, weft_kernel_synchronize(kernel, NULL, &run->diag));
}
