/* The roofline as SVG: GFLOP/s against flops a byte, both on logarithmic axes of whole decades. */
#include "base/arena.h"
#include "cli/roofline.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 760, HEIGHT = 500, LEFT = 104, RIGHT = WIDTH - 30, TOP = 92, BOTTOM = HEIGHT - 58, MAX_TITLE = 90 };

#define ROOF_COLOUR "#1f5fa8"
#define KERNEL_COLOUR "#c2410c"

typedef struct decades {
    int low, high;
} decades;

typedef struct plot {
    const job *work;
    const bounds *least;
    double time_us, share;
    bool has_flops;
    double ridge, intensity, gflops; /* Without flops, the last two are a stand-in, with the same share of the roof. */
    decades across, up;
    weft_text svg;
} plot;

static double roof_at(const plot *p, double intensity)
{
    return fmin(p->least->roof.gflops, intensity * p->least->roof.gbytes_per_s);
}

static double x_of(const plot *p, double intensity)
{
    return LEFT + (RIGHT - LEFT) * (log10(intensity) - p->across.low) / (p->across.high - p->across.low);
}

static double y_of(const plot *p, double gflops)
{
    return BOTTOM - (BOTTOM - TOP) * (log10(gflops) - p->up.low) / (p->up.high - p->up.low);
}

static void choose_axes(plot *p)
{
    p->across = (decades){(int)floor(log10(fmin(p->ridge / 30, p->has_flops ? p->intensity / 2 : INFINITY))),
                          (int)ceil(log10(fmax(p->ridge * 10, p->intensity * 2)))};
    double leftmost = pow(10, p->across.low);
    if (!p->has_flops) {
        p->intensity = leftmost;
        p->gflops = p->share * roof_at(p, leftmost);
    }
    p->up = (decades){(int)floor(log10(fmin(roof_at(p, leftmost), p->gflops / 2))),
                      (int)ceil(log10(2 * fmax(p->least->roof.gflops, p->gflops)))};
}

/* Names come from programs and from drivers, in no known encoding, so only printable ASCII is kept. */
static void put_text(plot *p, double x, double y, const char *attributes, const char *text)
{
    weft_append(&p->svg, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    for (; *text; text++) {
        if (strchr("<>&", *text))
            weft_append(&p->svg, "&#%d;", *text);
        else
            weft_append(&p->svg, "%c", *text >= ' ' && *text <= '~' ? *text : '?');
    }
    weft_append(&p->svg, "</text>\n");
}

static void put_line(plot *p, double x1, double y1, double x2, double y2, const char *attributes)
{
    weft_append(&p->svg, "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\" %s/>\n", x1, y1, x2, y2, attributes);
}

static const char *signature(weft_arena *arena, const weft_kernel *kernel)
{
    weft_text text = {.arena = arena};
    const weft_param *param;
    const char *separator = "";
    weft_append(&text, "%s(", weft_kernel_name(kernel));
    for (int k = 0; (param = weft_kernel_param(kernel, k)) && param->is_input; k++, separator = ", ") {
        char shape[SHAPE_TEXT_BYTES];
        weft_append(&text, "%s%s: %s", separator, param->name,
                    shape_text(shape, param->type, param->rank, param->dims, param->dim_texts));
    }
    const char *whole = weft_text_string(&text);
    return weft_format(arena, "%.*s%s)", MAX_TITLE, whole, strlen(whole) > MAX_TITLE ? "..." : "");
}

static void put_titles(plot *p)
{
    weft_arena *arena = p->svg.arena;
    const weft_context_info *device = weft_context_describe(p->work->context);
    put_text(p, 20, 28, "font-size=\"18\" font-weight=\"bold\"",
             weft_format(arena, "%.2f us: %.0f%% of the roofline, bound by %s", p->time_us, 100 * p->share,
                         bound_name(p->least)));
    put_text(p, 20, 52, "", signature(arena, p->work->kernel));
    put_text(p, 20, 72, "fill=\"#555\"", weft_format(arena, "%s (%s), as measured", device->name, device->target));
}

static const char *power_of_ten(weft_arena *arena, int exponent)
{
    if (exponent < 3)
        return weft_format(arena, "%g", pow(10, exponent));
    return weft_format(arena, "%s,000", power_of_ten(arena, exponent - 3));
}

static void put_axes(plot *p)
{
    static const char grid[] = "stroke=\"#ddd\"";
    weft_arena *arena = p->svg.arena;
    for (int k = p->across.low; k <= p->across.high; k++) {
        double x = x_of(p, pow(10, k));
        put_line(p, x, TOP, x, BOTTOM, grid);
        put_text(p, x, BOTTOM + 20, "class=\"x\" text-anchor=\"middle\"", power_of_ten(arena, k));
    }
    for (int k = p->up.low; k <= p->up.high; k++) {
        double y = y_of(p, pow(10, k));
        put_line(p, LEFT, y, RIGHT, y, grid);
        put_text(p, LEFT - 8, y, "class=\"y\" dy=\"4\" text-anchor=\"end\"", power_of_ten(arena, k));
    }
    put_text(p, (LEFT + RIGHT) / 2.0, HEIGHT - 14, "text-anchor=\"middle\"", "arithmetic intensity (flops a byte)");
    put_text(p, -(TOP + BOTTOM) / 2.0, 16, "transform=\"rotate(-90)\" text-anchor=\"middle\"", "GFLOP/s");
}

static void put_roof(plot *p)
{
    weft_arena *arena = p->svg.arena;
    const weft_roofline *roof = &p->least->roof;
    double foot = y_of(p, roof_at(p, pow(10, p->across.low))), ridge = x_of(p, p->ridge), top = y_of(p, roof->gflops);
    weft_append(&p->svg,
                "<polyline id=\"roof\" points=\"%d,%.1f %.1f,%.1f %d,%.1f\" fill=\"none\" stroke=\"" ROOF_COLOUR
                "\" stroke-width=\"2.5\"/>\n",
                LEFT, foot, ridge, top, RIGHT, top);
    put_text(p, RIGHT - 6, top - 10, "text-anchor=\"end\" fill=\"" ROOF_COLOUR "\"",
             weft_format(arena, "compute: %.0f GFLOP/s in %s", roof->gflops, weft_type_name(p->least->type)));
    put_text(p, 0, -10,
             weft_format(arena,
                         "transform=\"translate(%.1f %.1f) rotate(%.1f)\" text-anchor=\"middle\" fill=\"" ROOF_COLOUR
                         "\"",
                         (LEFT + ridge) / 2, (foot + top) / 2, atan2(top - foot, ridge - LEFT) * 180 / M_PI),
             weft_format(arena, "memory: %.1f GB/s", roof->gbytes_per_s));
}

/* The label goes below the point and the roof, and to the right, away from the slope, if there is room. */
static void put_kernel(plot *p)
{
    enum { LABEL_WIDTH = 150, GAP = 12, LINE = 16 };
    weft_arena *arena = p->svg.arena;
    double x = x_of(p, p->intensity), y = y_of(p, p->gflops), roof = y_of(p, roof_at(p, p->intensity));
    put_line(p, x, y, x, roof, "stroke=\"" KERNEL_COLOUR "\" stroke-dasharray=\"3 3\"");
    weft_append(&p->svg,
                "<circle id=\"kernel\" cx=\"%.1f\" cy=\"%.1f\" r=\"6\" fill=\"%s\" stroke=\"" KERNEL_COLOUR
                "\" stroke-width=\"2\"/>\n",
                x, y, p->has_flops ? KERNEL_COLOUR : "white");

    bool on_left = x + LABEL_WIDTH > RIGHT;
    const char *style = weft_format(arena, "text-anchor=\"%s\" fill=\"" KERNEL_COLOUR "\"", on_left ? "end" : "start");
    x += on_left ? -GAP : GAP;
    y = fmin(fmax(y + GAP, roof + LINE + 4), BOTTOM - 2 * LINE - 6);
    put_text(p, x, y, weft_format(arena, "%s font-weight=\"bold\"", style), weft_kernel_name(p->work->kernel));
    put_text(p, x, y + LINE, style,
             p->has_flops ? weft_format(arena, "%.1f GFLOP/s", p->gflops)
                          : weft_format(arena, "%.1f GB/s", p->share * p->least->roof.gbytes_per_s));
    put_text(p, x, y + 2 * LINE, style,
             p->has_flops ? weft_format(arena, "%.4g flops a byte", p->intensity)
                          : "no flops: drawn at the edge, by its share of the roof");
}

static void draw(weft_arena *arena, void *data)
{
    plot *p = data;
    p->svg = (weft_text){.arena = arena};
    choose_axes(p);
    weft_append(&p->svg,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
                "font-family=\"sans-serif\" font-size=\"13\">\n"
                "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
                WIDTH, HEIGHT, WIDTH, HEIGHT);
    put_titles(p);
    put_axes(p);
    put_roof(p);
    put_kernel(p);
    weft_append(&p->svg, "</svg>\n");
}

weft_status save_roofline_plot(const char *path, const job *work, const weft_description *plan, const bounds *least,
                               double time_us, weft_diag *diag)
{
    plot p = {.work = work,
              .least = least,
              .time_us = time_us,
              .share = bound_us(least) / time_us,
              .has_flops = plan->flops > 0,
              .ridge = least->roof.gflops / least->roof.gbytes_per_s,
              .intensity = (double)plan->flops / (double)plan->traffic_bytes,
              .gflops = (double)plan->flops / time_us / 1e3};
    weft_arena arena = {0};
    weft_outputs files = {0};
    weft_status status = weft_try(&arena, diag, draw, &p);
    if (!status) {
        const char *svg = weft_text_string(&p.svg);
        status = weft_outputs_add(&files, path, &(weft_bytes){svg, strlen(svg)}, 1, diag);
    }
    weft_arena_free(&arena);
    return weft_outputs_finish(&files, status, diag);
}
