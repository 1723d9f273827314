/* What the files that are built once for each tier share. The build defines TIER as its name. */
#pragma once

#include "cpu/cpu.h"

#define PASTE(a, b) a##_##b
#define PASTE_EXPANDED(a, b) PASTE(a, b)
#define TIERED(name) PASTE_EXPANDED(name, TIER)

void TIERED(cpu_fill_elementwise)(Cpu *cpu);
void TIERED(cpu_fill_math)(Cpu *cpu);
void TIERED(cpu_fill_combiners)(Cpu *cpu);
void TIERED(cpu_fill_rows)(Cpu *cpu);
void TIERED(cpu_fill_scattered)(Cpu *cpu);
void TIERED(cpu_fill_tensor_cores)(Cpu *cpu);
void TIERED(cpu_fill_shapes)(Cpu *cpu);
void TIERED(cpu_fill_dots)(Cpu *cpu);

#ifdef __AVX2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
enum { VECTOR_LANES = 16 };
#elif defined(__AVX2__)
enum { VECTOR_LANES = 8 };
#else
enum { VECTOR_LANES = 4 };
#endif

/* The widest register of floats. It may be loaded from any address. */
typedef float Vector __attribute__((vector_size(4 * VECTOR_LANES), aligned(1), may_alias));

#ifdef __F16C__
/* As many float16 values. */
typedef long long Halves __attribute__((vector_size(2 * VECTOR_LANES), aligned(1), may_alias));

#ifdef __AVX512F__
ALWAYS_INLINE Vector vector_from_halves(Halves halves) { return _mm512_cvtph_ps(halves); }
ALWAYS_INLINE Halves vector_to_halves(Vector values) {
    return _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}
ALWAYS_INLINE bool vector_has_nan(Vector values) { return _mm512_cmp_ps_mask(values, values, _CMP_UNORD_Q); }
#else
ALWAYS_INLINE Vector vector_from_halves(Halves halves) { return _mm256_cvtph_ps(halves); }
ALWAYS_INLINE Halves vector_to_halves(Vector values) {
    return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}
ALWAYS_INLINE bool vector_has_nan(Vector values) {
    return _mm256_movemask_ps(_mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}
#endif
#endif

/* Runs the statement that follows for lane `j` of a group, as straight-line vector code. */
#define FOR_GROUP(j) _Pragma("omp simd") for (size_t j = 0; j < LANE_GROUP; j++)

/* Defines a Loop whose lanes are `function(a, b, c)`. */
#define DEFINE_LOOP(name, function, arity, Result, A, B, C)                                                  \
    static void name(void *out, const Lanes *in, size_t count) {                                             \
        const Lanes left = in[0], middle = in[(arity) > 1], right = in[(arity) > 2 ? 2 : 0];                 \
        for (size_t i = 0; i < count; i += LANE_GROUP) {                                                     \
            const A *a = (const A *)left.data + (i & left.wrap);                                             \
            const B *b = (const B *)middle.data + (i & middle.wrap);                                         \
            const C *c = (const C *)right.data + (i & right.wrap);                                           \
            Result *result = (Result *)out + i;                                                              \
            FOR_GROUP (j)                                                                                    \
                result[j] = function(a[j], (arity) > 1 ? b[j] : 0, (arity) > 2 ? c[j] : 0);                  \
        }                                                                                                    \
    }
