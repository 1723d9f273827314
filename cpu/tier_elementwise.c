/* The loops of loops.def, vectorized by the compiler for this tier. */
#include "cpu/lanewise.h"
#include "cpu/vector_ops.h"

#define LOOP(name, width, arity, Result, A, B, C, expression)                                                \
    DEFINE_LOOP(loop_##name, lane_##name, arity, TYPE(Result, width), TYPE(A, width), TYPE(B, width),        \
                TYPE(C, width))
#include "cpu/loops.def"

#ifdef HAS_HALVES
static void round_f16_in_hardware(void *out, const Lanes *in, size_t count) {
    const Lanes source = in[0];
    for (size_t i = 0; i < padded_lanes(count); i += VECTOR_LANES) {
        const Vector values = *(const Vector *)((const float *)source.data + (i & source.wrap));
        *(Vector *)((float *)out + i) = vector_from_halves(vector_to_halves(values));
    }
}
#endif

#ifdef HAS_VECTOR_OPS
/* Philox's hot op, for which compilers would widen the lanes. */
static void multiply_high_in_pairs(void *out, const Lanes *in, size_t count) {
    const Lanes left = in[0], right = in[1];
    for (size_t i = 0; i < padded_lanes(count); i += VECTOR_LANES) {
        const Vector a = *(const Vector *)((const U32 *)left.data + (i & left.wrap)),
                     b = *(const Vector *)((const U32 *)right.data + (i & right.wrap));
        *(Vector *)((U32 *)out + i) = AS_FLOATS(vector_multiply_high((Bits)a, (Bits)b));
    }
}
#endif

/* One comparison looks at a lane of each half. */
#define DEFINE_HAS_NAN(name, Float, Mask)                                                                    \
    ALWAYS_INLINE bool name(const Float *lanes, size_t count) {                                              \
        const Float *upper = lanes + count / 2;                                                              \
        Mask found = 0;                                                                                      \
        for (size_t i = 0; i < count - count / 2; i++)                                                       \
            found |= isunordered(lanes[i], upper[i]) ? -1 : 0;                                               \
        return found;                                                                                        \
    }
DEFINE_HAS_NAN(has_nan32, F32, I32)
DEFINE_HAS_NAN(has_nan64, F64, I64)

static bool has_nan(const void *lanes, size_t count, unsigned bytes) {
    return bytes == 4 ? has_nan32(lanes, count) : has_nan64(lanes, count);
}

#define DEFINE_FIND_BOUNDS(name, Integer)                                                                    \
    ALWAYS_INLINE Bounds name(const Integer *lanes, size_t count) {                                          \
        Integer low = lanes[0], high = low;                                                                  \
        for (size_t i = 0; i < count; i++) {                                                                 \
            low = MIN(low, lanes[i]);                                                                        \
            high = MAX(high, lanes[i]);                                                                      \
        }                                                                                                    \
        return (Bounds){low, high};                                                                          \
    }
DEFINE_FIND_BOUNDS(find_bounds32, I32)
DEFINE_FIND_BOUNDS(find_bounds64, I64)

static Bounds find_bounds(const void *lanes, size_t count, unsigned bytes) {
    return bytes == 4 ? find_bounds32(lanes, count) : find_bounds64(lanes, count);
}

void TIERED(cpu_fill_elementwise)(Cpu *cpu) {
    cpu->find_bounds = find_bounds;
    cpu->has_nan = has_nan;
#define LOOP(name, ...) cpu->loops[LOOP_##name] = loop_##name;
#include "cpu/loops.def"
#ifdef HAS_VECTOR_OPS
    cpu->loops[LOOP_MULHI32] = multiply_high_in_pairs;
#endif
#ifdef HAS_HALVES
    cpu->loops[LOOP_ROUND_F16] = round_f16_in_hardware;
#endif
}
