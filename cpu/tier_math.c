/* The functions of math.def. SLEEF's `cinz` variants give the same bits at every vector width. */
#include "cpu/formats.h"
#include "cpu/tier.h"

#include <sleef.h>

#if defined(__AVX512F__)
typedef __m512 Floats;
#define SLEEF(name, accuracy) Sleef_cinz_##name##f16_##accuracy##avx512fnofma
#elif defined(__AVX2__)
typedef __m256 Floats;
#define SLEEF(name, accuracy) Sleef_cinz_##name##f8_##accuracy##avx
#elif defined(HAS_NEON)
typedef float32x4_t Floats;
#define SLEEF(name, accuracy) Sleef_cinz_##name##f4_##accuracy##advsimdnofma
#else
typedef float Floats;
#define SLEEF(name, accuracy) Sleef_cinz_##name##f1_##accuracy##purec
#endif

ALWAYS_INLINE Floats load_floats(Lanes lanes, size_t i) {
    Floats values;
    memcpy(&values, (const float *)lanes.data + (i & lanes.wrap), sizeof values);
    return values;
}

ALWAYS_INLINE double load_double(Lanes lanes, size_t i) {
    return ((const double *)lanes.data)[i & lanes.wrap];
}

#define ARGUMENTS_1(load) load(in[0], i)
#define ARGUMENTS_2(load) load(in[0], i), load(in[1], i)

#define MATH(name, function, accuracy, arity)                                                                \
    static void function##32(void *out, const Lanes *in, size_t count) {                                     \
        for (size_t i = 0; i < count; i += sizeof(Floats) / sizeof(float)) {                                 \
            Floats values = SLEEF(function, accuracy)(ARGUMENTS_##arity(load_floats));                       \
            memcpy((float *)out + i, &values, sizeof values);                                                \
        }                                                                                                    \
        pad_lanes(out, count, sizeof(float));                                                                \
    }                                                                                                        \
    static void function##64(void *out, const Lanes *in, size_t count) {                                     \
        for (size_t i = 0; i < count; i++)                                                                   \
            ((double *)out)[i] = function(ARGUMENTS_##arity(load_double));                                   \
        pad_lanes(out, count, sizeof(double));                                                               \
    }
#include "cpu/math.def"

/* SLEEF gives up on operands larger than `limit`, so those take the C library's function. */
ALWAYS_INLINE void apply_up_to(Loop *loop, double (*exact)(double), float limit, float *out, Lanes in,
                               size_t count) {
    for (size_t i = 0; i < count; i += LANE_GROUP) {
        float operands[LANE_GROUP];
        int has_larger = 0;
        memcpy(operands, (const float *)in.data + (i & in.wrap), sizeof operands);
        for (size_t j = 0; j < LANE_GROUP; j++)
            has_larger |= fabsf(operands[j]) > limit;
        loop(out + i, (Lanes[]){all_lanes(operands)}, LANE_GROUP);
        for (size_t j = 0; has_larger && j < LANE_GROUP; j++)
            if (fabsf(operands[j]) > limit)
                out[i + j] = (float)exact(operands[j]);
    }
}

#define LIMITED(X) X(LOG1P, log1p, 1e37F) X(SINH, sinh, 88) X(COSH, cosh, 88)
#define DEFINE(name, function, limit)                                                                        \
    static void whole_##function(void *out, const Lanes *in, size_t count) {                                 \
        apply_up_to(function##32, function, limit, out, in[0], count);                                       \
    }
LIMITED(DEFINE)

void TIERED(cpu_fill_math)(Cpu *cpu) {
#define MATH(name, function, ...)                                                                            \
    cpu->loops[LOOP_##name##32] = function##32;                                                              \
    cpu->loops[LOOP_##name##64] = function##64;
#include "cpu/math.def"
#define FILL(name, function, limit) cpu->loops[LOOP_##name##32] = whole_##function;
    LIMITED(FILL)
}
