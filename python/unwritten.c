#include "python/unwritten.h"

#include "include/adapter.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    LEAST_LAZY_BYTES = 64 << 20, /* allocators give so much its own mapping */
    LEAST_TILE_BYTES = 2 << 20,
    MOST_TILES = 2048
};

/* Maps one filled tile over and over, to be copied on write. Returns how many bytes it covered. */
static size_t map_tiles(char *start, size_t size) {
    size_t tile = LEAST_TILE_BYTES, done = 0;
    while (size / tile > MOST_TILES)
        tile *= 2;
    const int file = adapter_open_memory_file("unwritten");
    if (file < 0)
        return 0;
    char *pattern =
        ftruncate(file, (off_t)tile) == 0 ? mmap(NULL, tile, PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (pattern != MAP_FAILED) {
        tilesim_fill_unwritten(pattern, tile);
        munmap(pattern, tile);
        while (done + tile <= size && mmap(start + done, tile, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED)
            done += tile;
    }
    close(file);
    return done;
}

void fill_unwritten_lazily(char *start, size_t size) {
    size_t done = 0;
    if (size >= LEAST_LAZY_BYTES) {
        const size_t page = (size_t)sysconf(_SC_PAGESIZE);
        done = page - (uintptr_t)start % page;
        tilesim_fill_unwritten(start, done);
        done += map_tiles(start + done, size - done);
    }
    tilesim_fill_unwritten(start + done, size - done);
}
