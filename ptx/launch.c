/* Shares a grid's programs among OpenMP threads. One that polls stays resident while others start. */
#include "ptx/block.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_WORKERS = 256, PATIENT_SLICES = 64, MAX_PRINTED_BYTES = 64 << 20 };

#define MAX_RESIDENT_BYTES ((size_t)2 << 30)
#define POLL_SECONDS 0.05

typedef struct {
    const PtxProgram *program;
    const PtxLaunch *launch;
    PtxOutcome *outcome;
    PtxGrid grid;
    size_t cluster_bytes;
    uint64_t most_resident;
    double start, last_poll;
    atomic_uint_fast64_t next_block, resident, first_faulty, first_warned, first_racing;
    atomic_bool is_stopping;
    atomic_uint running_workers;
    /* It counts the rounds in which anything changed. Each worker notes the last one in which nothing did. */
    atomic_uint_fast64_t epoch, stuck_at[MAX_WORKERS];
    char *printed;
    size_t printed_bytes;
} GridRun;

typedef struct Resident {
    struct Resident *next;
    PtxBlock *cluster;
    uint64_t state;  /* a hash, from when it last polled */
    uint32_t slices; /* in a row in which it polled */
    Diagnostic fault, warning, race;
} Resident;

static void keep_text(void *context, const char *text) {
    GridRun *run = context;
#pragma omp critical(ptx_print)
    {
        const size_t bytes = run->printed_bytes + strlen(text);
        char *grown = bytes < MAX_PRINTED_BYTES ? realloc(run->printed, bytes + 1) : NULL;
        if (grown) {
            memcpy(grown + run->printed_bytes, text, strlen(text) + 1);
            run->printed = grown;
            run->printed_bytes = bytes;
        }
    }
}

static void print_kept(GridRun *run) {
    char *text;
#pragma omp critical(ptx_print)
    {
        text = run->printed;
        run->printed = NULL;
        run->printed_bytes = 0;
    }
    if (text && run->launch->print)
        run->launch->print(run->launch->context, text);
    free(text);
}

/* Keeps the report of the lowest program, whose number is `*first`. */
static void keep_report(Diagnostic *kept, atomic_uint_fast64_t *first, const Diagnostic *report,
                        uint64_t number) {
    if (!report->severity)
        return;
#pragma omp critical(ptx_report)
    if (number < *first) {
        *kept = *report;
        *first = number;
    }
}

/* Ends the launch, with a report of where `block` is, if there is one. */
static void stop(GridRun *run, const PtxBlock *block, Severity severity, const char *kind,
                 const char *message) {
    Diagnostic report;
    diagnostic_set(&report, severity, kind, block ? ptx_position(block)->location : NULL, "%s", message);
    report.in_program = block;
    if (block)
        memcpy(report.program, block->id, sizeof block->id);
    if (!atomic_exchange(&run->is_stopping, true))
        keep_report(&run->outcome->fault, &run->first_faulty, &report, UINT64_MAX - 1);
}

static void poll(GridRun *run, const PtxBlock *block) {
    const PtxLaunch *launch = run->launch;
    const double now = omp_get_wtime();
    if (block && launch->timeout > 0 && now - run->start > launch->timeout) {
        char message[100];
        snprintf(message, sizeof message, "the kernel was still running after %g s", launch->timeout);
        stop(run, block, SEVERITY_FAULT, "timeout", message);
    }
    if (omp_get_thread_num() || now - run->last_poll < POLL_SECONDS)
        return;
    run->last_poll = now;
    print_kept(run);
    if (launch->should_stop && launch->should_stop(launch->context))
        stop(run, block, SEVERITY_INTERRUPTED, "interrupted", "the kernel was interrupted");
}

static void free_residents(Resident *resident) {
    for (Resident *next; resident; resident = next) {
        next = resident->next;
        EACH_BLOCK (block, resident->cluster) {
            free(block->copies.items);
            free(block->bulk_copies.items);
        }
        free(resident);
    }
}

static Resident *create_resident(GridRun *run) {
    enum { LINE = 64 };
    Resident *resident = calloc(1, sizeof *resident + LINE + run->cluster_bytes);
    if (!resident) {
        stop(run, NULL, SEVERITY_BAD_INPUT, "out-of-memory", "there is not enough memory for a thread block");
        return NULL;
    }
    resident->cluster = ptx_place_cluster(memory_at(round_up((uintptr_t)(resident + 1), LINE)), run->program,
                                          run->launch->threads, run->launch->shared_bytes);
    EACH_BLOCK (block, resident->cluster) {
        block->grid = &run->grid;
        block->fault = &resident->fault;
        block->warning = &resident->warning;
        block->race = &resident->race;
    }
    return resident;
}

typedef struct {
    GridRun *run;
    Resident *residents, *idle;
} PtxWorker;

static bool has_work(const GridRun *run) {
    return run->next_block < MIN(run->launch->end_program, run->first_faulty);
}

static void start_program(const PtxLaunch *launch, PtxBlock *block, uint64_t number) {
    block->number = number;
    for (size_t axis = 0; axis < 3; number /= launch->grid[axis++])
        block->id[axis] = (uint32_t)(number % launch->grid[axis]);
    ptx_start_block(block, launch->threads);
}

static bool admit(PtxWorker *worker) {
    GridRun *run = worker->run;
    if (!has_work(run) || (worker->residents && run->resident >= run->most_resident))
        return false;
    Resident *resident = worker->idle = worker->idle ? worker->idle : create_resident(run);
    const uint64_t number = run->next_block++;
    if (!resident || number >= run->launch->end_program)
        return false;
    run->resident++;
    worker->idle = resident->next;
    resident->next = worker->residents;
    worker->residents = resident;
    resident->slices = 0;
    resident->warning.severity = resident->race.severity = SEVERITY_NONE;
    EACH_BLOCK (block, resident->cluster)
        start_program(run->launch, block, number);
    return true;
}

static uint64_t hash_words(uint64_t hash, const char *memory, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof hash; i++)
        hash = ((hash << 5 | hash >> 59) ^ ((const uint64_t *)memory)[i]) * 0x9e3779b97f4a7c15U;
    return hash;
}

/* Whether it is as it was when it last polled, so that only another block can help it on. */
static bool is_stuck(Resident *resident) {
    const PtxProgram *program = resident->cluster->program;
    const uint64_t before = resident->state;
    uint64_t state = 0;
    bool has_changed_memory = false;
    EACH_BLOCK (block, resident->cluster) {
        state =
            hash_words(state + block->paths->at, block->registers, program->slot_count * block->slot_bytes);
        state = hash_words(state, block->shared, block->shared_end);
        state = hash_words(state, block->local, round_up(program->local_bytes, 16) * block->threads);
        has_changed_memory |= block->has_changed_memory;
    }
    resident->state = state;
    return resident->slices++ && state == before && !has_changed_memory;
}

/* Gives each resident block a slice. Counts those that are stuck, and those that have polled for long. */
static void run_round(PtxWorker *worker, bool *are_stuck, bool *are_waiting) {
    GridRun *run = worker->run;
    for (Resident **link = &worker->residents, *resident; (resident = *link) && !run->is_stopping;) {
        PtxBlock *cluster = resident->cluster;
        poll(run, cluster);
        const PtxProgress progress =
            cluster->number < run->first_faulty ? ptx_advance(cluster) : PTX_FINISHED;
        const bool is_stuck_now = progress == PTX_POLLING && is_stuck(resident);
        resident->slices *= progress == PTX_POLLING;
        *are_stuck &= is_stuck_now;
        *are_waiting &= is_stuck_now || resident->slices > PATIENT_SLICES;
        keep_report(&run->outcome->warning, &run->first_warned, &resident->warning, cluster->number);
        keep_report(&run->outcome->race, &run->first_racing, &resident->race, cluster->number);
        if (progress == PTX_FAULTED)
            keep_report(&run->outcome->fault, &run->first_faulty, &resident->fault, cluster->number);
        if (progress == PTX_BUSY || progress == PTX_POLLING) {
            link = &resident->next;
            continue;
        }
        *link = resident->next;
        resident->next = worker->idle;
        worker->idle = resident;
        run->resident--;
    }
}

static bool are_all_stuck(GridRun *run, uint64_t epoch) {
    run->stuck_at[omp_get_thread_num()] = epoch;
    for (int i = 0; i < omp_get_num_threads(); i++)
        if (run->stuck_at[i] < epoch)
            return false;
    return run->epoch == epoch;
}

static void work(GridRun *run) {
    PtxWorker worker = {run};
    while (!run->is_stopping && (worker.residents || admit(&worker))) {
        const uint64_t epoch = run->epoch;
        bool are_stuck = true, are_waiting = true;
        run_round(&worker, &are_stuck, &are_waiting);
        /* Each new block is tried alone, or starting many would take the square of their number. */
        for (bool goes_on = are_waiting; goes_on && !run->is_stopping && admit(&worker);) {
            Resident *others = worker.residents->next;
            worker.residents->next = NULL;
            run_round(&worker, &are_stuck, &are_waiting);
            goes_on = !worker.residents || worker.residents->slices;
            *(worker.residents ? &worker.residents->next : &worker.residents) = others;
            are_stuck = false;
        }
        if (!are_stuck)
            run->epoch++;
        else if (worker.residents && are_all_stuck(run, epoch))
            stop(run, worker.residents->cluster, SEVERITY_FAULT, "deadlock",
                 "every program that is running waits for another, so the launch never ends");
    }
    run->stuck_at[omp_get_thread_num()] = UINT64_MAX;
    free_residents(worker.residents);
    free_residents(worker.idle);
}

static int count_workers(const PtxLaunch *launch) {
    const unsigned wanted = launch->workers ? launch->workers : (unsigned)omp_get_max_threads();
    return (int)MIN(MIN(wanted, (unsigned)MAX_WORKERS), launch->end_program - launch->first_program);
}

static void run_workers(GridRun *run) {
#pragma omp parallel num_threads(count_workers(run->launch))
    {
        run->running_workers++;
#pragma omp barrier
        work(run);
        run->running_workers--;
        /* Only the launching thread may ask the host whether to stop. */
        for (long pause = 1000; !omp_get_thread_num() && run->running_workers;
             pause = MIN(2 * pause, 1000000)) {
            nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
            poll(run, NULL);
        }
    }
}

void ptx_launch(const PtxProgram *program, const PtxLaunch *launch, PtxOutcome *outcome) {
    const Target *target = launch->target;
    GridRun run = {program,
                   launch,
                   outcome,
                   {launch, malloc(program->statics.count + 1), keep_text, &run},
                   .start = omp_get_wtime(),
                   .last_poll = omp_get_wtime(),
                   .next_block = launch->first_program,
                   .first_faulty = UINT64_MAX,
                   .first_warned = UINT64_MAX,
                   .first_racing = UINT64_MAX,
                   .epoch = 1};
    outcome->fault.severity = outcome->warning.severity = outcome->race.severity = SEVERITY_NONE;
    if (!launch->threads || launch->threads > PTX_MAX_THREADS || launch->threads % PTX_WARP) {
        diagnostic_reject(&outcome->fault, "limit", "a thread block has 1 to 32 whole warps, not %u threads",
                          launch->threads);
    } else if (launch->shared_bytes > target_shared_bytes(target)) {
        diagnostic_reject(&outcome->fault, "limit",
                          "the kernel needs %zu bytes of shared memory, and the %s has %zu",
                          launch->shared_bytes, target->card.name, target_shared_bytes(target));
    } else if (!run.grid.statics) {
        out_of_memory(&outcome->fault);
    } else if (launch->first_program < launch->end_program) {
        run.cluster_bytes = ptx_cluster_bytes(program, launch->threads, launch->shared_bytes);
        run.most_resident = MIN((uint64_t)target->card.multiprocessors *
                                    MIN(target->programs_per_multiprocessor,
                                        target->threads_per_multiprocessor / launch->threads) /
                                    program->cluster_size,
                                MAX_RESIDENT_BYTES / run.cluster_bytes);
        if (program->statics.count)
            memcpy(run.grid.statics, program->statics.items, program->statics.count);
        for (uint32_t i = 0; i < program->parameters.count; i++)
            memcpy(run.grid.statics + program->parameters.items[i].offset, launch->parameters[i],
                   program->parameters.items[i].bytes);
        for (uint32_t i = 0; launch->traffic && i < program->code.count; i++)
            launch->traffic[i].location = program->code.items[i].location;
        run_workers(&run);
        print_kept(&run);
    }
    free(run.grid.statics);
}
