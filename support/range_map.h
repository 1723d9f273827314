/* A number for each place in a large range, most of which are 0 or equal their neighbours. It is a tree that
 * splits only where many differ, so its size follows what was set and not the range. */
#pragma once

#include "support/line_pool.h"

typedef struct {
    uint64_t root;
    unsigned levels;
    LinePool pool;
} RangeMap;

/* For the places from 0 to `size` - 1. */
RangeMap range_map_create(Arena *arena, uint64_t size);
/* `value` has 63 bits. */
void range_map_set(RangeMap *map, uint64_t first, uint64_t end, uint64_t value);
/* Returns the value at `first`, and lowers `*end` so that all places up to it have that value. */
uint64_t range_map_get(const RangeMap *map, uint64_t first, uint64_t *end);
