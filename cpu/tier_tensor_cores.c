/* A GPU's tensor cores, bit for bit. docs/numerics.md describes the model. */
#include "cpu/formats.h"
#include "cpu/tier.h"

enum { NO_EXPONENT = -1024 }; /* of zero: so low that it never sets a group's scale */

/* A value is significand * 2^exponent. What is not finite counts as zero here. */
typedef struct {
    float *significands;
    int32_t *exponents;
} Split;

ALWAYS_INLINE int32_t exponent_of(float value, int32_t least) {
    int32_t exponent = (int32_t)(bits_of_float(value) >> 23 & 0xff) - 127;
    return ((value == 0) | (exponent == 128)) ? NO_EXPONENT : MAX(exponent, least);
}

ALWAYS_INLINE float significand_of(float value, int32_t exponent) {
    /* In two steps, as 2^-127 is no normal number. */
    const int32_t safe = exponent == NO_EXPONENT ? 0 : exponent;
    const float scaled = value * power_of_two(-(safe >> 1)) * power_of_two((safe >> 1) - safe);
    return exponent == NO_EXPONENT ? 0 : scaled;
}

/* Column j of a matrix with fewer columns than `pitch` repeats. Returns whether all values are finite. */
static bool split_matrix(Split split, const float *values, size_t rows, size_t columns, size_t pitch,
                         int32_t least) {
    int32_t specials = 0;
    for (size_t row = 0; row < rows; row++) {
        float repeated[LANE_GROUP];
        for (size_t j = 0; columns < pitch && j < pitch; j++)
            repeated[j] = values[row * columns + (j & (columns - 1))];
        const float *source = columns < pitch ? repeated : values + row * columns;
#pragma omp simd reduction(| : specials)
        for (size_t j = 0; j < pitch; j++) {
            int32_t exponent = split.exponents[row * pitch + j] = exponent_of(source[j], least);
            split.significands[row * pitch + j] = significand_of(source[j], exponent);
            specials |= (bits_of_float(source[j]) & FLOAT_INFINITY) == FLOAT_INFINITY;
        }
    }
    return !specials;
}

/* The loops over products name their vectors, as compilers would rather unroll them into scalars. */
typedef int32_t Integers __attribute__((vector_size(4 * VECTOR_LANES), aligned(1), may_alias));

ALWAYS_INLINE Integers larger(Integers a, Integers b) {
#if defined(__AVX512F__)
    return (Integers)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return (Integers)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return (a & (a > b)) | (b & (a <= b));
#endif
}

/* significand * 2^(biased_shift - 127), truncated to a whole number. */
ALWAYS_INLINE Integers align_terms(Vector significands, Integers biased_shifts) {
    return __builtin_convertvector(significands * (Vector)(larger(biased_shifts, (Integers){0} + 63) << 23),
                                   Integers);
}

/* The terms of a group, as whole multiples of 2^unit. There are two sums, as one could overflow. */
typedef struct {
    int32_t unit[LANE_GROUP], sums[2][LANE_GROUP];
} Aligned;

ALWAYS_INLINE void align_group(Aligned *aligned, Split total, Split left, Split right, size_t pitch,
                               const uint32_t *order, size_t count, const TensorCore *core) {
    for (size_t j = 0; j < LANE_GROUP; j += VECTOR_LANES) {
        const Integers own = *(Integers *)(total.exponents + j);
        Integers top = larger(own, (Integers){0} + core->least_top_exponent);
        for (size_t i = 0; i < count; i++)
            top =
                larger(top, left.exponents[order[i]] + *(Integers *)(right.exponents + order[i] * pitch + j));
        const Integers unit = top - (int32_t)core->fraction_bits, bias = 127 - unit;
        Integers sum = align_terms(*(Vector *)(total.significands + j), own + bias), other = {0};
        for (size_t i = 0; i < count; i++) {
            const size_t k = order[i], at = k * pitch + j;
            const Integers next =
                sum + align_terms(left.significands[k] * *(Vector *)(right.significands + at),
                                  left.exponents[k] + *(Integers *)(right.exponents + at) + bias);
            sum = other;
            other = next;
        }
        *(Integers *)(aligned->unit + j) = unit;
        *(Integers *)(aligned->sums[0] + j) = sum;
        *(Integers *)(aligned->sums[1] + j) = other;
    }
}

/* Adds the products at the depths in `order` to a group of totals. */
ALWAYS_INLINE void add_group(float *totals, Split left, Split right, size_t pitch, const uint32_t *order,
                             size_t count, const TensorCore *core, bool is_half) {
    int32_t exponents[LANE_GROUP];
    float significands[LANE_GROUP], nearest[LANE_GROUP], excess[LANE_GROUP];
    FOR_GROUP (j) {
        exponents[j] = exponent_of(totals[j], is_half ? -14 : -126);
        significands[j] = significand_of(totals[j], exponents[j]);
    }
    Aligned aligned;
    align_group(&aligned, (Split){significands, exponents}, left, right, pitch, order, count, core);
    FOR_GROUP (j) {
        const double scale = double_of_bits((uint64_t)(1023 + aligned.unit[j]) << 52);
        const double exact = ((double)aligned.sums[0][j] + aligned.sums[1][j]) * scale;
        nearest[j] = (float)exact;
        /* Only its sign counts, and what overflows even when truncated has none. */
        excess[j] = (float)((fabs(exact) >= 0x1p128 ? 0 : fabs((double)nearest[j]) - fabs(exact)) * 0x1p100);
    }
    const uint32_t kept = ~0U << (23 - core->result_fraction_bits);
    FOR_GROUP (j) {
        const uint32_t truncated = bits_of_float(nearest[j]) - (excess[j] > 0 ? 1 : 0);
        const float rounded =
            is_half ? format_round(FORMAT_F16, float_of_bits(truncated | (excess[j] != 0 ? 1 : 0)))
                    : float_of_bits(truncated & kept);
        totals[j] = fabsf(totals[j]) < INFINITY ? rounded + 0.0F : totals[j];
    }
}

/* Lists the depths of the group that is `first` products in, and returns how many there are. */
static size_t order_group(uint32_t *order, size_t first, size_t depth, const TensorCore *core) {
    const size_t count = MIN(core->group, depth);
    for (size_t i = 0; i < count; i++) {
        size_t k = first + i;
        order[i] =
            (uint32_t)(core->takes_pairs && depth >= 32 ? k / 32 * 32 + i / 2 * 4 + i % 2 + (k & 16) / 8 : k);
    }
    return count;
}

static void multiply_group_of_columns(float *totals, Split left, Split right, size_t pitch, size_t depth,
                                      const TensorCore *core) {
    const bool flushes = core->depth_per_flush && core->depth_per_flush <= depth;
    float partial[LANE_GROUP] = {0}, *running = flushes ? partial : totals;
    uint32_t order[MAX_TENSOR_CORE_GROUP];
    for (size_t first = 0, pending = 0; first < depth; first += core->group) {
        size_t count = order_group(order, first, depth, core);
        if (core->rounds_to_half)
            add_group(running, left, right, pitch, order, count, core, true);
        else
            add_group(running, left, right, pitch, order, count, core, false);
        pending += count;
        if (flushes && (pending >= core->depth_per_flush || first + count == depth)) {
            FOR_GROUP (j) {
                totals[j] += partial[j];
                partial[j] = 0;
            }
            pending = 0;
        }
    }
}

/* Infinities and NaN combine as in IEEE arithmetic. */
static void add_specials(const Dot *dot) {
    for (size_t i = 0; i < dot->rows * dot->columns; i++) {
        for (size_t k = 0; k < dot->depth; k++) {
            float a = ((const float *)dot->left)[i / dot->columns * dot->depth + k];
            float b = ((const float *)dot->right)[k * dot->columns + i % dot->columns];
            if (!isfinite(a) || !isfinite(b))
                ((float *)dot->out)[i] += a * b;
        }
    }
}

static void dot_on_tensor_cores(const Dot *dot, const TensorCore *core) {
    const size_t columns = dot->columns, depth = dot->depth, pitch = padded_lanes(columns);
    Split right = {dot->scratch, (int32_t *)dot->scratch + depth * pitch};
    Split left = {right.significands + 2 * depth * pitch, right.exponents + depth * pitch + depth};
    bool is_finite = split_matrix(right, dot->right, depth, columns, pitch, core->least_exponents[1]);
    for (size_t row = 0; row < dot->rows; row++) {
        is_finite &= split_matrix(left, (const float *)dot->left + row * depth, 1, depth, depth,
                                  core->least_exponents[0]);
        for (size_t column = 0; column < columns; column += LANE_GROUP) {
            float totals[LANE_GROUP];
            const float *sums = dot->sum.data;
            if (columns >= LANE_GROUP)
                memcpy(totals, sums + ((row * columns + column) & dot->sum.wrap), sizeof totals);
            for (size_t j = 0; columns < LANE_GROUP && j < LANE_GROUP; j++)
                totals[j] = sums[(row * columns + (j & (columns - 1))) & dot->sum.wrap];
            multiply_group_of_columns(totals, left,
                                      (Split){right.significands + column, right.exponents + column}, pitch,
                                      depth, core);
            memcpy((float *)dot->out + row * columns + column, totals,
                   MIN(columns, LANE_GROUP) * sizeof(float));
        }
    }
    if (!is_finite)
        add_specials(dot);
}

void TIERED(cpu_fill_tensor_cores)(Cpu *cpu) { cpu->dot_on_tensor_cores = dot_on_tensor_cores; }
