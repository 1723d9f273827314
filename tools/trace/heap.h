/* The page's arrays of numbers, packed into one run of bytes. page/data.js unpacks them. */
#pragma once

#include "support/util.h"

#include <jansson.h>
#include <stdio.h>

enum { HEAP_SLOTS = 1 << 16 };

/* A zeroed one is empty. */
typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
    bool has_failed;             /* memory ran out */
    uint32_t recent[HEAP_SLOTS]; /* where an array with this hash starts, so that its equals are not stored */
} Heap;

/* Returns [start, first] for the low 32 bits, then the same for the high ones unless they only hold signs. */
json_t *heap_add(Heap *heap, const int64_t *numbers, uint32_t count);
void heap_print_base64(FILE *out, const Heap *heap);
