/* Reductions and scans whose combiner is one common op. */
#include "cpu/lanewise.h"
#include "cpu/tier.h"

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

void TIERED(fill_combiners)(Cpu *cpu) {
#define FILL(name, Type)                                                                                     \
    cpu->reductions[LOOP_##name] = reduce_##name;                                                            \
    cpu->scans[LOOP_##name] = scan_##name;
    COMBINERS(FILL)
}
