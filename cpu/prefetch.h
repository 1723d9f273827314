/* A program alternates between waiting for memory and computing. To overlap the two, each access says where
 * it expects to go next, and the loops that compute fetch a few of those cache lines as they go. */
#pragma once

#include "support/util.h"

enum {
    CACHE_LINE_BYTES = 64,
    PREFETCH_STREAMS = 32,
    ROWS_AHEAD = 6, /* while rows that lie apart are copied, since the processor cannot guess the next */
    PREFETCH_BURST =
        16 /* lines. A core has about so many misses in flight, and waits if it is asked for more */
};

typedef struct {
    uint64_t row, at; /* addresses, which need not be valid */
    int64_t pitch;
    uint32_t rows, row_bytes;
} PrefetchStream;

typedef struct {
    PrefetchStream streams[PREFETCH_STREAMS];
    unsigned waiting; /* a bit for each stream */
} Prefetcher;

static inline void prefetch_line(uint64_t address) {
    __builtin_prefetch((const void *)(uintptr_t)address, 0, 2); // NOLINT(*-int-to-ptr)
}

/* Only its start: the processor sees where a longer row is going. */
static inline void prefetch_row(uint64_t address, uint32_t bytes) {
    for (uint32_t done = 0; done < MIN(bytes, 4 * CACHE_LINE_BYTES); done += CACHE_LINE_BYTES)
        prefetch_line(address + done);
}

/* What is left of the access's last prediction is dropped, as that access has now happened. */
static inline void prefetch_later(Prefetcher *prefetcher, uint32_t access, uint64_t address, int64_t pitch,
                                  uint32_t rows, uint32_t row_bytes) {
    prefetcher->waiting |= 1U << access % PREFETCH_STREAMS;
    prefetcher->streams[access % PREFETCH_STREAMS] =
        (PrefetchStream){address, address & -(uint64_t)CACHE_LINE_BYTES, pitch, rows, row_bytes};
}

static inline void prefetch_some(Prefetcher *prefetcher, unsigned lines) {
    while (lines && prefetcher->waiting) {
        PrefetchStream *stream = &prefetcher->streams[log2_of(prefetcher->waiting)];
        const uint64_t end = stream->row + stream->row_bytes;
        uint64_t at = stream->at;
        for (; lines >= 4 && at + 4 * CACHE_LINE_BYTES <= end; lines -= 4, at += 4 * CACHE_LINE_BYTES)
            for (unsigned i = 0; i < 4; i++)
                prefetch_line(at + i * CACHE_LINE_BYTES);
        for (; lines && at < end; lines--, at += CACHE_LINE_BYTES)
            prefetch_line(at);
        if (at >= end) {
            stream->row += (uint64_t)stream->pitch;
            at = stream->row & -(uint64_t)CACHE_LINE_BYTES;
            prefetcher->waiting &= prefetcher->waiting - (--stream->rows == 0);
        }
        stream->at = at;
    }
}
