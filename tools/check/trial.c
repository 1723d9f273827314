/* The second trial, for what a screening could not clear. Each thread checks parts of the grid by itself,
 * with every event. That stands if none finds anything and no two touch an element that either writes.
 * A part is a range of programs, or those that take certain locks. */
#include "tools/check/trial.h"

#include "session/progress.h"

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
            if (!round)
                collides |=
                    mark_plane(&own->planes[UPDATES], first, end, (uint8_t)(worker + 1), writers, writers);
        }
    }
    return !collides;
}

TrialOutcome trial_launch(const Trial *trial, const Plan *plan, LaunchParams params,
                          bool (*hear)(void *, const Event *), void *const *observers, Diagnostic *error) {
    params.threads = trial->count;
    params.observe = hear;
    params.thread_observers = observers;
    Outcome outcome;
    plan_launch(plan, &params, &outcome);
    progress_clear();
    if (outcome.fault.severity == SEVERITY_NONE)
        return outcome.warning_count ? TRIAL_UNDECIDED : TRIAL_CLEAN;
    *error = outcome.fault;
    return trial_outcome_of(error);
}

typedef struct {
    _Alignas(CACHE_LINE_BYTES) Observer *observer;
    int unfinished; /* programs */
} LockOwner;

/* While no program has to wait, those of each lock run just as they would on one thread. */
static bool hear_of_locks(void *self, const Event *event) {
    LockOwner *owner = self;
    owner->unfinished += (event->kind == EVENT_START) - (event->kind == EVENT_FINISH);
    owner->observer->is_done |= owner->unfinished > 1;
    return !owner->observer->is_done && observer_hear(owner->observer, event);
}

static TrialOutcome run_by_locks(const Trial *trial, Observer *const *observers, const LaunchParams *params,
                                 Diagnostic *error) {
    LockOwner owners[OBSERVER_MOST_THREADS];
    void *listeners[OBSERVER_MOST_THREADS];
    for (unsigned i = 0; i < trial->count; i++) {
        owners[i] = (LockOwner){observers[i]};
        listeners[i] = &owners[i];
    }
    return trial_launch(trial, observers[0]->plan, *params, hear_of_locks, listeners, error);
}

static TrialOutcome run_by_ranges(const Trial *trial, Observer *const *observers, const LaunchParams *params,
                                  Diagnostic *error) {
    return observer_run_in_parts(observers, trial->count, trial->count * PARTS_PER_THREAD, params, error)
               ? TRIAL_CLEAN
               : trial_outcome_of(error);
}

static TrialOutcome run_workers(Trial *trial, Checker *const *workers, const LaunchParams *params,
                                Diagnostic *error) {
    const unsigned count = trial->count;
    Observer *observers[OBSERVER_MOST_THREADS] = {&workers[0]->base};
    for (unsigned i = 0; i < count; i++) {
        workers[i]->trial = trial; // NOLINT(clang-analyzer-core.NullDereference): trial_open keeps the count
        workers[i]->worker = i;
        observers[i] = &workers[i]->base;
    }
    const TrialOutcome outcome = observer_can_run_in_parts(workers[0]->base.plan)
                                     ? run_by_ranges(trial, observers, params, error)
                                     : run_by_locks(trial, observers, params, error);
    if (outcome != TRIAL_CLEAN)
        return outcome;
    for (unsigned i = 0; i < count; i++)
        if (observers[i]->is_done || observers[i]->has_failed)
            return TRIAL_UNDECIDED;
    return trial_are_workers_apart(trial, is_shared_chunk_safe, workers) ? TRIAL_CLEAN : TRIAL_UNDECIDED;
}

static unsigned count_workers(const Plan *plan, const LaunchParams *params) {
    const uint32_t locks = plan_count_locks(plan, params);
    if (!locks)
        return observer_threads(plan, params);
    unsigned count = MIN(plan_threads(plan, params), (unsigned)OBSERVER_MOST_THREADS);
    while (count > 1 && locks % count)
        count--;
    return count;
}

static TrialOutcome run_in_parts(Launch *launch, const Plan *plan, const LaunchParams *params,
                                 Diagnostic *error) {
    const unsigned count = count_workers(plan, params);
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
