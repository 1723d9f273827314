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
    return value == 0 || exponent == 128 ? NO_EXPONENT : MAX(exponent, least);
}

ALWAYS_INLINE float significand_of(float value, int32_t exponent) {
    /* In two steps, as 2^-127 is no normal number. */
    return exponent == NO_EXPONENT
               ? 0
               : value * power_of_two(-exponent / 2) * power_of_two(exponent / 2 - exponent);
}

/* Column j of a matrix with fewer columns than `pitch` repeats. Returns whether all values are finite. */
static bool split_matrix(Split split, const float *values, size_t rows, size_t columns, size_t pitch,
                         int32_t least) {
    int32_t specials = 0;
    for (size_t row = 0; row < rows; row++) {
#pragma omp simd reduction(| : specials)
        for (size_t j = 0; j < pitch; j++) {
            float value = values[row * columns + (j & (columns - 1))];
            int32_t exponent = split.exponents[row * pitch + j] = exponent_of(value, least);
            split.significands[row * pitch + j] = significand_of(value, exponent);
            specials |= (bits_of_float(value) & FLOAT_INFINITY) == FLOAT_INFINITY;
        }
    }
    return !specials;
}

/* significand * 2^shift, truncated to a whole number. */
ALWAYS_INLINE int32_t align_term(float significand, int32_t shift) {
    return (int32_t)(significand * power_of_two(MAX(shift, -64)));
}

ALWAYS_INLINE float round_total(double total, const TensorCore *core, bool is_half) {
    if (is_half)
        return format_round(FORMAT_F16, narrow_to_odd(total));
    float cut =
        float_of_bits(bits_of_float(narrow_toward_zero(total)) & ~0U << (23 - core->result_fraction_bits));
    return fabs(total) >= 0x1p128 ? (float)total : cut;
}

/* Adds the products at the depths in `order` to a group of totals. */
ALWAYS_INLINE void add_group(float *totals, Split left, Split right, size_t pitch, const uint32_t *order,
                             size_t count, const TensorCore *core, bool is_half) {
    int32_t own[LANE_GROUP], top[LANE_GROUP], sums[2][LANE_GROUP];
    const int32_t fraction_bits = (int32_t)core->fraction_bits;
    FOR_GROUP (j)
        top[j] = own[j] = exponent_of(totals[j], is_half ? -14 : -126);
    for (size_t i = 0; i < count; i++)
        FOR_GROUP (j)
            top[j] = MAX(top[j], left.exponents[order[i]] + right.exponents[order[i] * pitch + j]);
    FOR_GROUP (j) {
        top[j] = MAX(top[j], core->least_top_exponent) - fraction_bits;
        sums[0][j] = align_term(significand_of(totals[j], own[j]), own[j] - top[j]);
        sums[1][j] = 0;
    }
    /* Two sums, as one could overflow. */
    for (size_t half = 0; half < 2; half++)
        for (size_t i = half; i < count; i += 2)
            FOR_GROUP (j)
                sums[half][j] +=
                    align_term(left.significands[order[i]] * right.significands[order[i] * pitch + j],
                               left.exponents[order[i]] + right.exponents[order[i] * pitch + j] - top[j]);
    FOR_GROUP (j) {
        double total = ((double)sums[0][j] + sums[1][j]) * double_of_bits((uint64_t)(1023 + top[j]) << 52);
        totals[j] = fabsf(totals[j]) < INFINITY ? round_total(total, core, is_half) + 0.0F : totals[j];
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
            for (size_t j = 0; j < LANE_GROUP; j++)
                totals[j] =
                    ((const float *)
                         dot->sum.data)[(row * columns + column + (j & (columns - 1))) & dot->sum.wrap];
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

void TIERED(fill_tensor_cores)(Cpu *cpu) { cpu->dot_on_tensor_cores = dot_on_tensor_cores; }
