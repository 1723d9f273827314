/* The tiles that a launch's programs have made for their dots, for all its threads to use. A tile is made
 * from memory that the launch does not write, so it never goes stale. */
#pragma once

#include "interp/run/frame.h"

enum { MOST_TILE_SITES = 64 };

/* A place in a plan that makes tiles. */
typedef struct {
    uint32_t number, bytes; /* 0 bytes if its tiles cannot be kept */
    SlotId slot;
    AccessSites loads;
} TileSite;

/* Whether tiles of this site are worth looking for. */
bool tile_cache_serves(Frame *frame, const TileSite *site);
/* The lanes, which last until the program ends; or NULL. */
const void *tile_cache_find(Frame *frame, const TileSite *site, const int64_t *key, uint32_t key_words);
/* After the site has made a tile that was not found. */
void tile_cache_offer(Frame *frame, const TileSite *site);

void tile_cache_start(Run *run);
/* Each frame leaves before the launch finishes. */
void tile_cache_leave(Frame *frame);
void tile_cache_finish(Run *run);
