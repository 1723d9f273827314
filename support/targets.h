/* What each GPU is and can do. Ask for a property by name: only targets.def knows which GPUs have it. */
#pragma once

#include "support/util.h"

/* The product that a script is told of. */
typedef struct {
    const char *alias; /* for --target; NULL if it has none */
    const char *name;
    unsigned multiprocessors, memory_mib, l2_kib, clock_mhz, memory_clock_mhz, memory_bus_bits;
} Card;

/* How tensor cores add 16-bit products, as docs/numerics.md describes. All zeros where it is not known. */
typedef struct {
    unsigned group, fraction_bits;
    int least_top_exponent;
} Accumulator;

typedef struct {
    unsigned capability;          /* 90 for sm_90 */
    unsigned shared_kib;          /* the most that one program may ask for */
    unsigned reserved_shared_kib; /* what the system keeps for each program */
    unsigned threads_per_multiprocessor, programs_per_multiprocessor, tensor_memory_columns;
    bool has_f16_mma; /* the least that our GPU path needs */
    bool has_tf32, has_bf16_mma, has_int8_mma, has_fp8, has_warp_groups;
    bool has_async_copy, has_tma, has_clusters;
    bool converts_fp8_through_f16; /* Triton reaches fp8 through a truncated float16 */
    bool truncates_fp8_sums;       /* to 13 bits of fraction */
    bool clamps_by_magnitude;      /* Triton makes one instruction of a clamp between -c and c */
    Accumulator accumulator;
    Card card;
} Target;

/* By a name such as "h100", "sm_86" or "sm_90a"; or NULL. */
const Target *target_named(const char *name);
const Target *target_default(void);
/* For a real GPU: the newest row that is no newer than it, or NULL. */
const Target *target_of_capability(unsigned capability);

static inline size_t target_shared_bytes(const Target *target) { return (size_t)target->shared_kib << 10; }
