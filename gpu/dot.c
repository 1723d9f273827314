/* Matrix products: on the tensor cores, by device/tensor_cores.cuh, or else as chains of multiply-adds. */
#include "gpu/generator.h"

/* The sides, as numbers of index bits. */
typedef struct {
    unsigned batch, m, n, k;
} Sides;

/* Both factors are held as [batch][side][k]. A `format` of float32 is tf32. */
typedef struct {
    Sides sides;
    Value factors[2];
    Element format; /* on the tensor cores; ELEMENT_COUNT for none */
} GpuProduct;

static Sides sides_of(const IrOp *op, uint32_t depth) {
    const IrType *type = ir_result(op)->type;
    const unsigned m = log2_of(type->shape[type->rank - 2]), n = log2_of(type->shape[type->rank - 1]);
    return (Sides){log2_of(type->count) - m - n, m, n, log2_of(depth)};
}

static Sides sides_of_dot(const IrOp *op) {
    return sides_of(op, ir_operand(op, 0)->type->shape[ir_result(op)->type->rank - 1]);
}

static unsigned factor_bits(Sides s, unsigned which) { return s.batch + (which ? s.n : s.m) + s.k; }

static size_t factor_bytes(Sides s, unsigned which, Element element) {
    return (size_t)ELEMENTS[element].bytes << factor_bits(s, which);
}

/* A warp takes at least 16 by 8 of the result. Chained dots keep whole rows in a warp where they can. */
static Sides share_among_warps(const Generator *g, Sides s) {
    Sides warps = {.batch = MIN(s.batch, g->thread_bits - LANE_BITS)};
    for (unsigned bit = LANE_BITS + warps.batch; bit < g->thread_bits; bit++) {
        const bool has_rows = s.m - warps.m > 4, has_columns = s.n - warps.n > 3;
        if (has_rows && (g->dot_count > 1 || !has_columns || s.m - warps.m >= s.n - warps.n))
            warps.m++;
        else if (has_columns)
            warps.n++;
    }
    return warps;
}

static bool has_mma_for(const Target *gpu, Element format) {
    if (format == ELEMENT_F32)
        return gpu->has_tf32;
    return format == ELEMENT_F16 ? gpu->has_f16_mma : gpu->has_bf16_mma;
}

static bool suits_tensor_cores(const Generator *g, Sides s, Element format) {
    if (g->target.is_plain || !has_mma_for(g->target.gpu, format) || s.m < 4 || s.n < 3 ||
        s.k < (format == ELEMENT_F32 ? 3 : 4))
        return false;
    return 1U << (s.batch + s.m + s.n) >> g->thread_bits <= most_registers(g) &&
           factor_bytes(s, 0, format) + factor_bytes(s, 1, format) <= g->target.shared_limit * 2 / 3;
}

static IrDotPrecision precision_of(const Generator *g, const IrOp *op) {
    return g->target.allows_tf32 ? ir_dot_precision(op) : IR_IEEE;
}

/* Every 8-bit float is also a float16. */
static Element format_of(const Generator *g, const IrOp *op) {
    const Element left = ir_operand(op, 0)->type->element, right = ir_operand(op, 1)->type->element;
    if (!element_is_float(left) || ir_result(op)->type->element == ELEMENT_F64)
        return ELEMENT_COUNT;
    if (left <= ELEMENT_F16 && right <= ELEMENT_F16)
        return ELEMENT_F16;
    return left == right && (left == ELEMENT_BF16 || precision_of(g, op) == IR_TF32) ? left : ELEMENT_COUNT;
}

bool gen_reads_tiles(const Generator *g, const IrOp *dot) {
    const Element format = format_of(g, dot);
    return format == ir_operand(dot, 0)->type->element && format == ir_operand(dot, 1)->type->element &&
           suits_tensor_cores(g, sides_of_dot(dot), format);
}

static Value convert(Generator *g, Value value, Element to) {
    if (value.element == to)
        return value;
    const char *pattern = element_is_float(to) ? gen_float_conversion(g, value.element, to, "$0") : "sx($0)";
    return COMPUTE(g, "converted", to, pattern, value);
}

/* The fragments of mma.sync */

/* Places `count` bits from `first`: the top `warps` of them at warp bit `warp`, and the rest in registers. */
static void place_tiles(GpuLayout *layout, unsigned first, unsigned count, unsigned warps, unsigned warp) {
    for (unsigned i = 0; i < count; i++)
        layout->place[first + i] =
            (uint8_t)(i + warps < count ? REGISTER + log2_of(layout_register_count(*layout))
                                        : WARP + warp + i + warps - count);
}

/* A matrix of m rows. Its row of `width` bits has `paired` in one register and two in the lanes. */
static GpuLayout fragment_spread(Sides s, Sides warps, unsigned width, unsigned paired,
                                 unsigned width_warps) {
    GpuLayout layout = {.priority = FIXED_BY_TENSOR_CORES};
    place_tiles(&layout, 0, paired, 0, 0);
    for (unsigned lane = 0; lane < LANE_BITS; lane++)
        layout.place[lane < 2 ? paired + lane : width + lane - 2] = (uint8_t)(THREAD + lane);
    place_tiles(&layout, width + 3, 1, 0, 0);
    place_tiles(&layout, paired + 2, width - paired - 2, width_warps, warps.m);
    place_tiles(&layout, width + 4, s.m - 4, warps.m, 0);
    place_tiles(&layout, width + s.m, s.batch, warps.batch, warps.m + warps.n);
    return layout;
}

/* Registers come first, then the threads in order. */
static unsigned nearness(uint8_t place) {
    return place == NOWHERE ? UINT8_MAX : is_register(place) ? place - REGISTER : place;
}

/* Writes a factor to shared memory, with its rows along whichever side it is held along. */
static Value stage(Generator *g, Value factor, Sides s, unsigned which, const char *memory) {
    const unsigned side = which ? s.n : s.m, widest = log2_of(16U / ELEMENTS[factor.element].bytes);
    const uint32_t bits = bit_range(0, factor_bits(s, which));
    const bool is_transposed =
        is_held(factor) && nearness(factor.layout.place[s.k]) < nearness(factor.layout.place[0]);
    if (is_transposed)
        factor = gen_view(factor, layout_bits_transposed(s.k, side));
    GpuLayout layout = is_held(factor) ? factor.layout : layout_coalesced(bits, 0, widest, g->thread_bits);
    layout = layout_with_low_registers(layout, bits & ~layout_placed_bits(layout));
    unsigned vector = 0;
    while (vector < widest && is_register(layout.place[vector]))
        vector++;
    layout = layout_with_low_registers(layout, bit_range(0, vector));
    const uint32_t row = 1U << (is_transposed ? side : s.k);
    if (vector)
        gen_line(g, "%sstage<%u, %u>(%s, %s, %s, i);", gen_each(g, layout, 1U << vector), row, 1U << vector,
                 memory, gen_index_at(g, bits, layout), gen_copy_of(g, "staged", factor, layout).name);
    else
        gen_line(g, "%sstage<%u>(%s, %s, %s);", gen_each(g, layout, 1), row, memory,
                 gen_index_at(g, bits, layout), gen_at(g, factor, layout));
    const Value tile = {TILE, factor.element, memory, layout_in_registers(bits)};
    return is_transposed ? gen_view(tile, layout_bits_transposed(side, s.k)) : tile;
}

/* Whether the left factor can stay in registers. One from outside the loop is asked to be there next time. */
static bool keeps_in_registers(Generator *g, Value left, GpuLayout layout) {
    if (left.form == TILE || layout_register_count(layout) > most_registers(g) / 2)
        return false;
    if (!is_held(left) || layout_covers(left.layout, layout))
        return true;
    if (left.depth < g->depth)
        gen_prefer_for_anchor(g, left, layout);
    return false;
}

static const char *source_of(Generator *g, Value factor, Sides s, unsigned which) {
    if (factor.form != TILE)
        return FORMAT(g, "in_registers(%s)", factor.name);
    return FORMAT(g, "Tile<%s, %u, %u, %s>{%s}", gen_type_name(factor.element), 1U << (which ? s.n : s.m),
                  1U << s.k, factor.layout.place[0] == REGISTER ? "true" : "false", factor.name);
}

static Value multiply_on_tensor_cores(Generator *g, GpuProduct p, Value sum) {
    const Sides s = p.sides, warps = share_among_warps(g, s);
    const GpuLayout left_spread = fragment_spread(s, warps, s.k, p.format != ELEMENT_F32, 0);
    const Element total_element =
        p.format == ELEMENT_F16 && sum.element == ELEMENT_F16 ? ELEMENT_F16 : ELEMENT_F32;
    const Value total =
        gen_copy_of(g, "product", convert(g, sum, total_element), fragment_spread(s, warps, s.n, 1, warps.n));
    size_t bytes[2];
    for (unsigned i = 0; i < 2; i++) {
        p.factors[i] = convert(g, p.factors[i], p.format);
        const bool stays =
            p.factors[i].form == TILE || (i == 0 && keeps_in_registers(g, p.factors[i], left_spread));
        bytes[i] = stays ? 0 : factor_bytes(s, i, p.format);
    }
    if (!gen_fits_in_shared(g, 0, bytes[0] + bytes[1]))
        g->lacks_shared = true;
    const char *area = bytes[0] + bytes[1] ? gen_exchange_area(g, bytes[0] + bytes[1]) : NULL;
    for (unsigned i = 0; i < 2; i++) {
        if (bytes[i])
            p.factors[i] = stage(g, p.factors[i], s, i, FORMAT(g, "%s + %zu", area, i * bytes[0]));
        else if (p.factors[i].form != TILE)
            p.factors[i] = gen_copy_of(g, "left", p.factors[i], left_spread);
    }
    if (area)
        gen_barrier(g);
    gen_line(g, "multiply<%s, Sides<%u, %u, %u, %u>, Sides<%u, %u, %u, 1>>(%s, %s, %s);",
             gen_type_name(p.format), 1U << s.batch, 1U << s.m, 1U << s.n, 1U << s.k, 1U << warps.batch,
             1U << warps.m, 1U << warps.n, total.name, source_of(g, p.factors[0], s, 0),
             source_of(g, p.factors[1], s, 1));
    g->uses_tensor_cores = true;
    return total;
}

/* Multiply-adds, in the order of k */

static Value multiply_plainly(Generator *g, GpuProduct p, Value sum) {
    const Sides s = p.sides;
    const bool is_float = element_is_float(sum.element);
    const bool saturates = p.factors[0].element == ELEMENT_I8 && p.factors[1].element == ELEMENT_I8 &&
                           sum.element == ELEMENT_I32 && g->target.gpu->has_int8_mma;
    const Element element = MAX(sum.element, is_float ? ELEMENT_F32 : ELEMENT_I32);
    const GpuLayout layout = layout_coalesced(bit_range(0, s.batch + s.m + s.n), 0, 2, g->thread_bits);
    const Value total = gen_copy_of(g, "product", convert(g, sum, element), layout);
    for (unsigned i = 0; i < 2; i++) {
        p.factors[i] = convert(g, p.factors[i], element);
        if (p.format == ELEMENT_F32)
            p.factors[i] = COMPUTE(g, "tf32", element, "truncate_to_tf32($0)", p.factors[i]);
    }
    const size_t left_bytes = factor_bytes(s, 0, element);
    const char *area = gen_exchange_area(g, left_bytes + factor_bytes(s, 1, element));
    const char *left = gen_write_out(g, p.factors[0], bit_range(0, factor_bits(s, 0)), area);
    const char *right =
        gen_write_out(g, gen_view(p.factors[1], layout_bits_transposed(s.k, s.n)),
                      bit_range(0, factor_bits(s, 1)), FORMAT(g, "%s + %zu", area, left_bytes));
    gen_barrier(g);
    const Value row =
        gen_view(gen_view(gen_index_formula(bit_range(s.k, s.batch + s.m)), layout_bits_removed(0, s.k)),
                 layout_bits_inserted(0, s.n));
    const Value column =
        gen_view(gen_view(gen_index_formula(bit_range(0, s.n) | bit_range(s.n + s.k, s.batch)),
                          layout_bits_removed(s.n, s.k)),
                 layout_bits_inserted(s.n, s.m));
    const char *own = gen_at(g, total, layout);
    if (saturates) {
        gen_line(g, "%s%s = add_byte_products<%u, %u>(&%s[%s], &%s[%s], %s);", gen_each(g, layout, 1), own,
                 1U << s.k, 1U << s.n, left, gen_at(g, row, layout), right, gen_at(g, column, layout), own);
        return total;
    }
    gen_line(g, "#pragma unroll 4");
    gen_line(g, "for (u32 k = 0; k < %u; k++) %s%s = multiply_add(%s[%s + k], %s[%s + k * %u], %s);",
             1U << s.k, gen_each(g, layout, 1), own, left, gen_at(g, row, layout), right,
             gen_at(g, column, layout), 1U << s.n, own);
    return total;
}

static Value multiply(Generator *g, GpuProduct p, Value sum) {
    const bool is_fast = p.format != ELEMENT_COUNT && suits_tensor_cores(g, p.sides, p.format);
    return is_fast ? multiply_on_tensor_cores(g, p, sum) : multiply_plainly(g, p, sum);
}

/* Float32 as two or three narrower parts. Their products go smallest first. */
static Value multiply_in_parts(Generator *g, GpuProduct whole, IrDotPrecision precision, Value sum) {
    static const uint8_t pairs[][2] = {{1, 1}, {2, 0}, {0, 2}, {1, 0}, {0, 1}, {0, 0}};
    const unsigned count = precision == IR_BF16X6 ? 3 : 2;
    const Element format = precision == IR_TF32X3 ? ELEMENT_F32 : ELEMENT_BF16;
    Value parts[2][3], total = gen_zero(g, ELEMENT_F32);
    for (unsigned which = 0; which < 2; which++) {
        Value rest = whole.factors[which];
        for (unsigned i = 0; i < count; i++) {
            parts[which][i] = format == ELEMENT_F32 && i == 0
                                  ? COMPUTE(g, "part", format, "round_to_tf32($0)", rest)
                                  : convert(g, rest, format);
            if (i + 1 < count)
                rest = COMPUTE(g, "rest", ELEMENT_F32, "$0 - wide($1)", rest, parts[which][i]);
        }
    }
    for (size_t i = count == 3 ? 0 : 3; i < COUNT_OF(pairs); i++) {
        if (i + 1 == COUNT_OF(pairs)) /* the rest of an infinity is NaN */
            total = COMPUTE(g, "small", ELEMENT_F32, "$0 == $0 ? $0 : 0", total);
        total = multiply(g, (GpuProduct){whole.sides, {parts[0][pairs[i][0]], parts[1][pairs[i][1]]}, format},
                         total);
    }
    return COMPUTE(g, "product", ELEMENT_F32, "$0 + wide($1)", total, sum);
}

static void define_product(Generator *g, Value total) {
    const IrValue *result = ir_result(g->op);
    define(g, result,
           result->type->element == ELEMENT_I1 ? COMPUTE(g, "product", ELEMENT_I1, "$0 & 1", total)
                                               : convert(g, total, result->type->element));
}

void generate_dot(Generator *g) {
    const Sides s = sides_of_dot(g->op);
    const GpuProduct p = {
        s, {operand(g, 0), gen_view(operand(g, 1), layout_bits_transposed(s.n, s.k))}, format_of(g, g->op)};
    const IrDotPrecision precision = precision_of(g, g->op);
    define_product(g, precision > IR_TF32 ? multiply_in_parts(g, p, precision, operand(g, 2))
                                          : multiply(g, p, operand(g, 2)));
}

/* Microscaling formats: each factor is scaled in a 16-bit format */

static Value scaled_factor(Generator *g, Sides s, unsigned which, Element format) {
    static const char *const formats[] = {"e4m3", "e5m2", NULL, "bf16", "f16"};
    const IrScaledFactor factor = ir_scaled_factor(g->op, which);
    const IrType *type = factor.values->type;
    Value values = value_of(g, factor.values);
    if (which)
        values = gen_view(values, layout_bits_transposed(log2_of(type->shape[type->rank - 1]),
                                                         log2_of(type->shape[type->rank - 2])));
    if (factor.format == IR_MX_E2M1) {
        const unsigned nibble = factor.packed_along_depth ? 0 : s.k;
        values = COMPUTE(g, "decoded", ELEMENT_F32, "decode_e2m1(bitcast<u8>($0) >> ($1 ? 4 : 0))",
                         gen_view(values, layout_bits_inserted(nibble, 1)), gen_index_formula(1U << nibble));
    } else {
        values = COMPUTE(g, "decoded", ELEMENT_F32,
                         FORMAT(g, "wide(bitcast<%s>($0))", formats[factor.format]), values);
    }
    if (factor.scales) {
        const IrType *scales = factor.scales->type;
        const char *pattern = element_is_float(scales->element)
                                  ? "$0 * wide($1)"
                                  : FORMAT(g, "$0 * decode_scale<%s>($1, %d)", gen_type_name(format),
                                           !ir_integer(g->op, "fastMath", false));
        values = COMPUTE(g, "scaled", ELEMENT_F32, pattern, values,
                         gen_view(value_of(g, factor.scales),
                                  layout_bits_inserted(0, s.k - log2_of(scales->shape[scales->rank - 1]))));
    }
    return convert(g, values, format);
}

void generate_scaled_dot(Generator *g) {
    const IrScaledFactor left = ir_scaled_factor(g->op, 0), right = ir_scaled_factor(g->op, 1);
    if (ir_result(g->op)->type->element == ELEMENT_F64)
        gen_throw_unsupported(g, "a scaled dot cannot add up in float64");
    GpuProduct p = {sides_of(g->op, left.depth),
                    .format =
                        left.format == IR_MX_F16 || right.format == IR_MX_F16 ? ELEMENT_F16 : ELEMENT_BF16};
    for (unsigned which = 0; which < 2; which++)
        p.factors[which] = scaled_factor(g, p.sides, which, p.format);
    define_product(g, multiply(g, p, value_of(g, LAST(g->op->operands))));
}
