/* The GPU back end: block IR to CUDA C, in which one thread block runs one program. */
#pragma once

#include "ir/ir.h"
#include "support/targets.h"

/* What the code may assume of an argument. A zeroed one promises nothing but that its memory is buffer 0. */
typedef struct {
    uint8_t zeros; /* how many low bits of the number or address are 0 */
    bool is_one, is_nonnegative, pads_with_nan;
    uint32_t buffer; /* arguments that may overlap have the same number */
} GpuArgument;

typedef struct {
    const Target *gpu;
    unsigned warps;
    size_t shared_limit; /* bytes for one thread block */
    bool allows_tf32;
    bool is_plain;      /* no vectors, formulas, prefetching or tensor cores */
    bool runs_in_parts; /* the launch covers only some of the grid */
    const GpuArgument *arguments;
} GpuTarget;

/* The op that the source has code for, from a line on. */
typedef struct {
    uint32_t line;
    const Location *location;
} GpuPlace;

/* The kernel's parameters are those of the IR, a descriptor as its address, and then a GpuLaunch. */
typedef struct {
    const char *name, *source;
    unsigned threads;
    size_t shared_bytes, scratch_bytes; /* for each thread block */
    bool runs_in_parts;                 /* it takes a flat grid that starts at `first_program` */
    IrOpList reporters;                 /* the assertions and prints, by their number in a GpuRecord */
    IrOpList externals; /* the ops whose text goes to the compiler: libdevice calls and inline PTX */
    const Location *location;
    LIST(GpuPlace) places;
} GpuProgram;

/* These three are also declared in device/block.cuh. */
typedef struct {
    uint64_t first_program, scratch, log;
    uint32_t grid[3], log_capacity;
} GpuLaunch;

typedef struct {
    uint64_t program, bits;
    uint32_t iteration, reporter, operand, index;
} GpuRecord;

typedef struct {
    uint64_t failure; /* the complement of the least (program, reporter, index) whose assertion failed */
    uint64_t count;
    GpuRecord records[];
} GpuLog;

enum { GPU_INDEX_BITS = 20, GPU_REPORTER_BITS = 12 }; /* the low fields of `failure` */

/* `kernel` has no calls. What cannot be run is refused through `arena`, which holds the result. */
GpuProgram gpu_generate(Arena *arena, const IrModule *module, const IrFunction *kernel, GpuTarget target);
/* Calls and terminators are not asked about: inlining and their regions' owners deal with them. */
bool gpu_knows_op(IrOpcode code);
