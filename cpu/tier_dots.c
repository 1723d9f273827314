/* Matrix products: packing, a loop over tiles and a micro-kernel that keeps a tile in registers. */
#include "cpu/tier.h"

#include <math.h>

/* Any shape and type, a row of the result at a time. It is also the portable tier's float32 dot. */
#define DEFINE_PLAIN_DOT(name, T, multiply_add)                                                              \
    static void name(const Dot *dot) {                                                                       \
        const size_t columns = dot->columns, depth = dot->depth;                                             \
        for (size_t row = 0; row < dot->rows; row++) {                                                       \
            T *out = (T *)dot->out + row * columns;                                                          \
            for (size_t column = 0; column < columns; column++)                                              \
                out[column] = ((const T *)dot->sum.data)[(row * columns + column) & dot->sum.wrap];          \
            for (size_t k = 0; k < depth; k++) {                                                             \
                const T left = ((const T *)dot->left)[row * depth + k];                                      \
                const T *right = (const T *)dot->right + k * columns;                                        \
                _Pragma("omp simd") for (size_t column = 0; column < columns; column++) out[column] =        \
                    multiply_add(left, right[column], out[column]);                                          \
            }                                                                                                \
        }                                                                                                    \
    }

#define WRAPPING_MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
DEFINE_PLAIN_DOT(plain_dot_f32, float, fmaf)
DEFINE_PLAIN_DOT(plain_dot_f64, double, fma)
DEFINE_PLAIN_DOT(plain_dot_i32, uint32_t, WRAPPING_MULTIPLY_ADD)
DEFINE_PLAIN_DOT(plain_dot_i64, uint64_t, WRAPPING_MULTIPLY_ADD)

#ifdef __AVX2__

#ifdef __AVX512F__
#define vector_fma _mm512_fmadd_ps
#define vector_splat _mm512_set1_ps
enum { TILE_ROWS = 8 };
#else
#define vector_fma _mm256_fmadd_ps
#define vector_splat _mm256_set1_ps
enum { TILE_ROWS = 6 };
#endif

enum { PREFETCHES_PER_TILE = 12 };

/* Lays `right` out as panels of `width` columns, so the micro-kernel reads it in order. */
ALWAYS_INLINE void pack_panels(float *packed, const Dot *dot, size_t width) {
    const float *right = dot->right;
    const size_t columns = dot->columns, depth = dot->depth;
    for (size_t k = 0; k < depth; k++)
        for (size_t column = 0; column < columns; column += width)
            for (size_t j = 0; j < width; j += VECTOR_LANES)
                *(Vector *)(packed + column * depth + k * width + j) =
                    *(const Vector *)(right + k * columns + column + j);
}

ALWAYS_INLINE void multiply_tile(const Dot *dot, const float *panel, size_t row, size_t column, size_t height,
                                 size_t vectors) {
    const size_t columns = dot->columns, depth = dot->depth, corner = row * columns + column;
    const float *left = (const float *)dot->left + row * depth, *sum = dot->sum.data;
    float *out = (float *)dot->out + corner;
    Vector total[TILE_ROWS][2];
    prefetch_some(dot->prefetcher, PREFETCHES_PER_TILE);
#pragma GCC unroll 16
    for (size_t i = 0; i < height * vectors; i++)
        total[i / vectors][i % vectors] =
            *(const Vector *)(sum + ((corner + i / vectors * columns + i % vectors * VECTOR_LANES) &
                                     dot->sum.wrap));
#pragma GCC unroll 4
    for (size_t k = 0; k < depth; k++) {
        const Vector *right = (const Vector *)panel + k * vectors;
        const Vector first = right[0], second = right[vectors - 1];
#pragma GCC unroll 8
        for (size_t i = 0; i < height; i++) {
            Vector factor = vector_splat(left[i * depth + k]);
            total[i][0] = vector_fma(factor, first, total[i][0]);
            if (vectors == 2)
                total[i][1] = vector_fma(factor, second, total[i][1]);
        }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < height * vectors; i++)
        *(Vector *)(out + i / vectors * columns + i % vectors * VECTOR_LANES) =
            total[i / vectors][i % vectors];
}

ALWAYS_INLINE size_t multiply_band(const Dot *dot, const float *packed, size_t row, size_t height,
                                   size_t vectors) {
    for (size_t column = 0; column < dot->columns; column += vectors * VECTOR_LANES)
        multiply_tile(dot, packed + column * dot->depth, row, column, height, vectors);
    return height;
}

ALWAYS_INLINE void multiply_tiles(Dot dot, size_t vectors) {
    const float *packed = dot.right;
    if (dot.columns > vectors * VECTOR_LANES) {
        pack_panels(dot.scratch, &dot, vectors * VECTOR_LANES);
        packed = dot.scratch;
    }
    for (size_t row = 0; row < dot.rows;) {
        size_t left = dot.rows - row;
        /* Two bands of 4 are faster than one of 6 and one of 2. */
        if (left >= TILE_ROWS && left != TILE_ROWS + 2)
            row += multiply_band(&dot, packed, row, TILE_ROWS, vectors);
        else if (left >= 4)
            row += multiply_band(&dot, packed, row, 4, vectors);
        else
            row += multiply_band(&dot, packed, row, 1, vectors);
    }
}

static void tiled_dot_f32(const Dot *dot) {
    if (dot->columns > VECTOR_LANES)
        multiply_tiles(*dot, 2);
    else if (dot->columns == VECTOR_LANES)
        multiply_tiles(*dot, 1);
    else
        plain_dot_f32(dot);
}
#endif

void TIERED(cpu_fill_dots)(Cpu *cpu) {
    cpu->dot_f32 = plain_dot_f32;
    cpu->dot_f64 = plain_dot_f64;
    cpu->dot_i32 = plain_dot_i32;
    cpu->dot_i64 = plain_dot_i64;
#ifdef __AVX2__
    cpu->dot_f32 = tiled_dot_f32;
#endif
}
