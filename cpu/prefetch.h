/* A program alternates between waiting for memory and computing. To overlap the two, each access says where
 * it expects to go next, and the loops that compute fetch a few of those cache lines as they go. */
#pragma once

#include "support/util.h"

enum { CACHE_LINE_BYTES = 64, PREFETCH_STREAMS = 8 };

typedef struct {
    uint64_t row, at; /* addresses, which need not be valid */
    int64_t pitch;
    uint32_t rows, row_bytes;
} PrefetchStream;

typedef struct {
    PrefetchStream streams[PREFETCH_STREAMS];
    unsigned first, end; /* of those that are waiting, modulo their number */
} Prefetcher;

/* If the queue is full, the oldest is given up: its access is about to happen anyway. */
static inline void prefetch_later(Prefetcher *prefetcher, uint64_t address, int64_t pitch, uint32_t rows,
                                  uint32_t row_bytes) {
    prefetcher->first += prefetcher->end - prefetcher->first == PREFETCH_STREAMS;
    prefetcher->streams[prefetcher->end++ % PREFETCH_STREAMS] =
        (PrefetchStream){address, address & -(uint64_t)CACHE_LINE_BYTES, pitch, rows, row_bytes};
}

static inline void prefetch_some(Prefetcher *prefetcher, unsigned lines) {
    while (lines && prefetcher->first != prefetcher->end) {
        PrefetchStream *stream = &prefetcher->streams[prefetcher->first % PREFETCH_STREAMS];
        const uint64_t end = stream->row + stream->row_bytes;
        uint64_t at = stream->at;
        for (; lines && at < end; lines--, at += CACHE_LINE_BYTES)
            __builtin_prefetch((const void *)(uintptr_t)at, 0, 2); // NOLINT(*-int-to-ptr)
        if (at >= end) {
            stream->row += (uint64_t)stream->pitch;
            at = stream->row & -(uint64_t)CACHE_LINE_BYTES;
            prefetcher->first += --stream->rows == 0;
        }
        stream->at = at;
    }
}
