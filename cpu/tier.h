/* What the files that are built once for each tier share. The build defines TIER as its name. */
#pragma once

#include "cpu/cpu.h"

#define PASTE(a, b) a##_##b
#define PASTE_EXPANDED(a, b) PASTE(a, b)
#define TIERED(name) PASTE_EXPANDED(name, TIER)

void TIERED(cpu_fill_elementwise)(Cpu *cpu);
void TIERED(cpu_fill_exponentials)(Cpu *cpu);
void TIERED(cpu_fill_fused)(Cpu *cpu);
void TIERED(cpu_fill_math)(Cpu *cpu);
void TIERED(cpu_fill_combiners)(Cpu *cpu);
void TIERED(cpu_fill_rows)(Cpu *cpu);
void TIERED(cpu_fill_scattered)(Cpu *cpu);
void TIERED(cpu_fill_tensor_cores)(Cpu *cpu);
void TIERED(cpu_fill_shapes)(Cpu *cpu);
void TIERED(cpu_fill_dots)(Cpu *cpu);

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(HAS_NEON)
#include <arm_neon.h>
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

#if defined(__AVX512F__)
#define vector_splat _mm512_set1_ps
#define vector_fma _mm512_fmadd_ps
#elif defined(__AVX2__)
#define vector_splat _mm256_set1_ps
#define vector_fma _mm256_fmadd_ps
#elif defined(HAS_NEON)
#define vector_splat vdupq_n_f32
#define vector_fma(a, b, c) vfmaq_f32(c, a, b)
#endif

#if defined(__F16C__) || defined(HAS_NEON)
#define HAS_HALVES

/* As many float16 values. */
typedef long long Halves __attribute__((vector_size(2 * VECTOR_LANES), aligned(1), may_alias));

#ifdef __AVX512F__
ALWAYS_INLINE Vector vector_from_halves(Halves halves) { return _mm512_cvtph_ps(halves); }
ALWAYS_INLINE Halves vector_to_halves(Vector values) {
    return _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}
ALWAYS_INLINE bool vector_has_nan(Vector values) { return _mm512_cmp_ps_mask(values, values, _CMP_UNORD_Q); }
#elif defined(HAS_NEON)
ALWAYS_INLINE Vector vector_from_halves(Halves halves) { return vcvt_f32_f16((float16x4_t)halves); }
ALWAYS_INLINE Halves vector_to_halves(Vector values) { return (Halves)vcvt_f16_f32(values); }
ALWAYS_INLINE bool vector_has_nan(Vector values) { return !vminvq_u32(vceqq_f32(values, values)); }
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

/* Lanes 0, 2, ... of `a`, and then lanes 1, 3, ... of `b`. */
ALWAYS_INLINE Vector even_then_odd_lanes(Vector a, Vector b) {
#if defined(__AVX512F__)
    return _mm512_permutex2var_ps(
        a, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31), b);
#elif defined(__AVX2__)
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(_mm256_shuffle_ps(a, b, 0xd8)), 0xd8));
#else
    return (Vector){a[0], a[2], b[1], b[3]};
#endif
}

/* Every other 4-byte lane from `first` on. It reads nothing after the last of them. */
ALWAYS_INLINE Vector vector_of_every_other(const char *first) {
    return even_then_odd_lanes(*(const Vector *)first, *(const Vector *)(first + sizeof(Vector) - 4));
}

/* Before a short loop whose count is a constant once it is inlined. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* Costs nothing, but stops gcc from rearranging how addresses are made from the variable. */
#define CONCEAL(variable) __asm__("" : "+r"(variable))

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
