/* PTX, and a model of the GPU that runs it. docs/model.md says what is modelled. */
#pragma once

#include "cpu/cpu.h"
#include "support/arena.h"
#include "support/targets.h"

enum { PTX_WARP = 32, PTX_MAX_THREADS = 1024, PTX_MAX_CLUSTER = 16, PTX_MAX_TEXT_BYTES = 64 << 20 };

typedef struct PtxProgram PtxProgram;

typedef struct {
    Tier tier;
    bool has_plain_loops;     /* every instruction goes a thread at a time */
    bool has_plain_storage;   /* every register has its own */
    bool fuses;               /* multiplies into adds, where ptxas would */
    const Location *fallback; /* of instructions that have no `.loc` */
} PtxSettings;

/* Reads a module with one kernel. What cannot be run is refused through `arena`, which holds the result. */
PtxProgram *ptx_parse(Arena *arena, const char *text, PtxSettings settings);

typedef struct {
    uint32_t offset, bytes;
} PtxParameter;

typedef LIST(PtxParameter) PtxParameters;
typedef LIST(Location *) PtxLocations;

PtxParameters ptx_parameters(const PtxProgram *program);
/* Those of its `.loc` lines, which a caller that knows better may change. */
PtxLocations ptx_locations(const PtxProgram *program);
/* What `.reqntid` or `.maxntid` says, or 0. */
uint32_t ptx_threads(const PtxProgram *program);
/* The thread blocks of one program. */
uint32_t ptx_cluster_size(const PtxProgram *program);
uint32_t ptx_instruction_count(const PtxProgram *program);

/* Launches */

typedef struct {
    const char *name; /* or NULL */
    char *start;
    size_t bytes;
    bool is_read_only;
} PtxBuffer;

/* What one instruction asked of memory. A request is one warp's. */
typedef struct {
    const Location *location;
    bool is_store, is_atomic;
    uint64_t requests, sectors, bytes;     /* global memory; each byte counts once in a request */
    uint64_t wavefronts, least_wavefronts; /* shared memory, with and without bank conflicts */
} PtxTraffic;

typedef struct {
    const Target *target;
    uint32_t grid[3], threads; /* the grid counts clusters */
    uint64_t first_program, end_program;
    size_t shared_bytes;           /* beyond those that the module declares */
    const void *const *parameters; /* the bytes of each */
    const PtxBuffer *buffers;
    uint32_t buffer_count;
    unsigned workers; /* 0 for OpenMP's choice */
    double timeout;   /* seconds; 0 for none */
    /* These are called on the launching thread alone, and may be NULL. */
    bool (*should_stop)(void *context);
    void (*print)(void *context, const char *text);
    void *context;
    PtxTraffic *traffic; /* NULL, or a zeroed one for each instruction */
} PtxLaunch;

typedef struct {
    Diagnostic fault;   /* of the lowest program that had one */
    Diagnostic warning; /* likewise for a load out of bounds, which reads zeros */
    Diagnostic race;    /* and for a missing wait for a `wgmma`, which does not stop the launch either */
} PtxOutcome;

void ptx_launch(const PtxProgram *program, const PtxLaunch *launch, PtxOutcome *outcome);

enum { PTX_MAP_RANK = 5, PTX_MAP_BYTES = 128, PTX_MAP_TF32 = 11 };

/* What the model keeps in the opaque bytes of a tensor map. Axis 0 is the innermost, and the numbers are
 * those that `tensormap.replace` takes. */
typedef struct {
    uint64_t address, strides[PTX_MAP_RANK - 1];
    uint32_t shape[PTX_MAP_RANK], steps[PTX_MAP_RANK];
    union {
        uint32_t box[PTX_MAP_RANK];
        struct { /* for im2col. The corners count from the image's own, on the axes from 1 on */
            uint32_t channels, pixels;
            int16_t lower[PTX_MAP_RANK - 2], upper[PTX_MAP_RANK - 2];
        };
    };
    uint32_t last_axis, type, interleave, swizzle, fills_with_nan, is_im2col;
} PtxTensorMap;

/* Inline PTX, in which each lane of a block is a thread */

typedef enum {
    PTX_IS_APPROXIMATE = 1 << 0,
    PTX_HAS_ABSOLUTE_ERROR = 1 << 1, /* sin, cos and lg2 */
    PTX_HAS_TANH = 1 << 2,
    PTX_MAY_FUSE = 1 << 3, /* a float multiply with no rounding mode */
    PTX_CONVERTS = 1 << 4,
    PTX_VARIES = 1 << 5, /* it reads a clock, or where it runs */
    PTX_HAS_BARRIER = 1 << 6,
    PTX_HAS_FENCE = 1 << 7,
    PTX_HAS_MEMORY = 1 << 8,
    PTX_SEES_THREADS = 1 << 9, /* it depends on which thread holds which lane */
    PTX_MAY_TRAP = 1 << 10,
    PTX_BRANCHES = 1 << 11,
    PTX_IS_IDLE = 1 << 12, /* it does nothing where a block's lanes move in step */
    PTX_NEEDS_MODEL = PTX_HAS_MEMORY | PTX_SEES_THREADS
} PtxTrait;

/* The PtxTrait bits of its instructions. Text that cannot be read has none. */
unsigned ptx_inline_traits(const char *text);
/* The first instruction that has one of `traits`, or NULL. Refuses text that cannot be read. */
const char *ptx_find_inline(Arena *arena, const char *text, unsigned traits, const Location *location);

/* `$n` is a register with lanes of `lane_bytes[n]`. One that is tied shares the register of `tied_to[n]`,
 * which is otherwise n. Refuses what needs the model. */
const PtxProgram *ptx_parse_inline(Arena *arena, const char *text, const uint8_t *lane_bytes,
                                   const uint32_t *tied_to, uint32_t count, PtxSettings settings);
size_t ptx_inline_scratch_bytes(const PtxProgram *program);

typedef struct {
    void *const *lanes; /* of each `$n`: the first `outputs` are written, and the rest are read */
    uint32_t outputs;
    size_t count;
    void *scratch;
    bool (*should_stop)(void *context); /* asked now and then in a loop */
    void *context;
} PtxInlineRun;

/* Fails with a fault, or with no severity if it was told to stop. */
bool ptx_run_inline(const PtxProgram *program, const PtxInlineRun *run, Diagnostic *fault);
