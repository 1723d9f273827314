/* Matrix products: loops over bands and tiles, and a micro-kernel that keeps a tile in registers. A block's
 * rows are short enough to be read as they are, so nothing is packed. */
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

/* Left to itself, gcc moves some totals from register to register in each step. */
#ifdef __AVX2__
ALWAYS_INLINE Vector add_product(Vector total, Vector a, Vector b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
}
enum { TILE_VECTORS = VECTOR_LANES == 16 ? 4 : 2 };
#else
ALWAYS_INLINE Vector add_product(Vector total, Vector a, Vector b) { return vector_fma(a, b, total); }
enum { TILE_VECTORS = 4 };
#endif

enum {
    TILE_ROWS = 6,        /* so the totals fill three quarters of the registers */
    NARROW_TILE_ROWS = 8, /* enough totals to hide the latency of a multiply-add */
    STEPS_PER_TURN = 4,
    PRODUCTS_PER_PREFETCH = 1024
};

/* The rows of a dot that are left. */
typedef struct {
    float *out;
    const float *sum, *left, *right;
    size_t rows, columns, depth;
    size_t sum_pitch; /* 0 if all tiles start from the same row */
    Prefetcher *prefetcher;
} Band;

/* It does so too if they have Vector's attributes. */
typedef float Register __attribute__((vector_size(sizeof(Vector))));
typedef Register Totals[NARROW_TILE_ROWS][TILE_VECTORS];

/* The bound that is always constant lets clang unroll in time to keep the totals in registers. */
#define FOR_UP_TO(i, count, most) UNROLLED for (size_t i = 0; i < (most); i++) if (i < (count))
#define FOR_ROWS(i, height) FOR_UP_TO (i, height, NARROW_TILE_ROWS)
#define FOR_VECTORS(j, vectors) FOR_UP_TO (j, vectors, TILE_VECTORS)

ALWAYS_INLINE void add_outer_product(Totals totals, Band *band, size_t *row_starts, size_t k, size_t height,
                                     size_t vectors) {
    Vector parts[TILE_VECTORS];
    FOR_VECTORS (j, vectors)
        parts[j] = ((const Vector *)band->right)[j];
    band->right += band->columns;
    CONCEAL(band->right);
    FOR_ROWS (i, height) {
        if (i) /* or else every address is worked out before the loop, and spilled */
            CONCEAL(row_starts[i]);
        const Vector left = vector_splat(((const float *)((const char *)band->left + row_starts[i]))[k]);
        FOR_VECTORS (j, vectors)
            totals[i][j] = add_product(totals[i][j], left, parts[j]);
    }
}

/* On the way, it fetches totals that the next band will start from, which rarely are in the first cache. */
ALWAYS_INLINE void multiply_tile(Band band, size_t height, size_t vectors, uint64_t ahead) {
    const size_t step = STEPS_PER_TURN * height * vectors * sizeof(Vector) >> log2_of(band.depth);
    const float *const end = band.left + band.depth;
    size_t row_starts[NARROW_TILE_ROWS];
    Totals totals;
    FOR_ROWS (i, height) {
        FOR_VECTORS (j, vectors)
            totals[i][j] = ((const Vector *)band.sum)[j];
        band.sum += band.sum_pitch;
        CONCEAL(band.sum);
        row_starts[i] = i * band.depth * sizeof(float);
    }
    do {
        for (size_t line = 0; vectors == 4 && line < 3; line++) /* narrower tiles have no load to spare */
            __builtin_prefetch(memory_at(ahead + line * CACHE_LINE_BYTES));
        /* Written out: gcc would apply a pragma to the outer loop too, and spill. */
        add_outer_product(totals, &band, row_starts, 0, height, vectors);
        add_outer_product(totals, &band, row_starts, 1, height, vectors);
        add_outer_product(totals, &band, row_starts, 2, height, vectors);
        add_outer_product(totals, &band, row_starts, 3, height, vectors);
        band.left += STEPS_PER_TURN;
        ahead += step;
    } while (band.left < end);
    FOR_ROWS (i, height) {
        FOR_VECTORS (j, vectors)
            ((Vector *)band.out)[j] = totals[i][j];
        band.out += band.columns;
        CONCEAL(band.out);
    }
}

ALWAYS_INLINE void multiply_band(Band *rest, size_t height, size_t vectors) {
    Band band = *rest;
    const size_t width = vectors * VECTOR_LANES;
    const unsigned lines =
        (unsigned)MIN(height * width * band.depth / PRODUCTS_PER_PREFETCH + 1, PREFETCH_BURST);
    rest->rows -= height;
    rest->out += height * band.columns;
    rest->left += height * band.depth;
    rest->sum += height * band.sum_pitch;
    uint64_t ahead = (uintptr_t)rest->out;
    for (const float *end = band.right + band.columns; band.right < end; band.right += width) {
        prefetch_some(band.prefetcher, lines);
        multiply_tile(band, height, vectors, ahead);
        band.out += width;
        band.sum += band.sum_pitch ? width : 0;
        ahead += height * width * sizeof(float);
    }
}

/* Each is a function of its own, so that its loop has the registers to itself. */
#define DEFINE_BAND(name, height, vectors)                                                                   \
    static __attribute__((noinline)) void name(Band *rest) { multiply_band(rest, height, vectors); }
DEFINE_BAND(wide_band, TILE_ROWS, TILE_VECTORS)
DEFINE_BAND(low_wide_band, 4, TILE_VECTORS)
DEFINE_BAND(wide_row, 1, TILE_VECTORS)
DEFINE_BAND(half_band, NARROW_TILE_ROWS, TILE_VECTORS / 2)
DEFINE_BAND(narrow_band, NARROW_TILE_ROWS, 1)
DEFINE_BAND(narrow_row, 1, 1)

static void multiply_next_band(Band *rest) {
    const size_t vectors = rest->columns / VECTOR_LANES;
    if (vectors < TILE_VECTORS && rest->rows < NARROW_TILE_ROWS)
        narrow_row(rest);
    else if (vectors < TILE_VECTORS)
        (vectors == 1 ? narrow_band : half_band)(rest);
    else if (rest->rows >= TILE_ROWS &&
             rest->rows != TILE_ROWS + 2) /* two bands of 4 beat one of 6 and two rows */
        wide_band(rest);
    else
        (rest->rows >= 4 ? low_wide_band : wide_row)(rest);
}

static void tiled_dot_f32(const Dot *dot) {
    if (dot->columns < VECTOR_LANES || dot->depth % STEPS_PER_TURN) {
        plain_dot_f32(dot);
        return;
    }
    Band rest = {dot->out,     dot->sum.data, dot->left,    dot->right,     dot->rows,
                 dot->columns, dot->depth,    dot->columns, dot->prefetcher};
    Vector uniform[TILE_VECTORS];
    if (!dot->sum.wrap) {
        for (size_t j = 0; j < TILE_VECTORS; j++)
            uniform[j] = *(const Vector *)rest.sum;
        rest.sum = (const float *)uniform;
        rest.sum_pitch = 0;
    }
    while (rest.rows)
        multiply_next_band(&rest);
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
