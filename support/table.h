/* A hash table from byte strings to pointers, in an arena. A zeroed one is empty. */
#pragma once

#include "support/arena.h"

typedef struct {
    struct TableEntry *entries;
    size_t count, capacity;
} Table;

void *table_find(const Table *table, const void *key, size_t size);
/* Where the value for `key` is kept; it is NULL for a new key. Valid until the next call. */
void **table_place(Arena *arena, Table *table, const void *key, size_t size);
