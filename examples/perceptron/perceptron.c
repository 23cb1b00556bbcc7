/* Inference with a 784-128-10 perceptron whose weights are random, compared with plain C in double precision. */
#include "../common/example.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 784, HIDDEN = 128, CLASSES = 10 };
enum { X, W1, B1, W2, B2, CHANCE, LABEL, PARAMS }; /* The kernel's parameters. */
static const double tolerance = 1e-4;

/* Uniform in [-scale, scale). */
static float *random_array(int64_t count, double scale, uint64_t *state)
{
    float *values = host_array(count, sizeof *values);
    for (int64_t k = 0; k < count; k++) {
        *state = *state * 6364136223846793005U + 1442695040888963407U;
        values[k] = (float)(scale * ((double)(*state >> 40) * 0x1p-23 - 1));
    }
    return values;
}

static void infer_in_c(float *const *inputs, int64_t sample, double chances[CLASSES])
{
    double hidden[HIDDEN], total = 0;
    for (int h = 0; h < HIDDEN; h++) {
        double sum = inputs[B1][h];
        for (int i = 0; i < INPUTS; i++)
            sum += (double)inputs[X][sample * INPUTS + i] * inputs[W1][h * INPUTS + i];
        hidden[h] = fmax(sum, 0);
    }
    for (int c = 0; c < CLASSES; c++) {
        double score = inputs[B2][c];
        for (int h = 0; h < HIDDEN; h++)
            score += hidden[h] * inputs[W2][c * HIDDEN + h];
        total += chances[c] = exp(score);
    }
    for (int c = 0; c < CLASSES; c++)
        chances[c] /= total;
}

static bool is_sample_right(float *const *inputs, int64_t sample, const float *chances, int32_t label)
{
    double expected[CLASSES];
    infer_in_c(inputs, sample, expected);
    bool is_right = label >= 0 && label < CLASSES;
    for (int c = 0; is_right && c < CLASSES; c++) /* Of two classes that nearly tie, either may win. */
        is_right = fabs(chances[c] - expected[c]) <= tolerance && expected[c] <= expected[label] + tolerance;
    return is_right;
}

int main(int argc, char **argv)
{
    (void)argc;
    example run;
    example_start(&run, argv, "perceptron [--target TARGET] perceptron.weft [BATCH]", 0, 1);
    int64_t batch = number_word(&run, 0, 500, 1, 1 << 20);
    const struct {
        const char *name;
        int rank;
        int64_t dims[2];
        double scale;
    } shapes[] = {[X] = {"X", 2, {batch, INPUTS}, 1},
                  [W1] = {"W1", 2, {HIDDEN, INPUTS}, sqrt(6.0 / INPUTS)},
                  [B1] = {"b1", 1, {HIDDEN, 1}, 0.1},
                  [W2] = {"W2", 2, {CLASSES, HIDDEN}, sqrt(6.0 / HIDDEN)},
                  [B2] = {"b2", 1, {CLASSES, 1}, 0.1}};

    uint64_t seed = 1;
    float *inputs[COUNT(shapes)];
    weft_argument arguments[PARAMS];
    for (int p = 0; p < COUNT(shapes); p++) {
        const int64_t *dims = shapes[p].dims;
        inputs[p] = random_array(dims[0] * dims[1], shapes[p].scale, &seed);
        arguments[p] = device_array(&run, WEFT_F32, shapes[p].rank, dims, inputs[p]);
        require(&run, weft_options_input(run.options, shapes[p].name, WEFT_F32, shapes[p].rank, dims, &run.diag));
    }
    const int64_t output_dims[] = {batch, CLASSES};
    arguments[CHANCE] = device_array(&run, WEFT_F32, 2, output_dims, NULL);
    arguments[LABEL] = device_array(&run, WEFT_I32, 1, output_dims, NULL);
    weft_kernel *infer = make_kernel(&run, "infer");
    run_and_wait(&run, infer, arguments, PARAMS);
    weft_kernel_destroy(infer);

    float *chances = host_array(batch * CLASSES, sizeof *chances);
    int32_t *labels = host_array(batch, sizeof *labels);
    download(&run, chances, &arguments[CHANCE]);
    download(&run, labels, &arguments[LABEL]);
    int right = 0;
    for (int64_t n = 0; n < batch; n++)
        right += is_sample_right(inputs, n, chances + n * CLASSES, labels[n]);
    printf("%d of %d samples have the right class, and every chance within %g\n", right, (int)batch, tolerance);

    for (int p = 0; p < COUNT(inputs); p++)
        free(inputs[p]);
    free(chances);
    free(labels);
    return example_finish(&run, right == batch);
}
