/* The second trial, for what a screening could not clear. Each thread checks parts of the grid by itself,
 * with every event. That stands if none finds anything and no two touch an element that either writes. */
#include "tools/check/trial.h"

enum { PARTS_PER_THREAD = 4 };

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

static bool is_shared_chunk_safe(const void *context, uint32_t history, size_t chunk, uint64_t visitors) {
    Checker *const *workers = context;
    const size_t bytes = trial_chunk_bytes(&workers[0]->trial->memories[history], chunk);
    uint8_t writers[CHUNK_BYTES] = {0};
    bool collides = false;
    for (unsigned round = 0; round < 2; round++) {
        for (uint64_t left = visitors; left; left &= left - 1) {
            const unsigned worker = log2_of(left);
            const AccessHistory *own = workers[worker]->conflicts->histories[history];
            const uint64_t first = chunk * CHUNK_BYTES / own->unit,
                           end = first + (bytes + own->unit - 1) / own->unit;
            collides |= mark_plane(&own->planes[round ? READS : WRITES], first, end, (uint8_t)(worker + 1),
                                   round ? NULL : writers, writers);
        }
    }
    return !collides;
}

static TrialOutcome run_workers(Trial *trial, Checker *const *workers, const LaunchParams *params,
                                Diagnostic *error) {
    Observer *observers[OBSERVER_MOST_THREADS];
    for (unsigned i = 0; i < trial->count; i++) {
        workers[i]->trial = trial; // NOLINT(clang-analyzer-core.NullDereference): trial_open keeps the count
        workers[i]->worker = i;
        observers[i] = &workers[i]->base;
    }
    if (!observer_run_in_parts(observers, trial->count, trial->count * PARTS_PER_THREAD, params, error))
        return trial_outcome_of(error);
    for (unsigned i = 0; i < trial->count; i++)
        if (observers[i]->is_done)
            return TRIAL_UNDECIDED;
    return trial_are_workers_apart(trial, is_shared_chunk_safe, workers) ? TRIAL_CLEAN : TRIAL_UNDECIDED;
}

static TrialOutcome run_in_parts(Launch *launch, const Plan *plan, const LaunchParams *params,
                                 Diagnostic *error) {
    const unsigned count = observer_threads(plan, params);
    if (count < 2 || launch->kernel->has_failed_a_trial)
        return TRIAL_UNDECIDED;
    Checker *workers[OBSERVER_MOST_THREADS] = {0};
    bool ok = true;
    for (unsigned i = 0; ok && i < count; i++) {
        workers[i] = checker_create(launch, plan, NULL, NULL, &(Diagnostic){0});
        ok = workers[i] && !workers[i]->follows_provenance && !workers[i]->reads;
    }
    Trial trial = {0};
    const TrialOutcome outcome = ok && trial_open(&trial, workers[0], count)
                                     ? run_workers(&trial, workers, params, error)
                                     : TRIAL_UNDECIDED;
    launch->kernel->has_failed_a_trial =
        outcome == TRIAL_UNDECIDED; /* its next launch would likely fail too */
    trial_close(&trial, outcome);
    for (unsigned i = 0; i < count; i++)
        checker_free(workers[i]);
    return outcome;
}

TrialOutcome trial_run(Launch *launch, const Plan *plan, const LaunchParams *params, Diagnostic *error) {
    const TrialOutcome outcome = screen_run(launch, plan, params, error);
    return outcome == TRIAL_UNDECIDED ? run_in_parts(launch, plan, params, error) : outcome;
}
