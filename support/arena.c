#include "support/arena.h"

#include <stdio.h>
#include <stdlib.h>

#if ARENA_GAP_BYTES
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

enum { CHUNK_BYTES = 64 << 10, CACHE_LINE = 64 };
static const size_t MAX_ARENA_BYTES = (size_t)1 << 30;

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    size_t used, size;
    _Alignas(CACHE_LINE) char bytes[];
} ArenaChunk;

bool arena_try(Arena *arena, Diagnostic *diagnostic, void (*work)(void *), void *context) {
    jmp_buf escape, *const outer_escape = arena->escape;
    Diagnostic *const outer_diagnostic = arena->diagnostic;
    arena->escape = &escape;
    arena->diagnostic = diagnostic;
    volatile bool ok = false;
    if (!setjmp(escape)) {
        work(context);
        ok = true;
    }
    arena->escape = outer_escape;
    arena->diagnostic = outer_diagnostic;
    return ok;
}

void arena_escape(Arena *arena) { longjmp(*arena->escape, 1); }

void arena_throw(Arena *arena, const char *kind, const Location *location, const char *format, ...) {
    while (!arena->escape)
        arena = arena->outer;
    va_list arguments;
    va_start(arguments, format);
    diagnostic_set_with_list(arena->diagnostic, SEVERITY_BAD_INPUT, kind, location, format, arguments);
    va_end(arguments);
    arena_escape(arena);
}

void arena_free(Arena *arena) {
    while (arena->chunks) {
        ArenaChunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    arena->total_bytes = 0;
}

void arena_adopt(Arena *arena, Arena *other) {
    while (other->chunks) {
        ArenaChunk *chunk = other->chunks;
        other->chunks = chunk->next;
        chunk->next = arena->chunks;
        arena->chunks = chunk;
    }
    arena->total_bytes += other->total_bytes;
    other->total_bytes = 0;
}

static ArenaChunk *add_chunk(Arena *arena, size_t bytes) {
    size_t size = round_up(MAX(bytes, (size_t)CHUNK_BYTES), CACHE_LINE);
    ArenaChunk *chunk = aligned_alloc(CACHE_LINE, sizeof *chunk + size);
    if (!chunk)
        arena_throw(arena, "out-of-memory", NULL, "out of memory");
    *chunk = (ArenaChunk){.next = arena->chunks, .size = size};
    ASAN_POISON_MEMORY_REGION(chunk->bytes, size);
    arena->total_bytes += size;
    return arena->chunks = chunk;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    const size_t limit = arena->limit ? arena->limit : MAX_ARENA_BYTES;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > limit || arena->total_bytes + bytes > limit)
        arena_throw(arena, "limit", NULL, "reading this input would take more than 1 GiB of memory");
    ArenaChunk *chunk = arena->chunks;
    size_t start = chunk ? round_up(chunk->used, bytes >= CACHE_LINE ? CACHE_LINE : sizeof(void *)) : 0;
    if (!chunk || start + bytes > chunk->size) {
        chunk = add_chunk(arena, bytes);
        start = 0;
    }
    chunk->used = start + bytes + ARENA_GAP_BYTES;
    ASAN_UNPOISON_MEMORY_REGION(chunk->bytes + start, bytes);
    return memset(chunk->bytes + start, 0, bytes);
}

void *arena_copy(Arena *arena, const void *bytes, size_t size) {
    void *copy = arena_allocate(arena, size, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_text(Arena *arena, const char *text, size_t length) {
    return memcpy(arena_allocate(arena, length + 1, 1), text, length);
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_allocate(arena, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(Arena *arena, void *items, uint32_t count, uint32_t *capacity, size_t size) {
    if (count < *capacity)
        return items;
    *capacity = MAX(2U, count * 2);
    void *larger = arena_allocate(arena, *capacity, size);
    return count ? memcpy(larger, items, count * size) : larger;
}
