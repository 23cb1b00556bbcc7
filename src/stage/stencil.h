/* A stage whose neighbouring points read the same elements, a fixed distance apart. */
#ifndef WEFT_STAGE_STENCIL_H
#define WEFT_STAGE_STENCIL_H

#include "stage/stage.h"

typedef struct weft_shared_read {
    const weft_expr *read;
    int subscript; /* The one that steps with the axis. */
} weft_shared_read;

typedef struct weft_stencil {
    const weft_stage *stage;           /* With its short loops written out. */
    int axis;                          /* The first along which points share reads; -1 if the stage is no stencil. */
    int reach;                         /* The greatest distance along it between two such reads. */
    WEFT_LIST(weft_shared_read) reads; /* Those that a point near by on that axis makes too. */
} weft_stencil;

weft_stencil weft_find_stencil(const weft_pipeline *p, const weft_stage *stage);

#endif
