/* The interpreter: a kernel is planned once, and the plan is then launched on any grid and arguments. */
#pragma once

#include "cpu/cpu.h"
#include "ir/ir.h"
#include "support/targets.h"

typedef enum { NUMERICS_DEFAULT, NUMERICS_HARDWARE, NUMERICS_IEEE } Numerics;

/* Each can be turned off without changing a result. */
typedef enum {
    FAST_STRUCTURE = 1 << 0, /* indices and masks as strides and boxes */
    FAST_FUSION = 1 << 1,    /* chains of elementwise ops, a strip at a time */
    FAST_BORROWING = 1 << 2, /* loads and stores that copy nothing */
    FAST_REUSE = 1 << 3,     /* shared storage and updates in place */
    FAST_COMBINERS = 1 << 4, /* dedicated loops for common reductions */
    FAST_RUNS = 1 << 5,      /* neighbouring lanes of a gather or scatter, moved together */
    FAST_PREFETCH = 1 << 6,  /* fetching what an access is likely to want next */
    FAST_PIECES = 1 << 7,    /* indices and masks that are strided piece by piece */
    FAST_PACKS = 1 << 8,     /* small programs, run many at a time */
    FAST_SCREENING = 1 << 9, /* `check` first tries to clear a launch with few events */
    FAST_ORDER = 1 << 10,    /* programs run in the order that suits their memory, or their waits */
    FAST_TILES = 1 << 11,    /* programs share the factors that they have prepared for their dots */
    FAST_ALL = (1 << 12) - 1
} FastPath;

/* In the order of their bits. */
#define FAST_PATH_NAMES                                                                                      \
    "structure", "fusion", "borrowing", "reuse", "combiners", "runs", "prefetch", "pieces", "packs",         \
        "screening", "order", "tiles"

typedef struct Event Event;

typedef struct {
    Tier tier;
    unsigned disabled; /* FastPath bits */
    Numerics numerics;
    const Target *target;
    unsigned warps;       /* only tensor cores depend on this */
    uint32_t most_packed; /* programs; 0 for as many as suit the kernel. See plan_pack_for */
    bool has_events;
    bool marks_blocks; /* see LaunchParams.marks */
    /* If set, only the values that it marks, by id, have events when they are made or passed on. Ops between
     * those are fused, and programs are packed. Accesses, branches and ops with no result keep theirs. */
    const bool *(*choose_heard)(IrModule *module, const IrFunction *kernel);
} PlanSettings;

typedef struct Plan Plan;

/* Calls and terminators are not asked about: inlining and their regions' owners deal with them. */
bool plan_knows_op(IrOpcode code);
/* `kernel` has no calls. What cannot be run is refused through the module's arena, which holds the plan. */
const Plan *plan_kernel(IrModule *module, const IrFunction *kernel, PlanSettings settings);

/* A pointer's provenance is the argument that it was derived from, or one of these. */
enum { PROVENANCE_UNKNOWN = -1, PROVENANCE_NONE = -2 };

/* An op that touches memory. */
typedef struct {
    const IrOp *op;
    const IrType *block;        /* what it moves */
    const IrValue *mask, *data; /* its operands that are these, or NULL */
    int provenance;
    uint32_t number; /* among the plan's sites */
} AccessSite;

typedef LIST(const AccessSite *) AccessSites;

/* A block pointer or a descriptor. Strides count elements. */
typedef struct {
    int64_t base, pads_with_nan;
    int64_t shape[IR_MAX_WINDOW_RANK], strides[IR_MAX_WINDOW_RANK], offsets[IR_MAX_WINDOW_RANK];
} Window;

AccessSites plan_sites(const Plan *plan);
const Cpu *plan_cpu(const Plan *plan);
/* Every value of the plan's function has a smaller id. */
uint32_t plan_value_count(const Plan *plan);
const IrFunction *plan_function(const Plan *plan);
const PlanSettings *plan_settings(const Plan *plan);
/* The plan of the kernel's packs, or NULL. */
const Plan *plan_packed(const Plan *plan);
bool plan_has_settings(const Plan *plan, const PlanSettings *settings);

/* Memory that a launch may touch. */
typedef struct {
    char *start;
    size_t bytes;
    bool is_read_only;
} Buffer;

typedef struct {
    int64_t lane;       /* a number, or an address */
    uint32_t buffer;    /* for a pointer or a descriptor */
    bool pads_with_nan; /* for a descriptor */
} Argument;

typedef struct {
    uint32_t grid[3];
    uint64_t first_program, end_program; /* numbered with x fastest; the range is cut to the grid */
    const Argument *arguments;
    const Buffer *buffers;
    uint32_t buffer_count;
    unsigned threads; /* 0 for OpenMP's choice */
    double timeout;   /* seconds; 0 for none */
    /* These are called on the launching thread alone, and may be NULL. */
    bool (*should_stop)(void *context);
    void (*print)(void *context, const char *text);
    void (*progress)(void *context, const char *kernel, double share_started, double seconds);
    void *context;
    /* Hears the plan's events, and ends the launch by returning false. With it, there is one thread. */
    bool (*observe)(void *observer, const Event *event);
    void *observer;
    void *const *thread_observers; /* in its place, one for each of `threads`, which then all run */
    /* This many of the first programs give way after each iteration of an atomic loop that writes. Otherwise
     * one thread's first program takes all the work from a shared queue. */
    uint32_t yielding_programs;
    _Atomic uint8_t
        *marks; /* if the plan marks blocks, it sets this to 1 at each one's `mark`. May be NULL */
    uint32_t resident_programs; /* how many the target can run at once; 0 if unknown */
} LaunchParams;

enum { MAX_WARNINGS = 8 };

typedef struct {
    Diagnostic fault; /* of the lowest program that had one */
    uint32_t warning_count;
    Diagnostic warnings[MAX_WARNINGS]; /* one for each place */
} Outcome;

/* How many threads the launch would take, were it of the whole grid. */
unsigned plan_threads(const Plan *plan, const LaunchParams *params);
/* The size of pack that leaves the fewest programs of this launch over, and no thread idle. */
uint32_t plan_pack_for(const LaunchParams *params);
/* If programs choose a lock by the remainder of their number, how many locks there are; else 0. With
 * `thread_observers` for a number of threads that divides this, the programs of a lock run in order on one
 * thread. */
uint32_t plan_count_locks(const Plan *plan, const LaunchParams *params);
/* Whether the whole grid is work enough for a second thread. */
bool plan_is_long(const Plan *plan, const LaunchParams *params);
/* A plan may be launched by several threads at once. */
void plan_launch(const Plan *plan, const LaunchParams *params, Outcome *outcome);

static inline bool plan_allows_tf32(const PlanSettings *settings) {
    return settings->numerics != NUMERICS_IEEE && settings->target->has_tf32;
}
static inline IrDotPrecision plan_dot_precision(const PlanSettings *settings, const IrOp *dot) {
    return plan_allows_tf32(settings) ? ir_dot_precision(dot) : IR_IEEE;
}

/* Programs are numbered with x fastest. */
static inline uint64_t grid_size(const uint32_t grid[3]) { return (uint64_t)grid[0] * grid[1] * grid[2]; }
static inline uint64_t grid_number(const uint32_t grid[3], const uint32_t program[3]) {
    return ((uint64_t)program[2] * grid[1] + program[1]) * grid[0] + program[0];
}
static inline void grid_program(const uint32_t grid[3], uint64_t number, uint32_t program[3]) {
    const uint64_t row = number < grid[0] ? 0 : number / grid[0]; /* most grids need no division */
    program[0] = (uint32_t)(number - row * grid[0]);
    program[2] = !row || row < grid[1] ? 0 : (uint32_t)(row / grid[1]);
    program[1] = (uint32_t)(row - (uint64_t)program[2] * grid[1]);
}
