/* Shares a launch's programs among threads. A program that waits for another is parked, and its thread takes
 * up others, so waiting works on any number of threads and in any order. */
#include "interp/run/packs.h"
#include "support/os.h"

#include <fenv.h>
#include <float.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define POLL_SECONDS 0.05
#define MAX_PARKED_BYTES ((size_t)4 << 30)
#define NOT_STUCK UINT64_MAX
#define RETIRED (UINT64_MAX - 1)

enum {
    MAX_THREADS = 256,
    TICKS_PER_CLOCK_READING = 16,
    LANE_WORK_PER_THREAD = 1 << 16, /* less is done sooner than a thread wakes */
    CLAIMS_PER_THREAD = 8,
    LEAST_PACKS_PER_THREAD = 2,
    MOST_FULL_ROUNDS = 64,
    FEW_PROGRAMS = 8 /* fewer than one in so many */
};

typedef struct {
    _Alignas(64) _Atomic uint64_t next;
} ProgramQueue;

typedef struct {
    Run run;
    /* Queue i has every `queue_count`th program from the ith. Mostly there is one. */
    ProgramQueue *queues;
    unsigned queue_count;
    uint32_t pack; /* claims are multiples of this */
    uint64_t end_of_grid;
    unsigned threads;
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
    unsigned index, ticks, queue;
    double last_poll;
    uint64_t next, end; /* programs that it has claimed */
    char *scratch;
    Frame *spare, *parked, **parked_end;
    uint64_t parked_count;
    unsigned full_rounds; /* in a row, in which programs went round their loops and none made room */
    Packer packer;
} Worker;

/* The other threads are taken to have as many claimed programs left as this one. */
static double share_started(const Worker *worker) {
    const Team *team = worker->team;
    const uint64_t first = team->run.params->first_program;
    const double left = (double)(worker->end - worker->next) * team->threads;
    return MAX((double)(MIN(team->queues->next, team->end_of_grid) - first) - left, 0.0) /
           (double)(team->end_of_grid - first);
}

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
        params->progress(params->context, team->run.plan->kernel->name, share_started(worker),
                         now - team->started);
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

/* Claims shrink as the grid runs out, so neighbours stay together and threads finish together. */
static bool claim_neighbours(Worker *worker, uint64_t end) {
    const Team *team = worker->team;
    uint64_t next = team->queues->next, claimed;
    do {
        if (next >= end)
            return false;
        claimed = next + round_up(MAX((end - next) / team->threads / CLAIMS_PER_THREAD, 1U), team->pack);
    } while (!atomic_compare_exchange_weak(&team->queues->next, &next, claimed));
    worker->next = next;
    worker->end = MIN(claimed, end);
    return true;
}

/* From the thread's own queue while that lasts, and then from the others'. */
static bool claim_in_turn(Worker *worker, uint64_t end) {
    const Team *team = worker->team;
    for (; worker->queue < team->queue_count; worker->queue++) {
        ProgramQueue *queue = &team->queues[(worker->index + worker->queue) % team->queue_count];
        const uint64_t next = atomic_fetch_add(&queue->next, team->queue_count);
        if (next < end) {
            worker->next = next;
            worker->end = next + 1;
            return true;
        }
    }
    return false;
}

static bool has_unstarted(Worker *worker) {
    const uint64_t end = atomic_load_explicit(&worker->team->run.end_program, memory_order_relaxed);
    if (worker->next < MIN(worker->end, end))
        return true;
    return worker->team->queue_count > 1 ? claim_in_turn(worker, end) : claim_neighbours(worker, end);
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
    return frame;
}

/* Returns whether the program got anywhere. */
static bool advance(Worker *worker, Frame *frame) {
    if (frame_should_stop(frame))
        frame->status = PROGRAM_STOPPED;
    else
        frame_resume(frame);
    /* After a fault, what it waits for may never run. */
    if (frame->status != PROGRAM_PARKED || worker->team->run.end_program < worker->team->end_of_grid) {
        frame->queued = worker->spare;
        worker->spare = frame;
        return true;
    }
    frame->queued = NULL;
    *worker->parked_end = frame;
    worker->parked_end = &frame->queued;
    worker->parked_count++;
    return frame->has_progressed;
}

static bool start_program(Worker *worker) {
    Frame *frame = has_unstarted(worker) ? take_frame(worker) : NULL;
    if (frame) {
        frame_start(frame, worker->next++);
        if (frame->run->params->observe)
            frame_tell(frame, &(Event){EVENT_START});
        advance(worker, frame);
    }
    return frame != NULL;
}

static void run_packs(Worker *worker) {
    const uint32_t pack = worker->team->pack;
    while (pack > 1 && has_unstarted(worker) && worker->end - worker->next >= pack &&
           packer_run(&worker->packer, worker->next))
        worker->next += pack;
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

/* If few get anywhere, each may be waiting for the next, so the order is turned round for another time. */
static bool retry_parked(Worker *worker) {
    Frame *frame = worker->parked;
    worker->parked = NULL;
    worker->parked_end = &worker->parked;
    worker->parked_count = 0;
    uint64_t tried = 0, progressed = 0;
    for (Frame *following; frame; frame = following, tried++) {
        following = frame->queued;
        progressed += advance(worker, frame);
    }
    if (progressed && progressed * FEW_PROGRAMS < tried)
        reverse_parked(worker);
    return progressed > 0;
}

static bool everyone_is_stuck(Team *team, uint64_t epoch) {
    for (unsigned i = 0; i < team->threads; i++) {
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
    for (unsigned i = 1; i < worker->team->threads; i++) {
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

static void work(Team *team, unsigned index) {
    Worker worker = {.team = team, .index = index, .last_poll = team->started};
    worker.parked_end = &worker.parked;
    fenv_t host_environment;
    const bool switches = !has_default_arithmetic();
    if (switches) {
        fegetenv(&host_environment);
        fesetenv(FE_DFL_ENV);
    }

    const Plan *plan = team->run.plan;
    const size_t scratch_bytes = MAX(plan->scratch_bytes, team->pack > 1 ? plan->packed->scratch_bytes : 0);
    char *scratch = malloc(scratch_bytes + 64);
    if (scratch)
        worker.scratch = scratch + (round_up((uintptr_t)scratch, 64) - (uintptr_t)scratch);
    else
        fail_for_memory(&team->run, scratch_bytes);
    if (team->pack > 1)
        packer_start(&worker.packer, &team->run, &worker, worker.scratch);
    for (run_packs(&worker); start_program(&worker); run_packs(&worker))
        if (worker.parked)
            serve_parked(&worker);
    team->epoch++;
    team->stuck_at[index] = RETIRED;

    for (Frame *frame = worker.spare, *following; frame; frame = following) {
        following = frame->queued;
        frame_destroy(frame);
    }
    packer_finish(&worker.packer);
    free(scratch);
    if (switches)
        fesetenv(&host_environment);
    if (index == 0 && team->threads > 1)
        wait_for_team(&worker);
}

/* OpenMP's threads do not survive a fork, and its runtime would wait for them for ever. The fork may
 * have come before this library was loaded. */
static pid_t loading_process;
__attribute__((constructor)) static void note_loading_process(void) {
    loading_process = os_is_forked() ? 0 : getpid();
}

/* OpenMP counts the cores, but not a container's share of their time. */
static unsigned available_cores(void) {
    const unsigned cores = (unsigned)omp_get_max_threads(), quota = os_cpu_quota();
    return MIN(cores, quota);
}

static unsigned choose_threads(const Plan *plan, const LaunchParams *params, uint64_t programs) {
    if (plan->prints || params->observe)
        return 1; /* so that lines and events come in order, and on the launching thread */
    uint64_t threads = params->threads;
    if (!threads) {
        double worthwhile = (double)plan->lane_work * (double)programs / LANE_WORK_PER_THREAD;
        threads = worthwhile < 2 ? 1 : (uint64_t)MIN(worthwhile, available_cores());
    }
    threads = MIN(MIN(threads, programs), MAX_THREADS);
    return threads > 1 && getpid() == loading_process ? (unsigned)threads : 1;
}

unsigned plan_threads(const Plan *plan, const LaunchParams *params) {
    return choose_threads(plan, params, grid_size(params->grid));
}

static void work_in_parallel(Team *team, unsigned threads) {
    SpinLock memory_locks[MEMORY_LOCKS];
    if (team->run.plan->has_atomics)
        team->run.memory_locks = memset(memory_locks, 0, sizeof memory_locks);
    /* Programs that take locks mostly choose one by the remainder of their number. If threads take programs
     * in turn, a lock and what it guards stay in one core's cache. */
    if (team->run.plan->has_atomics && team->run.plan->may_wait)
        team->queue_count = threads;
    for (unsigned i = 1; i < team->queue_count; i++)
        atomic_init(&team->queues[i].next, team->queues->next + i);
#pragma omp parallel num_threads(threads)
    {
        /* OpenMP may grant fewer threads. The others must not hold up the search for deadlock. */
        unsigned index = (unsigned)omp_get_thread_num(), granted = (unsigned)omp_get_num_threads();
        for (unsigned absent = granted; index == 0 && absent < threads; absent++)
            team->stuck_at[absent] = RETIRED;
        work(team, index);
    }
    team->run.memory_locks = NULL;
}

void plan_launch(const Plan *plan, const LaunchParams *params, Outcome *outcome) {
    outcome->fault.severity = SEVERITY_NONE;
    outcome->warning_count = 0;
    uint64_t end = MIN(grid_size(params->grid), params->end_program);
    if (params->first_program >= end)
        return;
    ProgramQueue queues[MAX_THREADS];
    atomic_init(&queues->next, params->first_program);
    Team team = {.run = {.plan = plan, .params = params, .outcome = outcome, .end_program = end},
                 .queues = queues,
                 .queue_count = 1,
                 .pack = 1,
                 .end_of_grid = end,
                 .threads = choose_threads(plan, params, end - params->first_program),
                 .started = os_coarse_seconds()};
    if (plan->packed &&
        (end - params->first_program) / team.threads / LEAST_PACKS_PER_THREAD >=
            plan->packed->programs_per_frame &&
        packer_suits(plan->packed, params))
        team.pack = plan->packed->programs_per_frame;
    for (unsigned i = 0; i < team.threads; i++)
        atomic_init(&team.stuck_at[i], NOT_STUCK);
    if (team.threads == 1)
        work(&team, 0);
    else
        work_in_parallel(&team, team.threads);
    if (team.crowded_at && outcome->fault.severity == SEVERITY_NONE)
        warn_of_crowding(&team);
}
