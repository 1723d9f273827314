/* What can be proved of each value before the launch. Vector accesses and barriers rest on it; the kernel's
 * own hints, which may be wrong, are not used. */
#pragma once

#include "gpu/gpu.h"
#include "gpu/layout.h"

/* A run is a range of index bits along which the value counts up in ones; pointers count elements. */
typedef struct {
    uint64_t buffers; /* a bit for each that a pointer may reach */
    uint32_t varies;  /* the index bits that may affect it */
    uint8_t run_first, run_bits;
    uint8_t zeros; /* low bits that are 0 at the start of each run */
    bool is_one, is_nonnegative, pads_with_zero, is_known;
} AxisInfo;

typedef struct {
    AxisInfo *of; /* by value id, as is the next */
    uint32_t *uses;
    const IrOp **user; /* the last one */
} Analysis;

Analysis axis_info_analyze(Arena *arena, const IrModule *module, const IrFunction *kernel,
                           const GpuArgument *arguments);

/* The addresses of a memory op, with `zeros` cut to the bits of the run that can move as one vector. */
AxisInfo axis_info_of_access(const Analysis *analysis, const IrOp *op);
bool gpu_pads_with_nan(const IrOp *op);
/* The block that a memory op moves, and its mask or NULL. */
const IrType *gpu_accessed_type(const IrOp *op);
const IrValue *gpu_access_mask(const IrOp *op);
