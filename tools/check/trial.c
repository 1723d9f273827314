/* Checking on all cores. Each thread checks parts of the grid by itself. That stands if none finds anything
 * and no two touch an element that either writes. Otherwise memory is put back and one thread starts again,
 * so every report is the serial one. */
#include "tools/check/conflicts.h"

#include <sched.h>
#include <stdlib.h>

enum { CHUNK_BITS = 12, CHUNK_BYTES = 1 << CHUNK_BITS, PARTS_PER_THREAD = 4 };
enum { CHUNK_UNSAVED, CHUNK_SAVING, CHUNK_SAVED };

/* The memory of one history. A chunk is saved before the first write to it. */
typedef struct {
    char *start, *saved;
    size_t bytes, chunks;
    _Atomic uint64_t *visitors; /* by chunk: a bit for each worker */
    atomic_uchar *states;
} TrialMemory;

struct Trial {
    Checker *workers[OBSERVER_MOST_THREADS];
    unsigned count;
    TrialMemory *memories; /* by the buffer that heads a history */
};

static size_t chunk_bytes(const TrialMemory *memory, size_t chunk) {
    return MIN(memory->bytes - chunk * CHUNK_BYTES, (size_t)CHUNK_BYTES);
}

/* Returns whether it was this thread that saved it. */
static bool save_chunk(TrialMemory *memory, size_t chunk) {
    unsigned char state = CHUNK_UNSAVED;
    if (!atomic_compare_exchange_strong(&memory->states[chunk], &state, CHUNK_SAVING)) {
        while (memory->states[chunk] != CHUNK_SAVED)
            sched_yield();
        return false;
    }
    memcpy(memory->saved + chunk * CHUNK_BYTES, memory->start + chunk * CHUNK_BYTES,
           chunk_bytes(memory, chunk));
    memory->states[chunk] = CHUNK_SAVED;
    return true;
}

/* Sparse writes would have it save far more than the launch touches, so each earns only so much. The row of a
 * tile earns more, as other tiles will fill its chunk. */
void trial_touch(Checker *checker, uint32_t history, size_t start, size_t end, bool writes) {
    enum { FREE_BYTES = 2 << 20, ROW_BYTES = 128, ROW_EARNS = 16, ELEMENT_EARNS = 2 };
    TrialMemory *memory = &checker->trial->memories[history];
    const uint64_t bit = (uint64_t)1 << checker->worker;
    for (size_t chunk = start >> CHUNK_BITS; chunk << CHUNK_BITS < end; chunk++) {
        if (!(memory->visitors[chunk] & bit))
            memory->visitors[chunk] |= bit;
        if (writes && memory->states[chunk] != CHUNK_SAVED && save_chunk(memory, chunk))
            checker->unearned_bytes += CHUNK_BYTES;
    }
    checker->unearned_bytes -=
        writes * (end - start >= ROW_BYTES ? ROW_EARNS : ELEMENT_EARNS) * (int64_t)(end - start);
    checker->base.is_done |= checker->unearned_bytes > FREE_BYTES;
}

/* Marks the places of a chunk that a plane has. Returns whether another worker's mark was in the way. */
static bool mark_plane(const RangeMap *plane, uint64_t first, uint64_t end, uint8_t worker, uint8_t *marks,
                       const uint8_t *obstacles) {
    bool collides = false;
    for (uint64_t place = first, stop; place < end; place = stop) {
        stop = end;
        if (!range_map_get(plane, place, &stop))
            continue;
        for (uint64_t i = place - first; i < stop - first; i++)
            collides |= obstacles[i] && obstacles[i] != worker;
        if (marks)
            memset(marks + (place - first), worker, stop - place);
    }
    return collides;
}

static bool is_shared_chunk_safe(const Trial *trial, uint32_t history, size_t chunk) {
    const TrialMemory *memory = &trial->memories[history];
    uint8_t writers[CHUNK_BYTES] = {0};
    bool collides = false;
    for (unsigned round = 0; round < 2; round++) {
        for (uint64_t left = memory->visitors[chunk]; left; left &= left - 1) {
            const unsigned worker = log2_of(left);
            const AccessHistory *own = trial->workers[worker]->conflicts->histories[history];
            const uint64_t first = chunk * CHUNK_BYTES / own->unit,
                           end = first + (chunk_bytes(memory, chunk) + own->unit - 1) / own->unit;
            collides |= mark_plane(&own->planes[round ? READS : WRITES], first, end, (uint8_t)(worker + 1),
                                   round ? NULL : writers, writers);
        }
    }
    return !collides;
}

static bool are_workers_apart(const Trial *trial, uint32_t history) {
    const TrialMemory *memory = &trial->memories[history];
    bool are_apart = true;
#pragma omp parallel for num_threads(trial->count) schedule(static, 16) reduction(&& : are_apart) if (memory->chunks > 64)
    for (size_t chunk = 0; chunk < memory->chunks; chunk++)
        if (memory->states[chunk] == CHUNK_SAVED && !is_power_of_two(memory->visitors[chunk]))
            are_apart = are_apart && is_shared_chunk_safe(trial, history, chunk);
    return are_apart;
}

static void put_back(const TrialMemory *memory) {
    for (size_t chunk = 0; chunk < memory->chunks; chunk++)
        if (memory->states[chunk] == CHUNK_SAVED)
            memcpy(memory->start + chunk * CHUNK_BYTES, memory->saved + chunk * CHUNK_BYTES,
                   chunk_bytes(memory, chunk));
}

/* What is never touched of these takes no memory. */
static bool open_memory(TrialMemory *memory, const AccessHistory *history) {
    const size_t chunks = (history->bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
    *memory = (TrialMemory){history->start, malloc(history->bytes + 1), history->bytes,
                            .visitors = calloc(chunks + 1, sizeof *memory->visitors),
                            .states = calloc(chunks + 1, sizeof *memory->states)};
    memory->chunks = memory->saved && memory->visitors && memory->states ? chunks : 0;
    return memory->chunks == chunks;
}

static bool open_trial(Trial *trial, Launch *launch, const Plan *plan) {
    for (unsigned i = 0; i < trial->count; i++) {
        Checker *worker = trial->workers[i] = checker_create(launch, plan, NULL, NULL, &(Diagnostic){0});
        if (!worker || worker->follows_provenance || worker->reads)
            return false;
        worker->trial = trial;
        worker->worker = i;
    }
    trial->memories = calloc(launch->buffer_count + 1, sizeof *trial->memories);
    bool ok = trial->memories;
    for (uint32_t i = 0; ok && i < launch->buffer_count; i++) {
        const AccessHistory *history = trial->workers[0]->conflicts->histories[i];
        ok = history->head != i || !history->is_written || open_memory(&trial->memories[i], history);
    }
    return ok;
}

static TrialOutcome run_trial(Trial *trial, const Launch *launch, const LaunchParams *params,
                              Diagnostic *error) {
    Observer *observers[OBSERVER_MOST_THREADS];
    for (unsigned i = 0; i < trial->count; i++)
        observers[i] = &trial->workers[i]->base;
    bool stands =
        observer_run_in_parts(observers, trial->count, trial->count * PARTS_PER_THREAD, params, error);
    if (!stands && (error->severity == SEVERITY_INTERRUPTED || same_text(error->kind, "timeout")))
        return TRIAL_STOPPED;
    for (unsigned i = 0; i < trial->count; i++)
        stands &= !observers[i]->is_done;
    for (uint32_t i = 0; stands && i < launch->buffer_count; i++)
        stands = are_workers_apart(trial, i);
    for (uint32_t i = 0; !stands && i < launch->buffer_count; i++)
        put_back(&trial->memories[i]);
    return stands ? TRIAL_CLEAN : TRIAL_UNDECIDED;
}

TrialOutcome trial_run(Launch *launch, const Plan *plan, const LaunchParams *params, Diagnostic *error) {
    Trial trial = {.count = observer_threads(plan, params)};
    if (trial.count < 2 || launch->kernel->has_failed_a_trial)
        return TRIAL_UNDECIDED;
    const TrialOutcome outcome =
        open_trial(&trial, launch, plan) ? run_trial(&trial, launch, params, error) : TRIAL_UNDECIDED;
    launch->kernel->has_failed_a_trial =
        outcome == TRIAL_UNDECIDED; /* its next launch would likely fail too */
    for (uint32_t i = 0; trial.memories && i < launch->buffer_count; i++) {
        free(trial.memories[i].saved);
        free((void *)trial.memories[i].visitors);
        free((void *)trial.memories[i].states);
    }
    free(trial.memories);
    for (unsigned i = 0; i < trial.count; i++)
        checker_free(trial.workers[i]);
    return outcome;
}
