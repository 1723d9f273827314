/* Memory that is freed all at once, and the one way out of work that builds in it.
 *
 * Reading and planning allocate only from an arena, so they can give up at any depth without leaking:
 * `refuse` jumps back to `arena_try`. Running kernels never does this, as it happens inside OpenMP. */
#pragma once

#include "support/diagnostic.h"

#include <setjmp.h>

/* AddressSanitizer knows only chunks, unless it is told of the gaps between their allocations. */
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define ARENA_GAP_BYTES 16
#else
#define ARENA_GAP_BYTES 0
#endif

typedef struct Arena {
    struct ArenaChunk *chunks;
    size_t total_bytes, limit; /* 0 for the limit on reading input */
    jmp_buf *escape;
    Diagnostic *diagnostic;
    struct Arena *outer; /* outside a try of its own, it throws to this one's */
} Arena;

/* Runs `work`. Returns false, with `diagnostic` filled in, if it refused its input or ran out of memory.
 * Tries may nest. */
bool arena_try(Arena *arena, Diagnostic *diagnostic, void (*work)(void *), void *context);
_Noreturn void arena_throw(Arena *arena, const char *kind, const Location *location, const char *format, ...)
    PRINTF_LIKE(4);
/* Gives up with the diagnostic that the caller has filled in. */
_Noreturn void arena_escape(Arena *arena);
void arena_free(Arena *arena);
/* Takes over all that `other` holds. */
void arena_adopt(Arena *arena, Arena *other);

/* Zeroed, and aligned to a cache line if it fills one. */
void *arena_allocate(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *bytes, size_t size);
char *arena_text(Arena *arena, const char *text, size_t length);
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

#define NEW(arena, Type) ((Type *)arena_allocate(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_allocate(arena, count, sizeof(Type)))

/* A growing array in an arena. A zeroed one is empty. */
#define LIST(Type)                                                                                           \
    struct {                                                                                                 \
        Type *items;                                                                                         \
        uint32_t count, capacity;                                                                            \
    }
#define PUSH(arena, list, ...)                                                                               \
    do {                                                                                                     \
        __typeof__(*(list).items) pushed_ = (__VA_ARGS__);                                                   \
        (list).items = arena_grow(arena, (list).items, (list).count, &(list).capacity, sizeof pushed_);      \
        (list).items[(list).count++] = pushed_;                                                              \
    } while (0)
#define LAST(list) ((list).items[(list).count - 1])
/* Declares `item` as a pointer to each element in turn. The list must not grow meanwhile. */
#define EACH(item, list)                                                                                     \
    for (__typeof__(*(list).items) *item = (list).items; item && item < (list).items + (list).count; item++)

void *arena_grow(Arena *arena, void *items, uint32_t count, uint32_t *capacity, size_t size);
