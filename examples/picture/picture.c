/* Raises the contrast of a PNG picture and blurs it. Then reads the new file, and compares it with plain C's result. */
#include "../common/example.h"

#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHANNELS = 4, ALPHA = 3, RADIUS = 2, CARD_WIDTH = 333, CARD_HEIGHT = 201, CARD_SQUARE = 24 };

typedef struct picture {
    int64_t height, width;
    uint8_t *levels;
} picture;

static picture blank_picture(int64_t height, int64_t width)
{
    return (picture){height, width, host_array(height * width, CHANNELS)};
}

static uint8_t *pixel_at(const picture *image, int64_t y, int64_t x) /* Outside, the nearest one. */
{
    y = y < 0 ? 0 : y < image->height ? y : image->height - 1;
    x = x < 0 ? 0 : x < image->width ? x : image->width - 1;
    return image->levels + (y * image->width + x) * CHANNELS;
}

/* Two ramps and a chequerboard, with a transparent hole. */
static picture draw_test_card(void)
{
    picture card = blank_picture(CARD_HEIGHT, CARD_WIDTH);
    for (int y = 0; y < CARD_HEIGHT; y++) {
        for (int x = 0; x < CARD_WIDTH; x++) {
            uint8_t *pixel = pixel_at(&card, y, x);
            pixel[0] = (uint8_t)(UINT8_MAX * x / CARD_WIDTH);
            pixel[1] = (uint8_t)(UINT8_MAX * y / CARD_HEIGHT);
            pixel[2] = (x / CARD_SQUARE + y / CARD_SQUARE) % 2 ? 200 : 60;
            pixel[ALPHA] = hypot(x - CARD_WIDTH / 2.0, y - CARD_HEIGHT / 2.0) < 2 * CARD_SQUARE ? 0 : UINT8_MAX;
        }
    }
    return card;
}

static picture read_png(const example *run, const char *path)
{
    png_image file = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_file(&file, path))
        refuse(run, path, file.message);
    file.format = PNG_FORMAT_RGBA;
    file.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    picture image = blank_picture(file.height, file.width);
    if (!png_image_finish_read(&file, NULL, image.levels, 0, NULL))
        refuse(run, path, file.message);
    return image;
}

static void write_png(const example *run, const char *path, const picture *image)
{
    png_image file = {.version = PNG_IMAGE_VERSION,
                      .width = (png_uint_32)image->width,
                      .height = (png_uint_32)image->height,
                      .format = PNG_FORMAT_RGBA};
    if (!png_image_write_to_file(&file, path, 0, image->levels, 0, NULL))
        refuse(run, path, file.message);
}

static double expected_level(const picture *image, double gain, int64_t y, int64_t x, int channel)
{
    static const double weights[2 * RADIUS + 1] = {1 / 16.0, 4 / 16.0, 6 / 16.0, 4 / 16.0, 1 / 16.0};
    double alpha = 0, colour = 0;
    for (int p = -RADIUS; p <= RADIUS; p++) {
        for (int q = -RADIUS; q <= RADIUS; q++) {
            const uint8_t *pixel = pixel_at(image, y + p, x + q);
            double weight = weights[RADIUS + p] * weights[RADIUS + q] * pixel[ALPHA];
            alpha += weight;
            colour += weight * fmin(fmax((pixel[channel] - 128) * gain + 128, 0), UINT8_MAX);
        }
    }
    return channel == ALPHA ? alpha : alpha > 0 ? colour / alpha : 0;
}

static double worst_error(const picture *before, const picture *after, double gain)
{
    double worst = 0;
    for (int64_t y = 0; y < before->height; y++)
        for (int64_t x = 0; x < before->width; x++)
            for (int c = 0; c < CHANNELS; c++)
                worst = fmax(worst, fabs(pixel_at(after, y, x)[c] - expected_level(before, gain, y, x, c)));
    return worst;
}

int main(int argc, char **argv)
{
    (void)argc;
    example run;
    example_start(&run, argv, "picture [--target TARGET] picture.weft (OUT.png | IN.png OUT.png [CONTRAST_PERCENT])", 1,
                  3);
    double gain = (double)number_word(&run, 2, 150, 0, 1000) / 100;
    bool has_input = run.word_count > 1;
    const char *output_path = run.words[has_input ? 1 : 0];
    picture before = has_input ? read_png(&run, run.words[0]) : draw_test_card();

    const int64_t dims[] = {before.height, before.width, CHANNELS};
    require(&run, weft_options_input(run.options, "image", WEFT_U8, 3, dims, &run.diag));
    weft_kernel *retouch = make_kernel(&run, "retouch");
    weft_argument arguments[] = {device_array(&run, WEFT_U8, 3, dims, before.levels), weft_argument_real(gain),
                                 device_array(&run, WEFT_U8, 3, dims, NULL)};
    run_and_wait(&run, retouch, arguments, COUNT(arguments));
    weft_kernel_destroy(retouch);

    picture after = blank_picture(before.height, before.width);
    download(&run, after.levels, &arguments[2]);
    write_png(&run, output_path, &after);
    free(after.levels);

    after = read_png(&run, output_path);
    double worst = worst_error(&before, &after, gain);
    printf("%s: %d x %d pixels, each within %.3f levels of the exact result\n", output_path, (int)after.width,
           (int)after.height, worst);
    free(before.levels);
    free(after.levels);
    return example_finish(&run, worst < 0.501); /* Rounding takes half a level. */
}
