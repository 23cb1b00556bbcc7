/* Memory that is freed all at once, and the way out of a compiler pass that fails.
 *
 * A pass owns nothing but arena memory, so it reports a fault with weft_throw, which unwinds to the enclosing
 * weft_try. Allocation throws too: call it only under weft_try. An arena belongs to one thread at a time. */
#ifndef WEFT_BASE_ARENA_H
#define WEFT_BASE_ARENA_H

#include "base/diag.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct weft_arena { /* Starts as {0}. */
    struct weft_chunk *chunks, *retired, *spare;
    struct weft_handler *handler;
} weft_arena;

void weft_arena_free(weft_arena *arena); /* Leaves it empty and usable. */

/* The second gives up what was allocated since the first. That can still be read until the next mark, after which new
 * allocations take its place. */
const struct weft_chunk *weft_mark_arena(weft_arena *arena);
void weft_rewind_arena(weft_arena *arena, const struct weft_chunk *mark);

/* Runs work(arena, data). Returns WEFT_OK, or the status that it threw. Calls nest. */
weft_status weft_try(weft_arena *arena, weft_diag *diag, void (*work)(weft_arena *, void *), void *data);
_Noreturn void weft_throw(weft_arena *arena, weft_status status, const char *format, ...) WEFT_PRINTF(3, 4);
_Noreturn void weft_throw_at(weft_arena *arena, weft_status status, weft_loc loc, const char *format, ...)
    WEFT_PRINTF(4, 5);

void *weft_alloc(weft_arena *arena, size_t count, size_t item_bytes); /* Zeroed. */
void *weft_copy(weft_arena *arena, const void *items, size_t count, size_t item_bytes);
char *weft_format(weft_arena *arena, const char *format, ...) WEFT_PRINTF(2, 3);
char *weft_vformat(weft_arena *arena, const char *format, va_list args) WEFT_PRINTF(2, 0);

#define WEFT_NEW(arena, type) ((type *)weft_alloc(arena, 1, sizeof(type)))
#define WEFT_NEW_ARRAY(arena, type, count) ((type *)weft_alloc(arena, (size_t)(count), sizeof(type)))
#define WEFT_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define WEFT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WEFT_MAX(a, b) ((a) > (b) ? (a) : (b))

/* A growing array in an arena; starts as {0}. Growth moves the items. The pushed value must not touch the list. */
#define WEFT_LIST(type)                                                                   \
    struct {                                                                              \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type cannot be bracketed */ \
        int count, capacity;                                                              \
    }
#define WEFT_PUSH(arena, list, ...)                                                                                    \
    ((list).items = weft_grow(arena, (list).items, (list).count, &(list).capacity, sizeof(__typeof__(*(list).items))), \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)
/* Loops with `item` pointing at each item of a list that does not grow meanwhile. */
#define WEFT_EACH(item, list) /* NOLINTNEXTLINE(bugprone-macro-parentheses): item is a declarator */ \
    for (__typeof__((list).items + 0) item = (list).items; item && item < (list).items + (list).count; item++)

void *weft_grow(weft_arena *arena, void *items, int count, int *capacity, size_t item_bytes);

typedef WEFT_LIST(const char *) weft_strings;

/* Text that grows in an arena; starts as {arena}. */
typedef struct weft_text {
    weft_arena *arena;
    char *bytes;
    size_t length, capacity;
} weft_text;

void weft_append(weft_text *text, const char *format, ...) WEFT_PRINTF(2, 3);
void weft_vappend(weft_text *text, const char *format, va_list args) WEFT_PRINTF(2, 0);
const char *weft_text_string(const weft_text *text); /* Never NULL. */

#endif
