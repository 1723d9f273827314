/* What chain.c and fuse.c share. */
#pragma once

#include "interp/plan/planner.h"

/* Lane i is at (i & wrap) * bytes in the slot. */
typedef struct {
    SlotId slot;
    uint32_t wrap, bytes;
    uint32_t shift; /* see FusedOperand; only a fused loop can read a port that has one */
} Port;

typedef struct {
    Loop *loop;
    const Remap *remap;     /* in place of a loop */
    const FusedLoop *fused; /* in place of several steps */
    uint32_t arity;
    Port result, operands[MAX_LOOP_OPERANDS];
    FusedOp fused_op; /* what it would be in a fused loop, or 0 */
    uint32_t moment;  /* when it reads */
} ChainStep;

struct Chain {
    uint32_t lanes, strip;
    unsigned prefetches; /* cache lines, before each step of a strip */
    LIST(ChainStep) steps;
    SlotList structured; /* the inputs that may have no lanes yet */
};

/* Replaces runs of cheap steps with fused loops. The ports must be final. */
void chain_fuse_steps(Planner *p, Chain *chain);
