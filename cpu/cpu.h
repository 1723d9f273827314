/* Vector loops, built once for each instruction set. All tiers give the same bits, NaN payloads aside.
 *
 * Loops work on lanes of 4 or 8 bytes. Narrower integers are sign-extended into a lane, so true is -1, and
 * narrower floats are held as float32. Only loads and stores see the narrow types. */
#pragma once

#include "cpu/fused.h"
#include "support/element.h"
#include "support/util.h"

enum {
    /* Loops take this many lanes at a time. A shorter value repeats to fill one group. */
    LANE_GROUP = 16,
    MAX_LOOP_OPERANDS = 4,
    MAX_INDEX_BITS = 21 /* a block's 20, and one for the halves of a packed byte */
};

static inline unsigned lane_bytes(Element element) { return ELEMENTS[element].bytes == 8 ? 8 : 4; }
static inline size_t padded_lanes(size_t count) { return round_up(count, LANE_GROUP); }

/* An operand whose lane i is data[i & wrap], so a short one is broadcast for free. */
typedef struct {
    const void *data;
    size_t wrap;
} Lanes;

static inline Lanes all_lanes(const void *data) { return (Lanes){data, SIZE_MAX}; }

/* Writes `count` lanes and may go on to the end of their group. `out` may be an operand of its width. */
typedef void Loop(void *out, const Lanes *in, size_t count);

typedef enum {
#define LOOP(name, ...) LOOP_##name,
#include "cpu/loops.def"
#define MATH(name, ...) LOOP_##name##32, LOOP_##name##64,
#include "cpu/math.def"
    LOOP_COUNT
} LoopId;

typedef struct {
    const char *name;
    uint8_t arity, result_bytes, operand_bytes[MAX_LOOP_OPERANDS];
} LoopInfo;

extern const LoopInfo CPU_LOOPS[LOOP_COUNT];

/* The twin of a 32-bit loop for lanes of `bytes`. */
static inline LoopId loop_for_width(LoopId loop32, unsigned bytes) { return loop32 + (bytes == 8); }
/* The twin of an E4M3 loop for another narrow float. */
static inline LoopId loop_for_format(LoopId e4m3_loop, Element element) {
    return e4m3_loop + (element - ELEMENT_E4M3) * (LOOP_ROUND_E5M2 - LOOP_ROUND_E4M3);
}
/* The loop that brings a lane's result back into `element`'s range, or LOOP_COUNT if it needs none. */
LoopId cpu_loop_to_normalize(Element element);

/* Rows of contiguous elements in memory, and the lanes that they come from or go to. Pitches are in bytes. */
typedef struct {
    char *memory;
    ptrdiff_t memory_pitch;
    char *lanes;
    size_t lane_pitch;
    size_t rows, length;
    bool prefetches; /* a few rows ahead. A load of a box does not: it was predicted whole */
} Rows;
typedef void RowCopy(const Rows *rows);

/* A kernel's pointers are plain numbers until they are checked. */
static inline char *memory_at(uint64_t address) { return (char *)(uintptr_t)address; } // NOLINT(*-int-to-ptr)

ALWAYS_INLINE void move_bytes(char *packed, uint64_t address, size_t size, bool is_store) {
    if (is_store)
        memcpy(memory_at(address), packed, size);
    else
        memcpy(packed, memory_at(address), size);
}

/* The lowest and highest address in use. If none is, low > high. */
typedef struct {
    uint64_t low, high;
} AddressRange;

typedef struct {
    int64_t low, high;
} Bounds;

/* Elements at unrelated addresses. A gather yields zero bits where the mask is off, and pads to a group. */
typedef struct {
    char *packed;
    const uint64_t *addresses;
    const int32_t *mask;
    size_t count;
    unsigned bytes;
    bool finds_runs; /* moves a group of neighbours at once */
} Scattered;

/* Elements that are `stride` bytes apart. Nothing before the first or after the last is touched. */
typedef struct {
    char *packed, *memory;
    ptrdiff_t stride;
    size_t count;
    unsigned bytes;
    bool finds_runs; /* moves every other element as vectors; a load then reads those between too */
} Spaced;

/* Combines each active lane of `values` into its address, in order. `old` gets what was there. */
typedef void ScatteredUpdate(void *old, const uint64_t *addresses, const int32_t *mask, const void *values,
                             size_t count);

/* What happens within a group. */
typedef enum {
    REMAP_COPY,
    REMAP_SPLAT,
    REMAP_EVERY_OTHER,
    REMAP_SHUFFLE,
    REMAP_SHUFFLE_TWO,
    REMAP_GATHER
} RemapKind;

/* Moves lanes so that bit k of an output index adds `strides[k]` to the input index. With strides of 0 or
 * distinct powers of two, that is any broadcast, transposition or slice of a block. */
typedef struct {
    RemapKind kind;
    uint32_t bytes, offset;
    uint32_t strides[MAX_INDEX_BITS];
    uint32_t within_group[LANE_GROUP];
    int32_t next_group[MAX_INDEX_BITS]; /* the step to a group whose number has so many trailing zeros */
} Remap;

/* Derives the other fields from `strides`. */
void cpu_prepare_remap(Remap *remap);

/* A block seen as [outer, length, inner] around the axis that is reduced or scanned. */
typedef struct {
    size_t outer, length, inner;
} AxisSplit;

/* Combines the two halves of the axis until one is left. `scratch` holds as many lanes as `in`. */
typedef void Reduction(void *out, const void *in, AxisSplit split, void *scratch);
/* Combines in order along the axis. */
typedef void Scan(void *out, const void *in, AxisSplit split, bool reverse);

/* out = sum + left * right, for row-major [rows, depth] and [depth, columns]. `out` may be `sum`. */
typedef struct {
    void *out;
    Lanes sum;
    const void *left, *right;
    size_t rows, columns, depth;
    void *scratch; /* for tensor cores alone */
    Prefetcher *prefetcher;
} Dot;

enum { MAX_TENSOR_CORE_GROUP = 32 };

/* How a tensor core adds products. */
typedef struct {
    uint32_t group;                /* how many at once */
    uint32_t fraction_bits;        /* that each keeps, counted from the group's largest exponent */
    uint32_t result_fraction_bits; /* that a float32 total keeps */
    int32_t least_exponents[2];    /* of normal numbers in each factor's format */
    int32_t least_top_exponent;    /* a group of smaller terms is aligned to this */
    uint32_t depth_per_flush; /* so many products go to a fresh total, which is then added; 0 for never */
    bool takes_pairs;         /* of each 32 products, those with k mod 4 < 2 go first */
    bool rounds_to_half;
} TensorCore;

/* The scratch that a Dot needs on tensor cores. */
static inline size_t tensor_core_scratch_bytes(size_t columns, size_t depth) {
    return 8 * depth * (padded_lanes(columns) + 1);
}

typedef struct {
    const char *name;
    Loop *loops[LOOP_COUNT];
    FusedRunner *run_fused;
    uint8_t fused_ops[LOOP_COUNT];     /* a FusedOp, or 0 if it has none for that loop */
    Reduction *reductions[LOOP_COUNT]; /* NULL for a loop that is no common combiner */
    Scan *scans[LOOP_COUNT];
    ScatteredUpdate *updates[LOOP_COUNT]; /* NULL for a loop that is no common atomic */
    RowCopy *load[ELEMENT_COUNT], *store[ELEMENT_COUNT];
    bool (*has_nan)(const void *lanes, size_t count, unsigned bytes);
    Bounds (*find_bounds)(const void *lanes, size_t count, unsigned bytes); /* of signed integers */
    AddressRange (*find_range)(const uint64_t *addresses, const int32_t *mask, size_t count);
    void (*gather)(const Scattered *), (*scatter)(const Scattered *);
    void (*load_spaced)(const Spaced *), (*store_spaced)(const Spaced *);
    /* Writes `count` packed elements of each, by turns. */
    void (*interleave)(char *memory, const char *even, const char *odd, size_t count, unsigned bytes);
    /* Output lanes `first` to `first + count` go to the start of `out`. */
    void (*remap)(void *out, const void *in, const Remap *remap, size_t first, size_t count);
    void (*transpose)(void *out, const void *in, size_t rows, size_t columns, unsigned bytes);
    /* Fills a group with one value, in stores as wide as the loads that will follow. */
    void (*splat)(void *lanes, unsigned bytes, int64_t value);
    /* out[i] = start + i * step, for `count` lanes exactly. */
    void (*ramp)(void *out, int64_t start, int64_t step, size_t count, unsigned bytes);
    /* Each is a chain of multiply-adds in order of depth, fused for floats. */
    void (*dot_f32)(const Dot *), (*dot_f64)(const Dot *), (*dot_i32)(const Dot *), (*dot_i64)(const Dot *);
    void (*dot_on_tensor_cores)(const Dot *, const TensorCore *);
} Cpu;

typedef enum { TIER_PORTABLE, TIER_AVX2, TIER_AVX512, TIER_NEON, TIER_COUNT } Tier;

bool cpu_has_tier(Tier tier);
/* `disabled` has a bit for each tier. One that is off takes the wider ones with it. */
Tier cpu_best_tier_without(unsigned disabled);
static inline Tier cpu_best_tier(void) { return cpu_best_tier_without(0); }
/* Fills in the loops of `tier`, which this machine must support. */
void cpu_select(Cpu *cpu, Tier tier);

/* Repeats `count` lanes until they fill a group. */
static inline void pad_lanes(void *lanes, size_t count, unsigned bytes) {
    for (size_t i = count; i < LANE_GROUP; i++) {
        if (bytes == 4)
            ((uint32_t *)lanes)[i] = ((uint32_t *)lanes)[i & (count - 1)];
        else
            ((uint64_t *)lanes)[i] = ((uint64_t *)lanes)[i & (count - 1)];
    }
}

static inline int64_t read_lane(const void *lanes, size_t index, unsigned bytes) {
    return bytes == 4 ? ((const int32_t *)lanes)[index] : ((const int64_t *)lanes)[index];
}

static inline void write_lane(void *lanes, size_t index, unsigned bytes, int64_t value) {
    if (bytes == 4)
        ((int32_t *)lanes)[index] = (int32_t)value;
    else
        ((int64_t *)lanes)[index] = value;
}

static inline void splat_lanes(void *lanes, unsigned bytes, int64_t value) {
    for (size_t i = 0; i < LANE_GROUP; i++)
        write_lane(lanes, i, bytes, value);
}

/* Single values, for arguments, constants and reports. A lane travels as its bits in an int64_t. */
int64_t lane_from_bits(Element element, uint64_t bits);
uint64_t lane_to_bits(Element element, int64_t lane);
int64_t lane_from_double(Element element, double value);
double lane_to_double(Element element, int64_t lane);
