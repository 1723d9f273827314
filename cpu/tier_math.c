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

void TIERED(fill_math)(Cpu *cpu) {
#define MATH(name, function, ...)                                                                            \
    cpu->loops[LOOP_##name##32] = function##32;                                                              \
    cpu->loops[LOOP_##name##64] = function##64;
#include "cpu/math.def"
}
