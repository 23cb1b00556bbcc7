/* The MDH generator's demonstration: `weft emit linalg.weft matmul --to mdh -o .` under its old name. */
#include "npy/outputs.h"

#include <stdio.h>
#include <string.h>
#include <weft/mdh.h>

extern const char linalg_text[];

static weft_status save(const weft_mdh_sources *sources, weft_diag *diag)
{
    const char *const files[][2] = {
        {"matmul_1.cu", sources->first}, {"matmul_2.cu", sources->second}, {"test_matmul.cu", sources->test}};
    weft_outputs outputs = {0};
    weft_status status = WEFT_OK;
    for (int k = 0; k < 3 && !status; k++)
        status = weft_outputs_add(&outputs, files[k][0], &(weft_bytes){files[k][1], strlen(files[k][1])}, 1, diag);
    return weft_outputs_finish(&outputs, status, diag);
}

int main(int count, char **words)
{
    if (count > 1) {
        int asks = strcmp(words[1], "--help") == 0;
        fputs("Usage: matmul\nWrites matmul_1.cu, matmul_2.cu and test_matmul.cu to the current folder.\n",
              asks ? stdout : stderr);
        return asks ? 0 : 2;
    }
    weft_diag diag;
    weft_program *program;
    weft_mdh *mdh = NULL;
    weft_status status = weft_program_parse("linalg.weft", linalg_text, strlen(linalg_text), &program, &diag);
    if (!status && !(status = weft_mdh_create(program, "matmul", NULL, &mdh, &diag)))
        status = save(weft_mdh_describe(mdh), &diag);
    if (status)
        fprintf(stderr, "matmul: error: %s\n", diag.message);
    weft_mdh_destroy(mdh);
    weft_program_destroy(program);
    return status ? 1 : 0;
}
