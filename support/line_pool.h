/* Blocks of whole cache lines from an arena, which can be given back and used again in other sizes. */
#pragma once

#include "support/arena.h"

enum { LINE = 64, MOST_LINES = 24 };

typedef struct {
    Arena *arena;
    struct SpareBlock *spare[MOST_LINES]; /* by their lines, less 1 */
    size_t spare_count;
    size_t total_lines, spare_lines, spare_lines_after_joining;
} LinePool;

/* The block holds anything. */
void *line_pool_take(LinePool *pool, size_t lines);
void line_pool_give(LinePool *pool, void *block, size_t lines);
