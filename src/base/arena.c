#include "base/arena.h"

#include <assert.h>
#include <limits.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 64 * 1024, SHORT_TEXT_BYTES = 2048 };

struct weft_chunk {
    struct weft_chunk *next;
    size_t used, capacity;
    alignas(max_align_t) unsigned char bytes[];
};

struct weft_handler {
    jmp_buf escape;
    weft_diag *diag;
    volatile weft_status status;
};

static void free_chunks(struct weft_chunk **list)
{
    while (*list) {
        struct weft_chunk *next = (*list)->next;
        free(*list);
        *list = next;
    }
}

void weft_arena_free(weft_arena *arena)
{
    free_chunks(&arena->chunks);
    free_chunks(&arena->retired);
    free_chunks(&arena->spare);
}

static void move_chunk(struct weft_chunk **from, struct weft_chunk **to)
{
    struct weft_chunk *chunk = *from;
    *from = chunk->next;
    chunk->next = *to;
    *to = chunk;
}

const struct weft_chunk *weft_mark_arena(weft_arena *arena)
{
    while (arena->retired)
        move_chunk(&arena->retired, &arena->spare);
    return arena->chunks;
}

void weft_rewind_arena(weft_arena *arena, const struct weft_chunk *mark)
{
    while (arena->chunks != mark)
        move_chunk(&arena->chunks, &arena->retired);
}

weft_status weft_try(weft_arena *arena, weft_diag *diag, void (*work)(weft_arena *, void *), void *data)
{
    struct weft_handler *outer = arena->handler, handler = {.diag = diag, .status = WEFT_OK};
    arena->handler = &handler;
    if (!setjmp(handler.escape))
        work(arena, data);
    arena->handler = outer;
    return handler.status;
}

void weft_throw_at(weft_arena *arena, weft_status status, weft_loc loc, const char *format, ...)
{
    assert(arena->handler);
    va_list args;
    va_start(args, format);
    arena->handler->status = weft_vfail_at(arena->handler->diag, status, loc, format, args);
    va_end(args);
    longjmp(arena->handler->escape, 1);
}

void weft_throw(weft_arena *arena, weft_status status, const char *format, ...)
{
    assert(arena->handler);
    va_list args;
    va_start(args, format);
    arena->handler->status = weft_vfail_at(arena->handler->diag, status, (weft_loc){0}, format, args);
    va_end(args);
    longjmp(arena->handler->escape, 1);
}

static struct weft_chunk *empty_chunk(weft_arena *arena, size_t bytes)
{
    for (struct weft_chunk **link = &arena->spare, *chunk; (chunk = *link); link = &chunk->next) {
        if (chunk->capacity >= bytes) {
            *link = chunk->next;
            memset(chunk->bytes, 0, chunk->used);
            chunk->used = 0;
            return chunk;
        }
    }
    size_t capacity = WEFT_MAX(bytes, (size_t)CHUNK_BYTES);
    struct weft_chunk *chunk = calloc(1, sizeof *chunk + capacity);
    if (!chunk)
        weft_throw(arena, WEFT_ERR_MEMORY, "%zu bytes do not fit in memory", bytes);
    chunk->capacity = capacity;
    return chunk;
}

void *weft_alloc(weft_arena *arena, size_t count, size_t item_bytes)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX - CHUNK_BYTES)
        weft_throw(arena, WEFT_ERR_MEMORY, "the size of %zu items of %zu bytes overflows", count, item_bytes);
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct weft_chunk *chunk = arena->chunks;
    if (!chunk || chunk->capacity - chunk->used < bytes) {
        chunk = empty_chunk(arena, bytes);
        chunk->next = arena->chunks;
        arena->chunks = chunk;
    }
    chunk->used += bytes;
    return chunk->bytes + chunk->used - bytes;
}

void *weft_copy(weft_arena *arena, const void *items, size_t count, size_t item_bytes)
{
    void *copy = weft_alloc(arena, count, item_bytes);
    return count ? memcpy(copy, items, count * item_bytes) : copy;
}

void *weft_grow(weft_arena *arena, void *items, int count, int *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        weft_throw(arena, WEFT_ERR_MEMORY, "a list of %d items cannot grow", count);
    *capacity = WEFT_MAX(8, 2 * count);
    void *grown = weft_alloc(arena, (size_t)*capacity, item_bytes);
    return count ? memcpy(grown, items, (size_t)count * item_bytes) : grown;
}

void weft_vappend(weft_text *text, const char *format, va_list args)
{
    char line[SHORT_TEXT_BYTES];
    va_list measured;
    va_copy(measured, args);
    size_t length = (size_t)vsnprintf(line, sizeof line, format, measured);
    va_end(measured);
    if (text->capacity - text->length <= length) {
        text->capacity = 2 * text->length + length + 1;
        char *grown = weft_alloc(text->arena, text->capacity, 1);
        text->bytes = text->length ? memcpy(grown, text->bytes, text->length) : grown;
    }
    if (length < sizeof line)
        memcpy(text->bytes + text->length, line, length + 1);
    else
        vsnprintf(text->bytes + text->length, length + 1, format, args);
    text->length += length;
}

void weft_append(weft_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    weft_vappend(text, format, args);
    va_end(args);
}

const char *weft_text_string(const weft_text *text)
{
    return text->bytes ? text->bytes : "";
}

char *weft_vformat(weft_arena *arena, const char *format, va_list args)
{
    weft_text text = {.arena = arena};
    weft_vappend(&text, format, args);
    return text.bytes;
}

char *weft_format(weft_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = weft_vformat(arena, format, args);
    va_end(args);
    return text;
}
