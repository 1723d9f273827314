/* An observer has one thread. To use more, the grid is cut into parts, and each thread has an observer. */
#include "session/progress.h"
#include "tools/observe/observer.h"

#include <omp.h>
#include <time.h>

typedef struct {
    const LaunchParams *params;
    const char *kernel;
    uint64_t first_program, end_program;
    uint32_t parts;
    double started;
    atomic_uint next_part, busy_threads;
    atomic_bool is_over;
    uint32_t failed_part;
    Diagnostic *error; /* of that part */
} PartQueue;

static bool may_wait(const IrOp *op) {
    return op->code == IR_WHILE || (ir_has_trait(op, IR_READS) && ir_has_trait(op, IR_WRITES));
}

bool observer_can_run_in_parts(const Plan *plan) { return !ir_has_op(&plan_function(plan)->body, may_wait); }

unsigned observer_threads(const Plan *plan, const LaunchParams *params) {
    const unsigned threads = MIN(plan_threads(plan, params), (unsigned)OBSERVER_MOST_THREADS);
    return threads > 1 && observer_can_run_in_parts(plan) ? threads : 1;
}

static bool is_over(void *queue) { return ((PartQueue *)queue)->is_over; }

/* The host may be asked from the launching thread alone. */
static bool ask_host(void *context) {
    PartQueue *queue = context;
    const LaunchParams *params = queue->params;
    if (params->progress)
        params->progress(params->context, queue->kernel,
                         (double)MIN(queue->next_part, queue->parts) / queue->parts,
                         omp_get_wtime() - queue->started);
    if (params->should_stop && params->should_stop(params->context))
        queue->is_over = true;
    return queue->is_over;
}

static void note_failure(PartQueue *queue, uint32_t part, const Diagnostic *error) {
#pragma omp critical(observer_failure)
    if (part < queue->failed_part) {
        queue->failed_part = part;
        *queue->error = *error;
    }
}

static void run_parts(PartQueue *queue, Observer *worker, bool is_launching_thread) {
    const uint64_t size = (queue->end_program - queue->first_program + queue->parts - 1) / queue->parts;
    LaunchParams params = *queue->params;
    params.observe = observer_hear;
    params.observer = worker;
    params.should_stop = is_launching_thread ? ask_host : is_over;
    params.progress = NULL;
    params.print = NULL;
    params.context = queue;
    worker->is_in_parts = true;
    for (uint32_t part = queue->next_part++; part < queue->parts; part = queue->next_part++) {
        Outcome outcome;
        params.first_program = queue->first_program + part * size;
        params.end_program = MIN(params.first_program + size, queue->end_program);
        if (params.timeout > 0)
            params.timeout = MAX(queue->params->timeout - (omp_get_wtime() - queue->started), 1e-9);
        if (worker->kind->start_part)
            worker->kind->start_part(worker, part);
        plan_launch(worker->plan, &params, &outcome);
        const bool has_failed = worker->has_failed || outcome.fault.severity != SEVERITY_NONE;
        if (has_failed)
            note_failure(queue, part, worker->has_failed ? &worker->error : &outcome.fault);
        if (has_failed || worker->is_done)
            queue->next_part = queue->parts;
    }
}

static void wait_for_others(PartQueue *queue) {
    for (double polled = omp_get_wtime(), idle_from = polled + 0.001; queue->busy_threads;) {
        const double now = omp_get_wtime();
        if (now - polled > 0.05 && !queue->is_over) {
            ask_host(queue);
            polled = now;
        }
        if (now > idle_from)
            nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
}

bool observer_run_in_parts(Observer *const *workers, unsigned count, uint32_t parts,
                           const LaunchParams *params, Diagnostic *error) {
    const uint64_t end = MIN(params->end_program, grid_size(params->grid));
    if (params->first_program >= end)
        return true;
    const IrFunction *kernel = plan_function(workers[0]->plan);
    PartQueue queue = {params,
                       kernel->name,
                       params->first_program,
                       end,
                       (uint32_t)MIN(parts, end - params->first_program),
                       omp_get_wtime(),
                       .failed_part = UINT32_MAX,
                       .error = error};
#pragma omp parallel num_threads(count) if (count > 1)
    {
        queue.busy_threads++;
        run_parts(&queue, workers[omp_get_thread_num()], omp_get_thread_num() == 0);
        queue.busy_threads--;
        if (omp_get_thread_num() == 0)
            wait_for_others(&queue);
    }
    progress_clear();
    const bool has_failed = queue.failed_part != UINT32_MAX;
    if (queue.is_over && !has_failed)
        diagnostic_set(error, SEVERITY_INTERRUPTED, "interrupted", kernel->location,
                       "the kernel was interrupted");
    else if (has_failed && same_text(error->kind, "timeout")) /* a part knows only what was left of it */
        snprintf(error->message, sizeof error->message, "the kernel was still running after %g s",
                 params->timeout);
    return !has_failed && !queue.is_over;
}
