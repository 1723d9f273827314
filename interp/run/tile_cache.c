#include "interp/run/tile_cache.h"

#include "interp/memory/access.h"

#include <stdlib.h>

enum {
    CACHE_BYTES = 16 << 20,
    BUCKETS = 4096,
    TAGS = 2048,
    KEEPING_COST = 2,  /* a tile must be found so many times to have paid */
    LEAST_PROGRAMS = 4 /* a tile is kept by the second program that makes it, and pays from the third on */
};

typedef struct KeptTile {
    const struct KeptTile *next;      /* in its bucket */
    const struct KeptTile *successor; /* the room for the next tile of its site and thread, to prefetch */
    uint32_t bytes, hash, key_words;  /* the first counts this head too */
    int64_t key[];                    /* and then the lanes */
} KeptTile;

/* Nothing is evicted. A full cache gives way to a new one, and goes when the last thread has left it. */
struct TileCache {
    _Atomic(const KeptTile *) buckets[BUCKETS];
    _Atomic size_t used;
    _Atomic unsigned holders;
    char *memory;
};

/* One frame's */
struct TileClient {
    TileCache *cache;
    uint64_t program; /* the last that looked for a tile */
    uint64_t sites_seen, sites_served;
    bool is_keeping; /* the tile that is being made, whose key is in its site's room */
    KeptTile *rooms[MOST_TILE_SITES];
    int64_t debts[MOST_TILE_SITES]; /* in bytes. A site that owes a whole cache keeps no more */
    uint16_t tags[TAGS];            /* of recent keys */
};

/* The system takes longer to hand out fresh pages than the tiles on them take to make. */
static _Atomic(TileCache *) spares[2];

static void release(TileCache *cache) {
    if (!cache || --cache->holders)
        return;
    for (size_t i = 0; cache && i < COUNT_OF(spares); i++)
        cache = atomic_exchange(&spares[i], cache);
    free(cache);
}

void tile_cache_start(Run *run) {
    if (run->plan->tile_sites)
        run->tiles.shared_sites = *run->plan->sites_that_paid;
}

void tile_cache_finish(Run *run) {
    release(run->tiles.cache);
    if (run->plan->tile_sites)
        *run->plan->sites_that_paid = run->tiles.paying_sites;
}

void tile_cache_leave(Frame *frame) {
    if (!frame->tiles)
        return;
    for (uint32_t site = 0; site < frame->run->plan->tile_sites; site++)
        if (frame->tiles->debts[site] < 0)
            frame->run->tiles.paying_sites |= (uint64_t)1 << site;
    release(frame->tiles->cache);
    free(frame->tiles);
}

static bool has_room(const TileCache *cache) { return cache && cache->used < CACHE_BYTES; }

static TileCache *create_cache(void) {
    TileCache *cache = NULL;
    for (size_t i = 0; !cache && i < COUNT_OF(spares); i++)
        cache = atomic_exchange(&spares[i], NULL);
    if (!cache)
        cache = malloc(sizeof *cache + CACHE_LINE_BYTES + CACHE_BYTES);
    if (cache) {
        memset(cache, 0, sizeof *cache);
        cache->holders = 1;
        cache->memory = memory_at(round_up((uintptr_t)(cache + 1), CACHE_LINE_BYTES));
    }
    return cache;
}

static void renew_cache(TileClient *client, Run *run) {
    release(client->cache);
    memset((void *)client->rooms, 0, sizeof client->rooms);
    spin_lock(&run->tiles.lock);
    if (!has_room(run->tiles.cache)) {
        release(run->tiles.cache);
        run->tiles.cache = create_cache();
    }
    client->cache = run->tiles.cache;
    if (client->cache)
        client->cache->holders++;
    spin_unlock(&run->tiles.lock);
}

static bool reads_what_is_written(const Run *run, const TileSite *site) {
    EACH (load, site->loads)
        EACH (other, run->plan->sites)
            if (ir_has_trait((*other)->op, IR_WRITES) && access_sites_may_meet(run->params, *load, *other))
                return true;
    return false;
}

bool tile_cache_serves(Frame *frame, const TileSite *site) {
    const Run *run = frame->run;
    const uint64_t bit = (uint64_t)1 << site->number;
    /* A parked program would hold on to its cache. */
    if (!frame->tiles && !run->plan->may_wait && grid_size(run->params->grid) >= LEAST_PROGRAMS)
        frame->tiles = calloc(1, sizeof *frame->tiles);
    TileClient *client = frame->tiles;
    if (!client)
        return false;
    if (!(client->sites_seen & bit) && site->bytes <= CACHE_BYTES / 16 && !reads_what_is_written(run, site))
        client->sites_served |= bit;
    client->sites_seen |= bit;
    client->is_keeping = false;
    return client->sites_served & bit;
}

static uint32_t hash_words(const int64_t *words, uint32_t count) {
    uint64_t hash = 0;
    for (uint32_t i = 0; i < count; i++)
        hash = ((hash ^ hash >> 29) + (uint64_t)words[i]) * 0x9e3779b97f4a7c15U;
    return (uint32_t)(hash >> 32);
}

/* Keeping a tile costs more than making it, so a site's tiles are kept only once one has been made twice, or
 * if they paid in the plan's last launch. */
static bool is_shared(Frame *frame, const TileSite *site, uint32_t hash) {
    const uint64_t bit = (uint64_t)1 << site->number;
    if (frame->run->tiles.shared_sites & bit)
        return true;
    uint16_t *place = &frame->tiles->tags[hash % TAGS];
    const uint16_t tag = (uint16_t)(hash >> 16 | 1);
    const bool is_repeated = *place == tag;
    *place = tag;
    if (is_repeated)
        frame->run->tiles.shared_sites |= bit;
    return is_repeated;
}

static size_t head_bytes(uint32_t key_words) {
    return round_up(sizeof(KeptTile) + key_words * sizeof(int64_t), CACHE_LINE_BYTES);
}

static KeptTile *reserve(TileCache *cache, size_t bytes) {
    const size_t start = atomic_fetch_add(&cache->used, bytes);
    if (start + bytes > CACHE_BYTES)
        return NULL;
    KeptTile *room = (KeptTile *)(cache->memory + start);
    room->bytes = (uint32_t)bytes;
    return room;
}

static void expect_successor(Frame *frame, const TileSite *site, const KeptTile *tile) {
    if (tile->successor && plan_uses(frame->run->plan, FAST_PREFETCH))
        prefetch_later(&frame->prefetcher, PREFETCH_STREAMS - 1 - site->number, (uintptr_t)tile->successor, 0,
                       1, tile->bytes);
}

static void start_keeping(TileClient *client, const TileSite *site, const int64_t *key, uint32_t key_words,
                          uint32_t hash) {
    const size_t bytes = head_bytes(key_words) + site->bytes;
    KeptTile **room = &client->rooms[site->number];
    if (!*room || (*room)->bytes < bytes)
        *room = reserve(client->cache, bytes);
    client->is_keeping = *room != NULL;
    if (!*room)
        return;
    (*room)->hash = hash;
    (*room)->key_words = key_words;
    memcpy((*room)->key, key, key_words * sizeof *key);
}

const void *tile_cache_find(Frame *frame, const TileSite *site, const int64_t *key, uint32_t key_words) {
    TileClient *client = frame->tiles;
    const uint32_t hash = hash_words(key, key_words);
    if (!is_shared(frame, site, hash))
        return NULL;
    if (!client->cache || (client->program != frame->number && !has_room(client->cache)))
        renew_cache(client, frame->run);
    client->program = frame->number;
    if (!client->cache)
        return NULL;
    for (const KeptTile *tile = client->cache->buckets[hash % BUCKETS]; tile; tile = tile->next) {
        if (tile->hash == hash && tile->key_words == key_words &&
            memcmp(tile->key, key, key_words * sizeof *key) == 0) {
            client->debts[site->number] -= site->bytes;
            expect_successor(frame, site, tile);
            return (const char *)tile + head_bytes(key_words);
        }
    }
    if (client->debts[site->number] < CACHE_BYTES)
        start_keeping(client, site, key, key_words, hash);
    frame->has_strayed = false;
    return NULL;
}

void tile_cache_offer(Frame *frame, const TileSite *site) {
    TileClient *client = frame->tiles;
    if (!client)
        return;
    /* The dot reads the user's memory as it is. */
    const bool is_borrowed = frame->lanes[site->slot] != own_lanes(frame, site->slot);
    if (is_borrowed)
        client->sites_served &= ~((uint64_t)1 << site->number);
    /* Each program must find for itself that a load is out of bounds, so that the lowest is reported. */
    if (!client->is_keeping || is_borrowed || frame->has_strayed)
        return;
    KeptTile *tile = client->rooms[site->number];
    memcpy((char *)tile + head_bytes(tile->key_words), frame->lanes[site->slot], site->bytes);
    tile->successor = client->rooms[site->number] = reserve(client->cache, tile->bytes);
    expect_successor(frame, site, tile);
    client->debts[site->number] += (int64_t)KEEPING_COST * site->bytes;
    _Atomic(const KeptTile *) *bucket = &client->cache->buckets[tile->hash % BUCKETS];
    const KeptTile *first = *bucket;
    do
        tile->next = first;
    while (!atomic_compare_exchange_weak(bucket, &first, tile));
}
