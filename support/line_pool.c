#include "support/line_pool.h"

#include <stdlib.h>

typedef struct SpareBlock {
    struct SpareBlock *next;
    size_t lines;
} SpareBlock;

void line_pool_give(LinePool *pool, void *block, size_t lines) {
    *(SpareBlock *)block = (SpareBlock){pool->spare[lines - 1], lines};
    pool->spare[lines - 1] = block;
    pool->spare_count++;
    pool->spare_lines += lines;
}

static void *take_spare(LinePool *pool, size_t lines) {
    for (size_t own = lines; own <= MOST_LINES; own++) {
        SpareBlock *block = pool->spare[own - 1];
        if (!block)
            continue;
        pool->spare[own - 1] = block->next;
        pool->spare_count--;
        pool->spare_lines -= own;
        if (own > lines)
            line_pool_give(pool, (char *)block + lines * LINE, own - lines);
        return block;
    }
    return NULL;
}

static int compare_addresses(const void *a, const void *b) {
    const uintptr_t left = (uintptr_t) * (char *const *)a, right = (uintptr_t) * (char *const *)b;
    return (left > right) - (left < right);
}

/* Blocks that all grow at one pace leave small ones behind, which are of use only when they are joined. */
static void join_neighbours(LinePool *pool) {
    char **blocks = (char **)malloc(pool->spare_count * sizeof *blocks);
    size_t count = 0;
    if (!blocks)
        return;
    for (size_t size = 0; size < MOST_LINES; size++)
        for (; pool->spare[size]; pool->spare[size] = pool->spare[size]->next)
            blocks[count++] = (char *)pool->spare[size];
    pool->spare_count = pool->spare_lines = 0;
    qsort((void *)blocks, count, sizeof *blocks, compare_addresses);
    for (size_t i = 0; i < count;) {
        char *start = blocks[i], *end = start;
        for (; i < count && blocks[i] == end; i++)
            end += ((SpareBlock *)end)->lines * LINE;
        for (size_t lines; start < end; start += lines * LINE) {
            lines = MIN((size_t)(end - start) / LINE, (size_t)MOST_LINES);
            line_pool_give(pool, start, lines);
        }
    }
    free((void *)blocks);
}

void *line_pool_take(LinePool *pool, size_t lines) {
    enum { SHARE_WORTH_JOINING = 16, FEWEST_LINES_WORTH_JOINING = 256 };
    void *block = take_spare(pool, lines);
    pool->spare_lines_after_joining = MIN(pool->spare_lines_after_joining, pool->spare_lines);
    if (!block && pool->spare_lines - pool->spare_lines_after_joining >
                      pool->total_lines / SHARE_WORTH_JOINING + FEWEST_LINES_WORTH_JOINING) {
        join_neighbours(pool);
        pool->spare_lines_after_joining = pool->spare_lines;
        block = take_spare(pool, lines);
    }
    if (block)
        return block;
    pool->total_lines += lines;
    return arena_allocate(pool->arena, lines, LINE);
}
