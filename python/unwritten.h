#pragma once

#include <stddef.h>

/* Like tilesim_fill_unwritten, for private memory that was just allocated. Most of a large buffer takes up no
 * memory until it is written. */
void fill_unwritten_lazily(char *start, size_t size);
