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

#if defined(__AVX2__) || defined(HAS_NEON)
#define HAS_TILES

/* A tile's totals fill three quarters of the registers. */
#if defined(__AVX512F__)
#define vector_fma _mm512_fmadd_ps
#define vector_splat _mm512_set1_ps
enum { TILE_VECTORS = 4 };
#elif defined(__AVX2__)
#define vector_fma _mm256_fmadd_ps
#define vector_splat _mm256_set1_ps
enum { TILE_VECTORS = 2 };
#else
#define vector_fma(a, b, c) vfmaq_f32(c, a, b)
#define vector_splat vdupq_n_f32
enum { TILE_VECTORS = 4 };
#endif

enum {
    TILE_ROWS = 6,
    MOST_UNPACKED_LANES = 4096, /* a right factor of this size stays in the first cache as it is */
    LINES_PER_STRETCH = 4,
    PRODUCTS_PER_STRETCH = 3072 /* prefetches come between stretches: many at once would hold up the loads */
};

/* The right factor as panels of one tile's width. */
typedef struct {
    const float *lanes;
    size_t row_pitch, column_pitch;
} Panels;

/* Lays a large factor out so that the micro-kernel reads it in order. */
ALWAYS_INLINE Panels pack_panels(const Dot *dot, size_t width) {
    const float *right = dot->right;
    float *packed = dot->scratch;
    const size_t columns = dot->columns, depth = dot->depth;
    if (columns == width || columns * depth <= MOST_UNPACKED_LANES)
        return (Panels){right, columns, 1};
    for (size_t k = 0; k < depth; k++)
        for (size_t column = 0; column < columns; column += width)
            for (size_t j = 0; j < width; j += VECTOR_LANES)
                *(Vector *)(packed + column * depth + k * width + j) =
                    *(const Vector *)(right + k * columns + column + j);
    return (Panels){packed, width, depth};
}

/* Compilers spill the totals if the loop over the depth is unrolled. It fetches the totals that the next band
 * of tiles will start from, which rarely are in the first cache. */
ALWAYS_INLINE void multiply_tile(const Dot *dot, Panels panels, size_t row, size_t column, size_t height,
                                 size_t vectors) {
    const size_t columns = dot->columns, depth = dot->depth, corner = row * columns + column;
    const size_t stretch = MIN(depth, PRODUCTS_PER_STRETCH / TILE_ROWS / (vectors * VECTOR_LANES)),
                 step = height * vectors * sizeof(Vector) >> log2_of(depth);
    const float *left = (const float *)dot->left + row * depth,
                *right = panels.lanes + column * panels.column_pitch;
    const float *sum = (const float *)dot->sum.data + (corner & dot->sum.wrap);
    float *out = (float *)dot->out + corner;
    uint64_t ahead = (uintptr_t)dot->out + ((row + height) * columns + column * height) * sizeof *out;
    Vector total[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (size_t i = 0; i < height * vectors; i++)
        total[i / vectors][i % vectors] = dot->sum.wrap
                                              ? ((const Vector *)(sum + i / vectors * columns))[i % vectors]
                                              : *(const Vector *)sum;
#pragma GCC unroll 1
    for (const float *last = left + depth; left < last;) {
        prefetch_some(dot->prefetcher, LINES_PER_STRETCH);
#pragma GCC unroll 1
        for (const float *end = left + stretch; left < end;
             left++, right += panels.row_pitch, ahead += step) {
            Vector parts[TILE_VECTORS];
            if (vectors == 4) /* narrower tiles have no load to spare */
                __builtin_prefetch(memory_at(ahead));
            UNROLLED
            for (size_t j = 0; j < vectors; j++)
                parts[j] = ((const Vector *)right)[j];
            UNROLLED
            for (size_t i = 0; i < height * vectors; i++)
                total[i / vectors][i % vectors] =
                    vector_fma(vector_splat(left[i / vectors * depth]), parts[i % vectors],
                               total[i / vectors][i % vectors]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < height * vectors; i++)
        ((Vector *)(out + i / vectors * columns))[i % vectors] = total[i / vectors][i % vectors];
}

ALWAYS_INLINE size_t multiply_band(const Dot *dot, Panels panels, size_t row, size_t height, size_t vectors) {
    for (size_t column = 0; column < dot->columns; column += vectors * VECTOR_LANES)
        multiply_tile(dot, panels, row, column, height, vectors);
    return height;
}

ALWAYS_INLINE void multiply_tiles(Dot dot, size_t vectors) {
    const Panels panels = pack_panels(&dot, vectors * VECTOR_LANES);
    for (size_t row = 0; row < dot.rows;) {
        size_t left = dot.rows - row;
        /* Two bands of 4 are faster than one of 6 and one of 2. */
        if (left >= TILE_ROWS && left != TILE_ROWS + 2)
            row += multiply_band(&dot, panels, row, TILE_ROWS, vectors);
        else if (left >= 4)
            row += multiply_band(&dot, panels, row, 4, vectors);
        else
            row += multiply_band(&dot, panels, row, 1, vectors);
    }
}

static void tiled_dot_f32(const Dot *dot) {
    const size_t vectors = dot->columns / VECTOR_LANES;
    if (vectors >= TILE_VECTORS)
        multiply_tiles(*dot, TILE_VECTORS);
    else if (vectors == 2)
        multiply_tiles(*dot, 2);
    else if (vectors == 1)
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
#ifdef HAS_TILES
    cpu->dot_f32 = tiled_dot_f32;
#endif
}
