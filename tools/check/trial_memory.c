/* What a trial's workers touch, and what it held before. */
#include "tools/check/trial.h"

#include <sched.h>
#include <stdlib.h>

enum { CHUNK_UNSAVED, CHUNK_SAVING, CHUNK_COPIED, CHUNK_UNIFORM };
enum { FREE_BYTES = 2 << 20, MOST_SPARE_BYTES = 64 << 20 };

/* Returns whether this thread has made a copy. A new tensor needs none: it is all zeros, or all filler. */
static bool save_chunk(TrialMemory *memory, size_t chunk) {
    unsigned char state = CHUNK_UNSAVED;
    if (!atomic_compare_exchange_strong(&memory->states[chunk], &state, CHUNK_SAVING)) {
        while (memory->states[chunk] == CHUNK_SAVING)
            sched_yield();
        return false;
    }
    const char *old = memory->start + chunk * CHUNK_BYTES;
    const size_t bytes = trial_chunk_bytes(memory, chunk), word = sizeof *memory->patterns;
    const bool is_uniform = bytes == CHUNK_BYTES && memcmp(old, old + word, bytes - word) == 0;
    if (is_uniform)
        memcpy(&memory->patterns[chunk], old, word);
    else
        memcpy(memory->saved + chunk * CHUNK_BYTES, old, bytes);
    atomic_store_explicit(&memory->states[chunk], is_uniform ? CHUNK_UNIFORM : CHUNK_COPIED,
                          memory_order_release);
    return !is_uniform;
}

static void put_back(const TrialMemory *memory) {
    for (size_t chunk = 0; chunk < memory->chunks; chunk++) {
        char *start = memory->start + chunk * CHUNK_BYTES;
        if (memory->states[chunk] == CHUNK_COPIED)
            memcpy(start, memory->saved + chunk * CHUNK_BYTES, trial_chunk_bytes(memory, chunk));
        for (size_t i = 0; memory->states[chunk] == CHUNK_UNIFORM && i < CHUNK_BYTES; i += sizeof(uint64_t))
            memcpy(start + i, &memory->patterns[chunk], sizeof(uint64_t));
    }
}

/* Sparse writes would have it save far more than the launch touches, so each earns only so much. The row of a
 * tile earns more, as other tiles will fill its chunk. */
void trial_touch(Checker *checker, uint32_t history, size_t start, size_t end, size_t written) {
    enum { ROW_BYTES = 128, ROW_EARNS = 16, ELEMENT_EARNS = 2 };
    TrialMemory *memory = &checker->trial->memories[history];
    const uint64_t bit = (uint64_t)1 << checker->worker;
    for (size_t chunk = start / CHUNK_BYTES; chunk * CHUNK_BYTES < end; chunk++) {
        if (!(memory->visitors[chunk] & bit))
            memory->visitors[chunk] |= bit;
        if (written && memory->states[chunk] < CHUNK_COPIED && save_chunk(memory, chunk))
            checker->unearned_bytes += CHUNK_BYTES;
    }
    const bool is_row = written >= ROW_BYTES && written == end - start;
    checker->unearned_bytes -= (is_row ? ROW_EARNS : ELEMENT_EARNS) * (int64_t)written;
    checker->base.is_done |= checker->unearned_bytes > checker->trial->free_bytes;
}

bool trial_are_workers_apart(const Trial *trial, ChunkTest *is_safe, const void *context) {
    enum { CHUNKS_PER_THREAD = 64 };
    bool are_apart = true;
    for (uint32_t history = 0; trial->count > 1 && history < trial->launch->buffer_count; history++) {
        const TrialMemory *memory = &trial->memories[history];
        size_t shared = 0;
        for (size_t chunk = 0; chunk < memory->chunks; chunk++)
            shared += memory->states[chunk] && !is_power_of_two(memory->visitors[chunk]);
#pragma omp parallel for num_threads(trial->count) schedule(static, 16) reduction(&& : are_apart) if (shared > CHUNKS_PER_THREAD)
        for (size_t chunk = 0; chunk < memory->chunks; chunk++)
            if (memory->states[chunk] && !is_power_of_two(memory->visitors[chunk]))
                are_apart = are_apart && is_safe(context, history, chunk, memory->visitors[chunk]);
    }
    return are_apart;
}

/* Swaps the trial's room for the session's. */
static void swap_room(Trial *trial) {
    Session *session = trial->launch->session;
    pthread_mutex_lock(&session->lock);
    const __typeof__(session->spare) other = session->spare;
    session->spare = (__typeof__(other)){trial->room, trial->room_bytes};
    pthread_mutex_unlock(&session->lock);
    trial->room = other.start;
    trial->room_bytes = other.bytes;
}

/* What is never touched of it takes no memory. */
static bool find_room(Trial *trial, size_t bytes) {
    if (bytes <= MOST_SPARE_BYTES)
        swap_room(trial);
    if (trial->room_bytes < bytes) {
        free(trial->room);
        trial->room = aligned_alloc(CHUNK_BYTES, bytes);
        trial->room_bytes = trial->room ? bytes : 0;
    }
    return trial->room_bytes >= bytes;
}

static bool open_memory(TrialMemory *memory, const AccessHistory *history) {
    const size_t chunks = (history->bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
    *memory = (TrialMemory){history->start, .bytes = history->bytes,
                            .visitors = calloc(chunks + 1, sizeof *memory->visitors),
                            .states = calloc(chunks + 1, sizeof *memory->states),
                            .patterns = malloc((chunks + 1) * sizeof *memory->patterns)};
    memory->chunks = memory->visitors && memory->states && memory->patterns ? chunks : 0;
    return memory->chunks == chunks;
}

/* What the launch writes if each of its stores runs once in each program. */
static double likely_written_bytes(const Checker *checker) {
    const AccessSites sites = plan_sites(checker->base.plan);
    double bytes = 0;
    EACH (site, sites)
        if ((*site)->data)
            bytes += (double)(*site)->block->count * ELEMENTS[(*site)->block->element].bytes;
    return bytes * (double)launch_programs(checker->base.launch);
}

bool trial_open(Trial *trial, const Checker *checker, unsigned count) {
    Launch *launch = checker->base.launch;
    *trial = (Trial){launch, count, calloc(launch->buffer_count + 1, sizeof *trial->memories)};
    bool ok = trial->memories;
    size_t bytes = 0;
    for (uint32_t i = 0; ok && i < launch->buffer_count; i++) {
        const AccessHistory *history = checker->conflicts->histories[i];
        ok = history->head != i || !history->is_written || open_memory(&trial->memories[i], history);
        bytes += trial->memories[i].chunks * CHUNK_BYTES;
    }
    trial->free_bytes = (double)bytes <= 2 * likely_written_bytes(checker) ? INT64_MAX : FREE_BYTES;
    ok = ok && find_room(trial, bytes);
    for (size_t i = 0, used = 0; ok && bytes && i < launch->buffer_count;
         used += trial->memories[i++].chunks * CHUNK_BYTES)
        trial->memories[i].saved = trial->room + used;
    return ok;
}

void trial_close(Trial *trial, TrialOutcome outcome) {
    for (uint32_t i = 0; trial->memories && i < trial->launch->buffer_count; i++) {
        if (outcome == TRIAL_UNDECIDED)
            put_back(&trial->memories[i]);
        free((void *)trial->memories[i].visitors);
        free((void *)trial->memories[i].states);
        free(trial->memories[i].patterns);
    }
    free(trial->memories);
    if (trial->room && trial->room_bytes <= MOST_SPARE_BYTES)
        swap_room(trial);
    free(trial->room);
}
