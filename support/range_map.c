#include "support/range_map.h"

/* An entry is twice a value, or the address of a node, a list or a patch plus a tag. A node has an entry for
 * each sixteenth of its range. A list has the spans that are not 0, in order. When it is full it becomes a
 * patch if it can, and a node if not. */
enum { NODE = 1, LIST_OF_SPANS = 3, PATCH = 5, TAG_BITS = 7 };
enum { BITS = 4, FANOUT = 1 << BITS, NODE_LINES = FANOUT * sizeof(uint64_t) / LINE };

/* With STRIDED in its leaf, a span has only every `stride`th place, and the leaf grows by `step` at each. */
enum { STRIDED = 1 };

typedef struct {
    uint32_t first, last;
    uint64_t leaf;
} PlaceRange;

typedef struct {
    uint16_t count, lines;
    uint32_t stride; /* 0 until a span has one */
    uint64_t step;
    PlaceRange spans[];
} Spans;

/* Places whose values are many but close to a few: each has the number of a base, and the low bits. */
enum { PATCH_BITS = 2 * BITS, PATCH_PLACES = 1 << PATCH_BITS, LOW_BITS = 12, BASES = 1 << (16 - LOW_BITS) };

typedef struct {
    uint64_t bases[BASES];
    uint16_t codes[PATCH_PLACES];
} Patch;

enum { PATCH_LINES = sizeof(Patch) / LINE };

static size_t lines_for(size_t count) {
    return round_up(sizeof(Spans) + count * sizeof(PlaceRange), LINE) / LINE;
}
static bool has_tag(uint64_t entry, unsigned tag) { return (entry & TAG_BITS) == tag; }
static void *block_of(uint64_t entry) {
    return (void *)(uintptr_t)(entry & ~(uint64_t)TAG_BITS); // NOLINT(*-int-to-ptr)
}

RangeMap range_map_create(Arena *arena, uint64_t size) {
    RangeMap map = {.pool.arena = arena};
    while ((uint64_t)1 << BITS * map.levels < size)
        map.levels++;
    return map;
}

static void free_entry(RangeMap *map, uint64_t entry) {
    if (has_tag(entry, LIST_OF_SPANS)) {
        line_pool_give(&map->pool, block_of(entry), ((Spans *)block_of(entry))->lines);
    } else if (has_tag(entry, PATCH)) {
        line_pool_give(&map->pool, block_of(entry), PATCH_LINES);
    } else if (has_tag(entry, NODE)) {
        uint64_t *node = block_of(entry);
        for (size_t i = 0; i < FANOUT; i++)
            free_entry(map, node[i]);
        line_pool_give(&map->pool, node, NODE_LINES);
    }
}

/* The first span that ends at `place` or later. */
static size_t find_span(const Spans *list, uint64_t place) {
    size_t low = 0;
    if (!list->count || list->spans[list->count - 1].last < place)
        return list->count;
    for (size_t left = list->count; left > 1; left -= left / 2)
        low += list->spans[low + left / 2 - 1].last < place ? left / 2 : 0;
    return low;
}

/* Gives the entry a list with room for `count` spans. */
static Spans *widen_list(RangeMap *map, uint64_t *entry, size_t count) {
    Spans *old = block_of(*entry);
    if (old && lines_for(count) <= old->lines)
        return old;
    const size_t lines = MIN(lines_for(count + count / 4), (size_t)MOST_LINES);
    Spans *list = line_pool_take(&map->pool, lines);
    *list = (Spans){0};
    if (old)
        memcpy(list, old, sizeof *old + old->count * sizeof(PlaceRange));
    list->lines = (uint16_t)lines;
    free_entry(map, *entry);
    *entry = (uintptr_t)list + LIST_OF_SPANS;
    return list;
}

static uint32_t stride_of(const Spans *list, PlaceRange span) {
    return span.leaf & STRIDED ? list->stride : 1;
}

/* The part of the span from `place` on, which must not be past its last. */
static PlaceRange rest_of(const Spans *list, PlaceRange span, uint64_t place) {
    if (place <= span.first)
        return span;
    if (!(span.leaf & STRIDED))
        return (PlaceRange){(uint32_t)place, span.last, span.leaf};
    const uint32_t steps = (uint32_t)(place - span.first - 1) / list->stride + 1;
    return (PlaceRange){span.first + steps * list->stride, span.last, span.leaf + steps * list->step};
}

/* Adds a lone place to the span before it, if it continues that. */
static bool extend(Spans *list, PlaceRange *before, PlaceRange lone) {
    if (lone.first != lone.last || (before->first != before->last && !(before->leaf & STRIDED)))
        return false;
    const uint32_t stride = lone.first - before->last;
    const uint64_t step = lone.leaf - (rest_of(list, *before, before->last).leaf & ~(uint64_t)STRIDED);
    if (list->stride && (list->stride != stride || list->step != step))
        return false;
    list->stride = stride;
    list->step = step;
    *before = (PlaceRange){before->first, lone.last, before->leaf | STRIDED};
    return true;
}

/* `entry` is 0 or a list. Fails if that is full. */
static bool set_in_list(RangeMap *map, uint64_t *entry, PlaceRange span) {
    Spans *list = *entry ? block_of(*entry) : widen_list(map, entry, 1);
    const size_t from = find_span(list, span.first);
    size_t to = from, count = 0;
    while (to < list->count && list->spans[to].first <= span.last)
        to++;
    if (from == to && from && extend(list, &list->spans[from - 1], span))
        return true;
    PlaceRange pieces[3];
    if (from < to && list->spans[from].first < span.first) {
        const PlaceRange cut = list->spans[from];
        pieces[count++] =
            (PlaceRange){cut.first, rest_of(list, cut, span.first).first - stride_of(list, cut), cut.leaf};
    }
    pieces[count++] = span;
    if (from < to && list->spans[to - 1].last > span.last)
        pieces[count++] = rest_of(list, list->spans[to - 1], span.last + 1);
    const size_t total = list->count - (to - from) + count;
    if (lines_for(total) > MOST_LINES)
        return false;
    list = widen_list(map, entry, total);
    if (total != list->count)
        memmove(list->spans + from + count, list->spans + to, (list->count - to) * sizeof(PlaceRange));
    for (size_t i = 0; i < count; i++)
        list->spans[from + i] = pieces[i];
    list->count = (uint16_t)total;
    return true;
}

static uint64_t value_in_patch(const Patch *patch, size_t place) {
    return patch->bases[patch->codes[place] >> LOW_BITS] << LOW_BITS | patch->codes[place] % (1U << LOW_BITS);
}

/* Base 0 is always 0, and elsewhere that marks one that is free. Returns BASES if there is no room. */
static unsigned find_base(Patch *patch, uint64_t base) {
    for (unsigned i = 0; i < BASES; i++)
        if (patch->bases[i] == base)
            return i;
    unsigned used = 0, spare = 1;
    while (spare < BASES && patch->bases[spare])
        spare++;
    if (spare == BASES) {
        for (size_t place = 0; place < PATCH_PLACES; place++)
            used |= 1U << (patch->codes[place] >> LOW_BITS);
        for (spare = 1; spare < BASES && used >> spare & 1;)
            spare++;
    }
    if (spare < BASES)
        patch->bases[spare] = base;
    return spare;
}

static bool set_in_patch(Patch *patch, uint64_t first, uint64_t last, uint64_t value) {
    const unsigned base = find_base(patch, value >> LOW_BITS);
    for (; base < BASES && first <= last; first++)
        patch->codes[first] = (uint16_t)(base << LOW_BITS | value % (1U << LOW_BITS));
    return base < BASES;
}

static uint64_t get_in_list(const Spans *list, unsigned bits, uint64_t first, uint64_t *end);

/* Turns a list into a patch, if its values allow. */
static void try_patch(RangeMap *map, uint64_t *entry) {
    Patch patch = {0};
    for (uint64_t first = 0, end; first < PATCH_PLACES; first = end) {
        end = PATCH_PLACES;
        const uint64_t value = get_in_list(block_of(*entry), PATCH_BITS, first, &end);
        if (!set_in_patch(&patch, first, end - 1, value))
            return;
    }
    free_entry(map, *entry);
    *entry = (uintptr_t)memcpy(line_pool_take(&map->pool, PATCH_LINES), &patch, sizeof patch) + PATCH;
}

/* Whether one more span makes the list larger than a patch. */
static bool outgrows_patch(uint64_t entry) {
    const Spans *list = has_tag(entry, LIST_OF_SPANS) ? block_of(entry) : NULL;
    return list && lines_for(list->count) == PATCH_LINES && lines_for(list->count + 2U) > PATCH_LINES;
}

static void set_within(RangeMap *map, uint64_t *entry, unsigned bits, uint64_t first, uint64_t last,
                       uint64_t leaf);

static void make_node(RangeMap *map, uint64_t *entry, unsigned bits) {
    const uint64_t old = *entry;
    const Spans *list = has_tag(old, LIST_OF_SPANS) ? block_of(old) : NULL;
    const Patch *patch = has_tag(old, PATCH) ? block_of(old) : NULL;
    uint64_t *node = line_pool_take(&map->pool, NODE_LINES);
    for (size_t i = 0; i < FANOUT; i++)
        node[i] = list || patch ? 0 : old;
    *entry = (uintptr_t)node + NODE;
    for (size_t place = 0; patch && place < PATCH_PLACES; place++)
        set_within(map, entry, bits, place, place, value_in_patch(patch, place) << 1);
    for (size_t i = 0; list && i < list->count; i++) {
        const PlaceRange span = list->spans[i];
        if (!(span.leaf & STRIDED))
            set_within(map, entry, bits, span.first, span.last, span.leaf);
        for (uint64_t place = span.first, leaf = span.leaf - STRIDED;
             span.leaf & STRIDED && place <= span.last; place += list->stride, leaf += list->step)
            set_within(map, entry, bits, place, place, leaf);
    }
    free_entry(map, old);
}

/* `first` and `last` count from the start of the entry, which has 2^`bits` places. */
static void set_within(RangeMap *map, uint64_t *entry, unsigned bits, uint64_t first, uint64_t last,
                       uint64_t leaf) {
    while (*entry != leaf && last - first + 1 != (uint64_t)1 << bits) {
        if (bits == PATCH_BITS && outgrows_patch(*entry))
            try_patch(map, entry);
        if (has_tag(*entry, PATCH) && set_in_patch(block_of(*entry), first, last, leaf >> 1))
            return;
        const bool may_list = (!*entry || has_tag(*entry, LIST_OF_SPANS)) && bits > BITS && bits <= 32;
        if (may_list && set_in_list(map, entry, (PlaceRange){(uint32_t)first, (uint32_t)last, leaf}))
            return;
        if (!has_tag(*entry, NODE))
            make_node(map, entry, bits);
        uint64_t *node = block_of(*entry);
        bits -= BITS;
        const uint64_t within = ((uint64_t)1 << bits) - 1;
        for (; first >> bits != last >> bits; first = (first | within) + 1)
            set_within(map, &node[first >> bits], bits, first & within, within, leaf);
        entry = &node[first >> bits];
        first &= within;
        last &= within;
    }
    free_entry(map, *entry);
    *entry = leaf;
}

void range_map_set(RangeMap *map, uint64_t first, uint64_t end, uint64_t value) {
    if (first < end)
        set_within(map, &map->root, BITS * map->levels, first, end - 1, value << 1);
}

static uint64_t get_in_list(const Spans *list, unsigned bits, uint64_t first, uint64_t *end) {
    const uint64_t start = first >> bits << bits;
    const size_t found = find_span(list, first - start);
    if (found == list->count) {
        *end = MIN(*end, start + ((uint64_t)1 << bits));
        return 0;
    }
    const PlaceRange span = rest_of(list, list->spans[found], first - start);
    const bool is_inside = start + span.first == first;
    *end = MIN(*end, !is_inside            ? start + span.first
                     : span.leaf & STRIDED ? first + 1
                                           : start + span.last + 1);
    return is_inside ? span.leaf >> 1 : 0;
}

static uint64_t get_in_patch(const Patch *patch, uint64_t first, uint64_t *end) {
    const size_t place = first % PATCH_PLACES;
    size_t count = 1;
    while (first + count < *end && place + count < PATCH_PLACES &&
           patch->codes[place + count] == patch->codes[place])
        count++;
    *end = MIN(*end, first + count);
    return value_in_patch(patch, place);
}

uint64_t range_map_get(const RangeMap *map, uint64_t first, uint64_t *end) {
    const uint64_t *entry = &map->root, *after_siblings = entry + 1;
    unsigned bits = BITS * map->levels;
    while (has_tag(*entry, NODE)) {
        const uint64_t *node = block_of(*entry);
        bits -= BITS;
        after_siblings = node + FANOUT;
        entry = node + (first >> bits & (FANOUT - 1));
    }
    if (has_tag(*entry, LIST_OF_SPANS))
        return get_in_list(block_of(*entry), bits, first, end);
    if (has_tag(*entry, PATCH))
        return get_in_patch(block_of(*entry), first, end);
    uint64_t reach = ((first >> bits) + 1) << bits;
    for (const uint64_t *next = entry + 1; reach < *end && next < after_siblings && *next == *entry; next++)
        reach += (uint64_t)1 << bits;
    *end = MIN(*end, reach);
    return *entry >> 1;
}
