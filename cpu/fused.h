/* Fused loops. A cheap op spends its time on storing its result, so a run of them works on a few vectors at a
 * time that stay in registers, as on an accumulator. */
#pragma once

#include "cpu/prefetch.h"

enum {
    FUSED_ROW_LANES = 64,   /* an operand is contiguous or uniform over so many */
    LEAST_FUSED_LANES = 128 /* and a loop takes a multiple of this */
};

/* The lanes from `first` on start at lane `first >> shift & wrap` of a slot. Only a splat has a shift. */
typedef struct {
    uint32_t slot, wrap, shift;
} FusedOperand;

typedef enum {
    FUSED_END,
    FUSED_LOAD,
    FUSED_STORE,
#define FUSED(name, ...) FUSED_##name,
#include "cpu/fused.def"
} FusedOp;

/* `place` is the operand that the accumulator stands for. `splats` has a bit for each of the others. */
#define FUSED_CODE(op, place, splats) (((op)*3 + (place)) * 4 + (splats))

typedef struct {
    uint32_t code;
    FusedOperand others[2];
} FusedStep;

typedef struct {
    const FusedStep *steps;
    unsigned prefetches; /* cache lines for each row */
} FusedLoop;

typedef void FusedRunner(const FusedLoop *loop, void *const *slots, size_t first, size_t count,
                         Prefetcher *prefetcher);
