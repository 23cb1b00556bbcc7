/* Places in a program's text, and the making of messages. */
#ifndef WEFT_BASE_DIAG_H
#define WEFT_BASE_DIAG_H

#include <stdarg.h>
#include <stddef.h>
#include <weft/types.h>

#define WEFT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef struct weft_source {
    const char *name, *text;
    size_t length;
} weft_source;

typedef struct weft_loc {
    const weft_source *source; /* NULL: no place. */
    size_t offset;
} weft_loc;

int weft_line_of(weft_loc loc); /* From 1; 0 for no place. */

/* Each fills diag, if there is one, and returns status. */
weft_status weft_fail(weft_diag *diag, weft_status status, const char *format, ...) WEFT_PRINTF(3, 4);
weft_status weft_fail_at(weft_diag *diag, weft_status status, weft_loc loc, const char *format, ...) WEFT_PRINTF(4, 5);
weft_status weft_vfail_at(weft_diag *diag, weft_status status, weft_loc loc, const char *format, va_list args)
    WEFT_PRINTF(4, 0);

#endif
