/* The results as lines, CSV, JSON and a bar chart. */
#include "ladder.h"
#include "npy/outputs.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 860, LABEL_WIDTH = 300, BAR_WIDTH = 470, TOP = 50, ROW = 24 };

void print_result(const ladder *l, const result *rung)
{
    printf("kernel %d (%s) %s%s%sGFLOPS for size (%s): %.2f", rung->number, rung->name, *rung->shape ? "(" : "",
           rung->shape, *rung->shape ? ") " : "", l->size_text, rung->gflops);
    if (l->shows_bandwidth)
        printf(" GB/s: %.2f", rung->gbytes_per_s);
    putchar('\n');
    fflush(stdout);
}

static const char *as_csv(const ladder *l)
{
    weft_text text = {.arena = l->arena};
    weft_append(&text, "kernel,name,block,type,size,microseconds,gflops,gbytes_per_s\n");
    WEFT_EACH (r, l->results)
        weft_append(&text, "%d,%s,\"%s\",%s,%s,%.3f,%.3f,%.3f\n", r->number, r->name, r->shape, l->type, l->size_text,
                    r->microseconds, r->gflops, r->gbytes_per_s);
    return text.bytes;
}

static const char *as_json(const ladder *l)
{
    json_t *rungs = json_array();
    WEFT_EACH (r, l->results)
        json_array_append_new(rungs, json_pack("{si ss ss sf sf sf}", "kernel", r->number, "name", r->name, "block",
                                               r->shape, "microseconds", r->microseconds, "gflops", r->gflops,
                                               "gbytes_per_s", r->gbytes_per_s));
    json_t *all = json_pack("{ss ss ss so}", "device", weft_context_describe(l->context)->name, "type", l->type, "size",
                            l->size_text, "rungs", rungs);
    char *dumped = json_dumps(all, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
    json_decref(all);
    if (!dumped)
        weft_throw(l->arena, WEFT_ERR_MEMORY, "cannot write the results as JSON");
    const char *text = weft_format(l->arena, "%s\n", dumped);
    free(dumped);
    return text;
}

static const char *as_svg(const ladder *l)
{
    weft_text text = {.arena = l->arena};
    double most = 0;
    int y = TOP, height = TOP + ROW * l->results.count + ROW / 2;
    WEFT_EACH (r, l->results)
        most = WEFT_MAX(most, l->shows_bandwidth ? r->gbytes_per_s : r->gflops);
    weft_append(&text,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" "
                "font-size=\"13\">\n"
                "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n<text x=\"12\" y=\"28\" font-size=\"16\">%s "
                "of %s, %s, %s, on ",
                WIDTH, height, l->shows_bandwidth ? "GB/s" : "GFLOP/s", l->kernel, l->type, l->size_text);
    for (const char *at = weft_context_describe(l->context)->name; *at; at++)
        weft_append(&text, "%s", *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : (char[]){*at, '\0'});
    weft_append(&text, "</text>\n");
    WEFT_EACH (r, l->results) {
        double rate = l->shows_bandwidth ? r->gbytes_per_s : r->gflops, length = WEFT_MAX(BAR_WIDTH * rate / most, 1);
        weft_append(&text,
                    "<text x=\"12\" y=\"%d\">%d  %s %s</text>\n<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" "
                    "fill=\"%s\"/>\n<text x=\"%.1f\" y=\"%d\">%.*f</text>\n",
                    y + 14, r->number, r->name, r->shape, LABEL_WIDTH, y, length, ROW - 5,
                    r->number ? "#2b6cb0" : "#8a8f98", LABEL_WIDTH + length + 6, y + 14, rate < 100 ? 2 : 0, rate);
        y += ROW;
    }
    weft_append(&text, "</svg>\n");
    return text.bytes;
}

void save_reports(ladder *l)
{
    const char *const files[][2] = {{l->csv, as_csv(l)}, {l->json, as_json(l)}, {l->svg, as_svg(l)}};
    weft_outputs outputs = {0};
    weft_diag diag;
    weft_status status = WEFT_OK;
    for (int k = 0; k < WEFT_COUNT(files) && !status; k++)
        if (files[k][0])
            status = weft_outputs_add(&outputs, files[k][0], &(weft_bytes){files[k][1], strlen(files[k][1])}, 1, &diag);
    require(l, weft_outputs_finish(&outputs, status, &diag), &diag);
}
