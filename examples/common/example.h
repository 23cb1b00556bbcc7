/* What the examples share: their command line, and short forms of the API's calls that end the program on a failure. */
#ifndef WEFT_EXAMPLES_EXAMPLE_H
#define WEFT_EXAMPLES_EXAMPLE_H

#include <stdbool.h>
#include <weft/weft.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { EXIT_BAD_CALL = 2, EXIT_NO_DEVICE = 77, MAX_ARRAYS = 16 };

typedef struct example {
    const char *usage;
    char **words; /* The arguments after the .weft file, up to a NULL. */
    int word_count;
    weft_diag diag;
    weft_context *context;
    weft_program *program;
    weft_options *options;
    void *arrays[MAX_ARRAYS]; /* On the device. */
    int array_count;
} example;

/* Reads `[--target TARGET] FILE.weft WORD...`, with least to most words, loads the file and opens the device. */
void example_start(example *run, char **argv, const char *usage, int least, int most);
int example_finish(example *run, bool is_right); /* Prints the verdict, frees all, and returns the exit status. */

_Noreturn void refuse(const example *run, const char *subject, const char *complaint); /* Prints the usage too. */
void require(const example *run, weft_status status); /* The call must have been given &run->diag. */

/* A word of the command line as a whole number, or the fallback if it is absent. */
int64_t number_word(const example *run, int index, int64_t fallback, int64_t least, int64_t most);
void define_number(example *run, const char *name, int64_t value);
weft_kernel *make_kernel(example *run, const char *name);

void *host_array(int64_t count, size_t element_bytes); /* Zeros, for free(). */
/* A dense array on the device, which example_finish frees. `values` may be NULL. */
weft_argument device_array(example *run, weft_type type, int rank, const int64_t *dims, const void *values);
void download(example *run, void *to, const weft_argument *array);
void run_and_wait(example *run, weft_kernel *kernel, const weft_argument *arguments, int count);

#endif
