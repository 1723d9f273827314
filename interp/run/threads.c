/* How many threads a launch takes, and how many programs each runs at a time. */
#include "interp/run/queue.h"
#include "support/os.h"

#include <omp.h>
#include <unistd.h>

enum { LANE_WORK_PER_THREAD = 1 << 16 /* less is done sooner than a thread wakes */ };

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

static double worthwhile_threads(const Plan *plan, uint64_t programs) {
    return (double)plan->lane_work * (double)programs / LANE_WORK_PER_THREAD;
}

bool plan_is_long(const Plan *plan, const LaunchParams *params) {
    return worthwhile_threads(plan, grid_size(params->grid)) >= 2;
}

unsigned plan_threads_for(const Plan *plan, const LaunchParams *params, uint64_t programs) {
    if (plan->prints || (params->observe && !params->thread_observers))
        return 1; /* so that lines and events come in order, and on the launching thread */
    uint64_t threads = params->threads;
    if (!threads) {
        const double worthwhile = worthwhile_threads(plan, programs);
        threads = worthwhile < 2 ? 1 : (uint64_t)MIN(worthwhile, available_cores());
    }
    threads = MIN(MIN(threads, programs), MAX_THREADS);
    return threads > 1 && getpid() == loading_process ? (unsigned)threads : 1;
}

unsigned plan_threads(const Plan *plan, const LaunchParams *params) {
    return plan_threads_for(plan, params, grid_size(params->grid));
}

/* A pack lies within one row of the grid. Its ops take about half as long again to start as one program's. */
uint32_t plan_pack_for(const LaunchParams *params) {
    enum { LEAST_PACK = 4, LEAST_PROGRAMS = LEAST_PACK * LEAST_PACKS_PER_THREAD };
    const uint64_t programs = grid_size(params->grid), row = params->grid[0];
    const uint64_t share =
        programs < LEAST_PROGRAMS ? 0 : programs / (params->threads ? params->threads : available_cores());
    uint32_t best = 1;
    uint64_t least_cost = 2 * row;
    for (uint32_t pack = LEAST_PACK;
         pack <= MIN(share / LEAST_PACKS_PER_THREAD, (uint64_t)MOST_PACKED_PROGRAMS); pack *= 2) {
        const uint64_t cost = 3 * (row / pack) + 2 * (row % pack);
        best = cost < least_cost ? pack : best;
        least_cost = MIN(cost, least_cost);
    }
    return best;
}
