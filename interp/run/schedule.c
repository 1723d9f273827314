/* Shares a launch's programs among threads. A program that waits for another is parked, and its thread takes
 * up others, so waiting works on any number of threads and in any order. */
#include "interp/run/packs.h"
#include "interp/run/queue.h"
#include "interp/run/tile_cache.h"
#include "interp/run/waiters.h"
#include "support/os.h"

#include <fenv.h>
#include <float.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define POLL_SECONDS 0.05
#define MAX_PARKED_BYTES ((size_t)4 << 30)
#define NOT_STUCK UINT64_MAX
#define RETIRED (UINT64_MAX - 1)

enum {
    TICKS_PER_CLOCK_READING = 16,
    MOST_FULL_ROUNDS = 64,
    FEW_PROGRAMS = 8 /* fewer than one in so many */
};

typedef struct {
    Run run;
    Queue queue;
    double started;
    _Atomic(const char *) stop_kind; /* why the launching thread ended the launch */
    _Atomic size_t frame_bytes;
    /* For finding deadlock: the epoch moves on whenever a thread may have given a waiting program its cue. */
    _Atomic uint64_t epoch;
    _Atomic uint64_t stuck_at[MAX_THREADS];
    _Atomic uint64_t full_at;             /* the last epoch in which a thread was stuck for want of room */
    _Atomic(const Location *) crowded_at; /* a wait that the target has no room for */
} Team;

typedef struct Worker {
    Team *team;
    unsigned index, ticks;
    double last_poll;
    Share share;
    char *scratch;
    void *observer;
    Frame *spare, *parked, **parked_end;
    uint64_t parked_count;
    unsigned full_rounds; /* in a row, in which programs went round their loops and none made room */
    Waiters waiters;
    Packer packer;
} Worker;

static void poll_caller(Worker *worker) {
    Team *team = worker->team;
    const LaunchParams *params = team->run.params;
    double now = os_coarse_seconds();
    if (team->stop_kind)
        return;
    if (params->timeout > 0 && now - team->started > params->timeout)
        team->stop_kind = "timeout";
    if (now - worker->last_poll < POLL_SECONDS)
        return;
    worker->last_poll = now;
    if (params->progress)
        params->progress(params->context, team->run.plan->kernel->name,
                         queue_progress(&team->queue, &worker->share), now - team->started);
    if (params->should_stop && params->should_stop(params->context))
        team->stop_kind = "interrupted";
}

static const Location *current_location(const Frame *frame) {
    const IrOp *op = frame->next ? frame->run->plan->code.items[frame->next - 1].op : NULL;
    return op ? op->location : frame->run->plan->kernel->location;
}

static void report_stop(Frame *frame, const char *kind) {
    Diagnostic stop;
    if (same_text(kind, "timeout"))
        diagnostic_set(&stop, SEVERITY_FAULT, kind, current_location(frame),
                       "the kernel was still running after %g s", frame->run->params->timeout);
    else
        diagnostic_set(&stop, SEVERITY_INTERRUPTED, kind, current_location(frame),
                       "the kernel was interrupted");
    frame_fault(frame, &stop);
}

bool frame_should_stop(Frame *frame) {
    Worker *worker = frame->worker;
    if (worker->index == 0 && ++worker->ticks % TICKS_PER_CLOCK_READING == 0)
        poll_caller(worker);
    const char *kind = atomic_load_explicit(&worker->team->stop_kind, memory_order_relaxed);
    if (kind)
        report_stop(frame, kind);
    return frame->number >= atomic_load_explicit(&frame->run->end_program, memory_order_relaxed);
}

bool frame_should_stop_now(Frame *frame) {
    frame->worker->ticks = TICKS_PER_CLOCK_READING - 1;
    return frame_should_stop(frame);
}

static void fail_for_memory(Run *run, size_t bytes) {
    spin_lock(&run->outcome_lock);
    diagnostic_set(&run->outcome->fault, SEVERITY_BAD_INPUT, "limit", run->plan->kernel->location,
                   "there is not enough memory for a program's blocks (%zu bytes)", bytes);
    run->end_program = 0;
    spin_unlock(&run->outcome_lock);
}

static bool has_unstarted(Worker *worker) {
    return queue_fill(&worker->team->queue, &worker->share,
                      atomic_load_explicit(&worker->team->run.end_program, memory_order_relaxed));
}

static Frame *take_frame(Worker *worker) {
    Team *team = worker->team;
    Frame *frame = worker->spare;
    if (frame) {
        worker->spare = frame->queued;
        return frame;
    }
    if (worker->parked && team->frame_bytes > MAX_PARKED_BYTES)
        return NULL;
    frame = frame_create(&team->run);
    if (!frame) {
        fail_for_memory(&team->run, team->run.plan->frame_bytes);
        return NULL;
    }
    team->frame_bytes += team->run.plan->frame_bytes;
    frame->worker = worker;
    frame->scratch = worker->scratch;
    frame->observer = worker->observer;
    return frame;
}

/* Returns whether the program got anywhere. */
static bool advance(Worker *worker, Frame *frame) {
    waiters_remove(frame);
    if (frame_should_stop(frame))
        frame->status = PROGRAM_STOPPED;
    else
        frame_resume(frame);
    /* After a fault, what it waits for may never run. */
    if (frame->status == PROGRAM_PARKED && worker->team->run.end_program < worker->team->queue.end)
        frame->status = PROGRAM_STOPPED;
    return frame->status != PROGRAM_PARKED || frame->has_progressed;
}

static void put_away(Worker *worker, Frame *frame) {
    if (frame->status != PROGRAM_PARKED) {
        frame->queued = worker->spare;
        worker->spare = frame;
        return;
    }
    frame->queued = NULL;
    *worker->parked_end = frame;
    worker->parked_end = &frame->queued;
    worker->parked_count++;
    waiters_add(&worker->waiters, frame);
}

static bool start_program(Worker *worker) {
    Frame *frame = has_unstarted(worker) ? take_frame(worker) : NULL;
    if (frame) {
        frame_start(frame, worker->share.next++);
        if (frame->run->params->observe)
            frame_tell(frame, &(Event){EVENT_START});
        advance(worker, frame);
        put_away(worker, frame);
    }
    return frame != NULL;
}

static void run_packs(Worker *worker) {
    const uint32_t pack = worker->team->queue.pack;
    Share *share = &worker->share;
    while (pack > 1 && has_unstarted(worker) && share->end - share->next >= pack &&
           packer_run(&worker->packer, share->next))
        share->next += pack;
}

static void reverse_parked(Worker *worker) {
    Frame *frame = worker->parked, *reversed = NULL;
    worker->parked_end = frame ? &frame->queued : &worker->parked;
    while (frame) {
        Frame *following = frame->queued;
        frame->queued = reversed;
        reversed = frame;
        frame = following;
    }
    worker->parked = reversed;
}

/* Each keeps its place in the list of the parked, even if it finishes, and is cued only once in a round. */
static uint64_t answer_cues(Worker *worker) {
    const Cues *cues = &worker->team->run.cues;
    uint64_t progressed = 0;
    for (Frame *frame = waiters_next_cued(&worker->waiters, cues); frame;
         frame = waiters_next_cued(&worker->waiters, cues))
        progressed += advance(worker, frame);
    return progressed;
}

/* If few get anywhere, each may be waiting for the next, so the order is turned round for another time. */
static bool retry_parked(Worker *worker) {
    Frame *frame = worker->parked;
    waiters_make_room(&worker->waiters, frame, worker->parked_count);
    worker->parked = NULL;
    worker->parked_end = &worker->parked;
    worker->parked_count = 0;
    uint64_t tried = 0, progressed = 0;
    for (Frame *following; frame; frame = following, tried++) {
        following = frame->queued;
        progressed += frame->status != PROGRAM_PARKED || advance(worker, frame);
        put_away(worker, frame);
        progressed += answer_cues(worker);
    }
    if (progressed && progressed * FEW_PROGRAMS < tried)
        reverse_parked(worker);
    return progressed > 0;
}

static bool everyone_is_stuck(Team *team, uint64_t epoch) {
    for (unsigned i = 0; i < team->queue.threads; i++) {
        uint64_t state = team->stuck_at[i];
        if (state != epoch && state != RETIRED)
            return false;
    }
    return team->epoch == epoch;
}

static void report_deadlock(Worker *worker) {
    Frame *lowest = worker->parked;
    for (Frame *frame = lowest->queued; frame; frame = frame->queued)
        lowest = frame->number < lowest->number ? frame : lowest;
    Diagnostic fault;
    diagnostic_set(&fault, SEVERITY_FAULT, "deadlock", lowest->parked_in->location,
                   "this loop waits for something that no program will do");
    if (has_unstarted(worker))
        diagnostic_add_detail(&fault, "too many programs wait at once for the rest of the grid to start");
    else
        diagnostic_add_detail(&fault, "every program has finished or is waiting too");
    frame_fault(lowest, &fault);
}

/* Whether a GPU would start no more. If every thread is stuck so, then the lowest programs that are left have
 * all started, as on a GPU. A loop that counts its tries never looks stuck, so it gets its way in the end. */
static bool is_full(Worker *worker) {
    const uint32_t limit = worker->team->run.params->resident_programs;
    return limit && worker->parked_count >= limit && worker->full_rounds < MOST_FULL_ROUNDS &&
           !worker->team->crowded_at && has_unstarted(worker);
}

static void warn_of_crowding(const Team *team) {
    const LaunchParams *params = team->run.params;
    Outcome *outcome = team->run.outcome;
    Diagnostic *warning = &outcome->warnings[MIN(outcome->warning_count, MAX_WARNINGS - 1U)];
    outcome->warning_count = (uint32_t)(warning - outcome->warnings) + 1;
    diagnostic_set(warning, SEVERITY_WARNING, "deadlock", team->crowded_at,
                   "this loop waits for programs that a GPU has no room to start");
    diagnostic_add_detail(warning, "the %s runs %u programs of this kernel at once, and the grid has %llu",
                          team->run.plan->settings.target->card.name, params->resident_programs,
                          (unsigned long long)grid_size(params->grid));
    diagnostic_add_detail(warning,
                          "help: launch at most %u and loop over the work, or split the kernel at the wait",
                          params->resident_programs);
}

/* A thread that is full goes on beyond the limit. Any other may be waiting for that. */
static void end_standstill(Worker *worker, uint64_t epoch) {
    Team *team = worker->team;
    if (is_full(worker)) {
        team->crowded_at = worker->parked->parked_in->location;
        team->epoch++;
    } else if (team->full_at < epoch) {
        report_deadlock(worker);
    }
}

/* Runs until no program is parked. New ones start in doubling batches, so a barrier takes few rounds. */
static void serve_parked(Worker *worker) {
    Team *team = worker->team;
    for (team->epoch++; worker->parked;) {
        uint64_t epoch = team->epoch, waiting = worker->parked_count;
        bool progressed = retry_parked(worker);
        if (worker->parked_count < waiting)
            worker->full_rounds = 0;
        else if (progressed && is_full(worker))
            worker->full_rounds++;
        if (worker->parked_count == waiting)
            for (uint64_t i = 0; i < waiting && !is_full(worker) && start_program(worker); i++)
                progressed = true;
        if (progressed) {
            team->epoch++;
            continue;
        }
        if (is_full(worker))
            team->full_at = epoch;
        team->stuck_at[worker->index] = epoch;
        if (everyone_is_stuck(team, epoch))
            end_standstill(worker, epoch);
        else
            sched_yield();
    }
}

/* Only the launching thread may poll, so it stays awake for the others. */
static void wait_for_team(Worker *worker) {
    const double busy_until = os_coarse_seconds() + 0.01;
    for (unsigned i = 1; i < worker->team->queue.threads; i++) {
        while (worker->team->stuck_at[i] != RETIRED) {
            poll_caller(worker);
            if (os_coarse_seconds() > busy_until)
                nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        }
    }
}

/* The host may flush subnormals, round another way or trap. */
static bool has_default_arithmetic(void) {
    const volatile float subnormal = FLT_MIN / 4;
    return fegetround() == FE_TONEAREST && !os_traps_on_floats() && subnormal + subnormal != 0;
}

static void work(Team *team, unsigned index, unsigned granted) {
    Worker worker = {.team = team, .index = index, .share.thread = index, .last_poll = team->started};
    const LaunchParams *params = team->run.params;
    worker.observer = params->thread_observers ? params->thread_observers[index] : params->observer;
    worker.share.has_whole_team = granted == team->queue.threads;
    worker.parked_end = &worker.parked;
    fenv_t host_environment;
    const bool switches = !has_default_arithmetic();
    if (switches) {
        fegetenv(&host_environment);
        fesetenv(FE_DFL_ENV);
    }

    const Plan *plan = team->run.plan;
    const size_t scratch_bytes =
        MAX(plan->scratch_bytes, team->queue.pack > 1 ? plan->packed->scratch_bytes : 0);
    char *scratch = malloc(scratch_bytes + 64);
    if (scratch)
        worker.scratch = scratch + (round_up((uintptr_t)scratch, 64) - (uintptr_t)scratch);
    else
        fail_for_memory(&team->run, scratch_bytes);
    if (team->queue.pack > 1)
        packer_start(&worker.packer, &team->run, &worker, worker.scratch, worker.observer);
    for (run_packs(&worker); start_program(&worker); run_packs(&worker))
        if (worker.parked)
            serve_parked(&worker);
    team->epoch++;
    team->stuck_at[index] = RETIRED;

    for (Frame *frame = worker.spare, *following; frame; frame = following) {
        following = frame->queued;
        frame_destroy(frame);
    }
    waiters_free(&worker.waiters);
    packer_finish(&worker.packer);
    free(scratch);
    if (switches)
        fesetenv(&host_environment);
    if (index == 0 && team->queue.threads > 1)
        wait_for_team(&worker);
}

static void work_in_parallel(Team *team, unsigned threads) {
    SpinLock memory_locks[MEMORY_LOCKS];
    if (team->run.plan->has_atomics)
        team->run.memory_locks = memset(memory_locks, 0, sizeof memory_locks);
#pragma omp parallel num_threads(threads)
    {
        /* OpenMP may grant fewer threads. The others must not hold up the search for deadlock. */
        unsigned index = (unsigned)omp_get_thread_num(), granted = (unsigned)omp_get_num_threads();
        for (unsigned absent = granted; index == 0 && absent < threads; absent++)
            team->stuck_at[absent] = RETIRED;
        work(team, index, granted);
    }
    team->run.memory_locks = NULL;
}

void plan_launch(const Plan *plan, const LaunchParams *params, Outcome *outcome) {
    outcome->fault.severity = SEVERITY_NONE;
    outcome->warning_count = 0;
    if (params->first_program >= MIN(grid_size(params->grid), params->end_program))
        return;
    QueueHead heads[MAX_HEADS];
    const Queue queue = queue_create(plan, params, heads);
    Team team = {.run = {.plan = plan, .params = params, .outcome = outcome, .end_program = queue.end},
                 .queue = queue,
                 .started = os_coarse_seconds()};
    team.run.atomics_need_locks = (queue.pack > 1 ? plan->packed : plan)->atomics_need_locks;
    for (unsigned i = 0; i < queue.threads; i++)
        atomic_init(&team.stuck_at[i], NOT_STUCK);
    tile_cache_start(&team.run);
    if (queue.threads == 1)
        work(&team, 0, 1);
    else
        work_in_parallel(&team, queue.threads);
    tile_cache_finish(&team.run);
    if (team.crowded_at && outcome->fault.severity == SEVERITY_NONE)
        warn_of_crowding(&team);
}
