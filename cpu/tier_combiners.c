/* Reductions and scans whose combiner is one common op. */
#include "cpu/lanewise.h"
#include "cpu/tier.h"

enum { SCANNED_ROWS = 4 };

#define T U32
#define NAMED(name) name##_U32
#include "cpu/combiner_template.h"
#define T I32
#define NAMED(name) name##_I32
#include "cpu/combiner_template.h"
#define T F32
#define NAMED(name) name##_F32
#include "cpu/combiner_template.h"
#define T U64
#define NAMED(name) name##_U64
#include "cpu/combiner_template.h"

#define COMBINERS(X)                                                                                         \
    X(FADD32, F32)                                                                                           \
    X(FMUL32, F32)                                                                                           \
    X(MAXNUM32, F32)                                                                                         \
    X(MINNUM32, F32)                                                                                         \
    X(ADD32, U32)                                                                                            \
    X(MAXS32, I32)                                                                                           \
    X(MINS32, I32)                                                                                           \
    X(AND32, U32)                                                                                            \
    X(OR32, U32)                                                                                             \
    X(XOR32, U32)                                                                                            \
    X(ADD64, U64)                                                                                            \
    X(XOR64, U64)

#define DEFINE(name, Type)                                                                                   \
    static void reduce_##name(void *out, const void *in, AxisSplit split, void *scratch) {                   \
        reduce_##Type(out, in, split, scratch, lane_##name);                                                 \
    }                                                                                                        \
    static void scan_##name(void *out, const void *in, AxisSplit split, bool reverse) {                      \
        scan_##Type(out, in, split, reverse, lane_##name);                                                   \
    }
COMBINERS(DEFINE)

/* One comparison is much quicker than MAXNUM. It too skips NaN, and errs only in the sign of a zero or if all
 * lanes are NaN, so a zero or an infinity is worked out again. `sign` is 1 for a maximum, -1 for a minimum.
 */
ALWAYS_INLINE void reduce_extreme(F32 *out, const F32 *in, AxisSplit split, F32 *scratch, int sign,
                                  Reduction *exact) {
    enum { WAYS = 4 * LANE_GROUP };
    bool is_sure = split.inner == 1 && split.length >= 4 * WAYS;
    for (size_t row = 0; is_sure && row < split.outer; row++) {
        F32 best[WAYS];
        for (size_t j = 0; j < WAYS; j++)
            best[j] = (F32)-sign * INFINITY;
        for (const F32 *lanes = in + row * split.length, *end = lanes + split.length; lanes < end;
             lanes += WAYS) {
#pragma GCC unroll 4
            for (size_t group = 0; group < WAYS; group += LANE_GROUP)
                FOR_GROUP (j)
                    best[group + j] = sign > 0 ? MAX(lanes[group + j], best[group + j])
                                               : MIN(lanes[group + j], best[group + j]);
        }
        memcpy(scratch, best, sizeof best);
        exact(out + row, scratch, (AxisSplit){1, WAYS, 1}, scratch + WAYS);
        is_sure = out[row] != 0 && !isinf(out[row]);
    }
    if (!is_sure)
        exact(out, in, split, scratch);
}

static void reduce_maximum(void *out, const void *in, AxisSplit split, void *scratch) {
    reduce_extreme(out, in, split, scratch, 1, reduce_MAXNUM32);
}

static void reduce_minimum(void *out, const void *in, AxisSplit split, void *scratch) {
    reduce_extreme(out, in, split, scratch, -1, reduce_MINNUM32);
}

void TIERED(cpu_fill_combiners)(Cpu *cpu) {
#define FILL(name, Type)                                                                                     \
    cpu->reductions[LOOP_##name] = reduce_##name;                                                            \
    cpu->scans[LOOP_##name] = scan_##name;
    COMBINERS(FILL)
    cpu->reductions[LOOP_MAXNUM32] = reduce_maximum;
    cpu->reductions[LOOP_MINNUM32] = reduce_minimum;
}
