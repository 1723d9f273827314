#include "tools/range_map.h"

/* An entry is twice a value, or a node's address plus 1. */
enum { BITS = 4, FANOUT = 1 << BITS };

static bool is_node(uint64_t entry) { return entry & 1; }
static uint64_t *node_of(uint64_t entry) {
    return (uint64_t *)(uintptr_t)(entry & ~(uint64_t)1);
} // NOLINT(*-int-to-ptr)

RangeMap range_map(Arena *arena, uint64_t size) {
    RangeMap map = {.arena = arena};
    while ((uint64_t)1 << BITS * map.levels < size)
        map.levels++;
    return map;
}

static void free_entry(RangeMap *map, uint64_t entry) {
    uint64_t *node = node_of(entry);
    for (size_t i = 0; i < FANOUT; i++)
        if (is_node(node[i]))
            free_entry(map, node[i]);
    node[0] = (uintptr_t)map->spare;
    map->spare = node;
}

static uint64_t *split(RangeMap *map, uint64_t *entry) {
    if (is_node(*entry))
        return node_of(*entry);
    uint64_t *node = map->spare ? map->spare : NEW_ARRAY(map->arena, uint64_t, FANOUT);
    map->spare = map->spare ? node_of(node[0]) : NULL;
    for (size_t i = 0; i < FANOUT; i++)
        node[i] = *entry;
    *entry = (uintptr_t)node + 1;
    return node;
}

/* `first` and `last` count from the start of the entry, which has 2^`bits` places. */
static void set_within(RangeMap *map, uint64_t *entry, unsigned bits, uint64_t first, uint64_t last,
                       uint64_t leaf) {
    while (*entry != leaf && last - first + 1 != (uint64_t)1 << bits) {
        uint64_t *node = split(map, entry);
        bits -= BITS;
        const uint64_t within = ((uint64_t)1 << bits) - 1;
        for (; first >> bits != last >> bits; first = (first | within) + 1) {
            uint64_t *child = &node[first >> bits];
            if (first & within || is_node(*child))
                set_within(map, child, bits, first & within, within, leaf);
            else
                *child = leaf;
        }
        entry = &node[first >> bits];
        first &= within;
        last &= within;
    }
    if (is_node(*entry))
        free_entry(map, *entry);
    *entry = leaf;
}

void range_map_set(RangeMap *map, uint64_t first, uint64_t end, uint64_t value) {
    if (first < end)
        set_within(map, &map->root, BITS * map->levels, first, end - 1, value << 1);
}

uint64_t range_map_get(const RangeMap *map, uint64_t first, uint64_t *end) {
    const uint64_t *entry = &map->root, *after_siblings = entry + 1;
    unsigned bits = BITS * map->levels;
    while (is_node(*entry)) {
        bits -= BITS;
        after_siblings = node_of(*entry) + FANOUT;
        entry = node_of(*entry) + (first >> bits & (FANOUT - 1));
    }
    uint64_t reach = ((first >> bits) + 1) << bits;
    for (const uint64_t *next = entry + 1; reach < *end && next < after_siblings && *next == *entry; next++)
        reach += (uint64_t)1 << bits;
    *end = MIN(*end, reach);
    return *entry >> 1;
}
