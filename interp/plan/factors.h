/* A dot's factor is mostly a tile that is loaded, widened and perhaps transposed or decoded, and that other
 * programs make too. The ops that serve one factor alone wait until the dot, where they are skipped if
 * run/tile_cache.h has the tile that they would make of the same inputs. */
#pragma once

#include "interp/plan/planner.h"

typedef struct TileLookup TileLookup;

/* For one side of the current dot; 0 is the left. The first lowers its deferred ops, and the second takes
 * what the dot has made of them. */
TileLookup *plan_begin_factor(Planner *p, unsigned side);
void plan_end_factor(Planner *p, TileLookup *lookup, Term tile);
