/* What ctest's plain runs of the examples leave out: their files, their bad calls, and that their checks can fail. */
#include "runtime/device.h"
#include "runtime/system.h"
#include "support/scratch.h"

#include <png.h>
#include <sys/wait.h>

#define EXAMPLE(name) (WEFT_SOURCE_DIR "/examples/" name "/" name ".weft")
#define MCMC (WEFT_SOURCE_DIR "/kernels/mcmc.weft")
#define expect(status, text, program, ...) \
    expect_run(status, text,               \
               (const char *const[]){(WEFT_BINARY_DIR "/bin/" program), "--target", "cpu", __VA_ARGS__, NULL})

static char *read_text(const char *path)
{
    size_t bytes;
    char *text = weft_slurp(path, &bytes);
    assert_non_null(text);
    return text;
}

static void expect_in_file(const char *path, const char *part)
{
    char *text = read_text(path);
    assert_contains(text, part);
    free(text);
}

static void expect_run(int expected_status, const char *text, const char *const *words)
{
    remove("log");
    int status = weft_run_program(words[0], words, "log");
    expect_in_file("log", text);
    assert_true(status >= 0 && WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), expected_status);
}

/* Writes spoilt.weft: the file, with a part replaced by one as long. */
static void spoil(const char *path, const char *part, const char *replacement)
{
    char *text = read_text(path), *place = strstr(text, part);
    assert_non_null(place);
    for (size_t k = 0; part[k]; k++)
        place[k] = replacement[k];
    put_bytes("spoilt.weft", text, strlen(text));
    free(text);
}

static void retouches_a_given_picture(void **state)
{
    (void)state;
    const uint8_t grey[] = {128, 128, 128, 168, 128, 128, 128}, expected[] = {128, 133, 148, 158, 148, 133, 128};
    uint8_t result[sizeof grey][4];
    png_image in = {.version = PNG_IMAGE_VERSION, .width = sizeof grey, .height = 1, .format = PNG_FORMAT_GRAY};
    assert_true(png_image_write_to_file(&in, "in.png", 0, grey, 0, NULL));
    expect(0, "7 x 1 pixels", "picture", EXAMPLE("picture"), "in.png", "out.png", "200");

    png_image out = {.version = PNG_IMAGE_VERSION};
    assert_true(png_image_begin_read_from_file(&out, "out.png"));
    assert_true(out.format == PNG_FORMAT_RGBA && out.width == in.width && out.height == in.height);
    assert_true(png_image_finish_read(&out, NULL, result, 0, NULL));
    for (size_t x = 0; x < sizeof grey; x++)
        assert_memory_equal(result[x], ((uint8_t[]){expected[x], expected[x], expected[x], UINT8_MAX}), 4);
}

static void writes_ptx_without_a_gpu(void **state)
{
    (void)state;
    weft_device *compiler;
    if (weft_device_open_arch("sm_90a", &compiler, NULL))
        skip();
    weft_device_close(compiler);
    expect(0, "bytes of PTX for sm_90a", "metropolis", MCMC, "out.ptx");
    expect_in_file("out.ptx", ".entry");
}

static void notices_wrong_kernels(void **state)
{
    (void)state;
    spoil(EXAMPLE("picture"), "round(", "floor(");
    expect(1, "WRONG", "picture", "spoilt.weft", "out.png");
    spoil(EXAMPLE("poisson"), "4 * P", "5 * P");
    expect(1, "WRONG", "poisson", "spoilt.weft", "8");
    spoil(EXAMPLE("perceptron"), "argmax", "argmin");
    expect(1, "WRONG", "perceptron", "spoilt.weft", "3");
    spoil(MCMC, "-0.5 *", "-0.6 *");
    expect(1, "WRONG", "metropolis", "spoilt.weft");
}

static void refuses_bad_calls(void **state)
{
    (void)state;
    expect(2, "usage: picture", "picture", EXAMPLE("picture"));
    expect(2, "usage: picture", "picture", EXAMPLE("picture"), EXAMPLE("picture"), "out.png");
    expect(2, "usage: poisson", "poisson", EXAMPLE("poisson"), "many");
    expect(2, "usage: poisson", "poisson", MCMC);
    expect(2, "usage: perceptron", "perceptron", EXAMPLE("perceptron"), "0");
    expect(2, "usage: metropolis", "metropolis", "absent.weft");
    expect(2, "usage: metropolis", "metropolis", MCMC, "--fast");
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(retouches_a_given_picture), scratch_test(writes_ptx_without_a_gpu),
                                       scratch_test(notices_wrong_kernels), scratch_test(refuses_bad_calls)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
