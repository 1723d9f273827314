/* Matrix products, at the precision that the op, the target and the numerics ask for. */
#include "interp/plan/factors.h"
#include "interp/plan/lower.h"

typedef struct {
    SlotId out, sum, left, right;
    size_t batches, rows, columns, depth;
    size_t left_step, right_step; /* lanes from one batch's matrix to the next; 0 if they are all the same */
    void (*multiply)(const Dot *);
    const TensorCore *core; /* in place of `multiply` */
} Product;

static bool run_product(Frame *frame, const Instruction *instruction) {
    const Product *product = instruction->detail;
    const size_t bytes = frame->slots[product->out].bytes, size = product->rows * product->columns * bytes;
    const char *left = dense_lanes(frame, product->left), *right = dense_lanes(frame, product->right);
    const char *sum = dense_lanes(frame, product->sum);
    const bool sum_is_uniform = frame->slots[product->sum].lanes == 1;
    for (size_t batch = 0; batch < product->batches; batch++) {
        const Dot dot = {(char *)frame->lanes[product->out] + batch * size,
                         sum_is_uniform ? (Lanes){sum, 0} : all_lanes(sum + batch * size),
                         left + batch * product->left_step * bytes,
                         right + batch * product->right_step * bytes,
                         product->rows,
                         product->columns,
                         product->depth,
                         frame->scratch,
                         &frame->prefetcher};
        if (product->core)
            frame->cpu->dot_on_tensor_cores(&dot, product->core);
        else
            product->multiply(&dot);
    }
    pad_slot(frame, product->out);
    return true;
}

/* A factor, and the format that the tensor cores would see it in. Float32 there means tf32. */
typedef struct {
    Term term;
    Element format;
} Factor;

static int32_t least_exponent(Element format) {
    return format == ELEMENT_E4M3 ? -6 : format == ELEMENT_F16 || format == ELEMENT_E5M2 ? -14 : -126;
}

/* Triton's own rule for when a warp group takes an fp8 dot. */
static bool uses_warp_groups(const Planner *p, const Product *product) {
    const PlanSettings *settings = &p->plan->settings;
    return settings->target->has_warp_groups && ir_result(p->op)->type->rank == 2 &&
           settings->warps % 4 == 0 && product->rows % 64 == 0 && product->columns % 16 == 0 &&
           product->depth >= 32 &&
           (ir_integer(p->op, "maxNumImpreciseAcc", 0) >= 32 ||
            ir_result(p->op)->type->element != ELEMENT_F32);
}

static const TensorCore *tensor_core_for(Planner *p, const Product *product, Element left, Element right) {
    const Target *target = p->plan->settings.target;
    const Accumulator *accumulator = &target->accumulator;
    const bool is_tf32 = left == ELEMENT_F32;
    /* Where the tensor cores have no fp8, Triton widens it to float16. */
    const bool is_fp8 = target->has_fp8 && ELEMENTS[left].bits == 8 && ELEMENTS[right].bits == 8;
    if (!accumulator->group)
        plan_throw_unsupported(
            p, "`--numerics hardware` knows the tensor cores of sm_80 to sm_90, not those of sm_%u",
            target->capability);
    TensorCore *core = DETAIL(p, TensorCore, .group = accumulator->group >> is_tf32,
                              .fraction_bits = accumulator->fraction_bits, .result_fraction_bits = 23,
                              .least_exponents = {least_exponent(left), least_exponent(right)},
                              .least_top_exponent = accumulator->least_top_exponent,
                              .rounds_to_half = ir_result(p->op)->type->element == ELEMENT_F16);
    if (is_fp8 && (!target->has_warp_groups || uses_warp_groups(p, product))) {
        core->group *= 2;
        core->fraction_bits = core->result_fraction_bits = 13;
        if (target->has_warp_groups && !core->rounds_to_half)
            core->depth_per_flush = (uint32_t)ir_integer(p->op, "maxNumImpreciseAcc", 0);
    } else if (is_fp8) {
        core->takes_pairs = true;
        core->least_exponents[0] = core->least_exponents[1] = least_exponent(ELEMENT_F16);
    }
    return core;
}

/* Stores whole matrices, but only one if the batches share it. */
static SlotId input_matrices(Planner *p, Term term, size_t lanes, size_t batches, size_t *step) {
    *step = term.varying >= lanes ? lanes : 0;
    return plan_input(p, term_expand(p, term, (VaryingBits)(*step ? lanes * batches : lanes) - 1));
}

static Term multiply(Planner *p, Factor left, Factor right, Term sum, size_t depth, bool on_tensor_cores) {
    const IrType *type = ir_result(p->op)->type;
    const Cpu *cpu = &p->plan->cpu;
    const unsigned bytes = bytes_of(p, sum);
    Product *product = DETAIL(p, Product, .rows = type->shape[type->rank - 2],
                              .columns = type->shape[type->rank - 1], .depth = depth);
    product->batches = type->count / product->rows / product->columns;
    if (on_tensor_cores && p->plan->settings.numerics == NUMERICS_HARDWARE)
        product->core = tensor_core_for(p, product, left.format, right.format);
    else if (element_is_float(left.format))
        product->multiply = bytes == 4 ? cpu->dot_f32 : cpu->dot_f64;
    else
        product->multiply = bytes == 4 ? cpu->dot_i32 : cpu->dot_i64;
    if (product->core)
        plan_need_scratch(p, tensor_core_scratch_bytes(product->columns, depth));

    sum = sum.varying ? term_expand(p, sum, varying_all(type)) : sum;
    product->left =
        input_matrices(p, left.term, product->rows * depth, product->batches, &product->left_step);
    product->right =
        input_matrices(p, right.term, depth * product->columns, product->batches, &product->right_step);
    if (!product->right_step && product->left_step && !product->core) {
        product->rows *= product->batches; /* one tall matrix */
        product->batches = 1;
    }
    const Term result = term_new(p, varying_all(type), bytes);
    product->sum = sum.slot;
    product->out = plan_output(p, result);
    if (!sum.varying)
        plan_input(p, sum);
    emit_in_place(p, run_product, product, sum);
    p->plan->lane_work += (uint64_t)type->count * depth / 4;
    return result;
}

static Term factor_as_it_is(Planner *p, unsigned side) {
    TileLookup *lookup = plan_begin_factor(p, side);
    plan_end_factor(p, lookup, operand_term(p, side));
    return operand_term(p, side);
}

/* Float32 as several narrower terms */

static Factor as_tf32(Planner *p, Term term) {
    return (Factor){with_constant(p, LOOP_AND32, term, ~0x1fff), ELEMENT_F32};
}

/* Parts of falling size that add up to nearly `term`. */
static void split_float(Planner *p, Term term, bool into_tf32, Factor *parts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (into_tf32)
            parts[i] = i ? as_tf32(p, term) : (Factor){term_round_to_tf32(p, term), ELEMENT_F32};
        else
            parts[i] = (Factor){term_normalize(p, term, ELEMENT_BF16), ELEMENT_BF16};
        if (i + 1 < count)
            term = binary(p, LOOP_FSUB32, term, parts[i].term);
    }
}

/* The products go smallest first, as Triton orders them. */
static Term multiply_in_parts(Planner *p, IrDotPrecision precision, size_t depth) {
    static const uint8_t pairs[][2] = {{1, 1}, {2, 0}, {0, 2}, {1, 0}, {0, 1}};
    const size_t count = precision == IR_BF16X6 ? 3 : 2;
    Factor left[3], right[3];
    split_float(p, factor_as_it_is(p, 0), precision == IR_TF32X3, left, count);
    split_float(p, factor_as_it_is(p, 1), precision == IR_TF32X3, right, count);
    const Term zero = term_constant(p, 4, 0);
    Term total = zero;
    for (size_t i = count == 3 ? 0 : 3; i < COUNT_OF(pairs); i++)
        total = multiply(p, left[pairs[i][0]], right[pairs[i][1]], total, depth, true);
    /* The rest of an infinity is NaN, which must not spoil the product of the leading parts. */
    total = term_select_lanes(p, binary(p, LOOP_FEQ32, total, total), total, zero);
    return binary(p, LOOP_FADD32, multiply(p, left[0], right[0], total, depth, true), operand_term(p, 2));
}

static Term bytes_as_floats(Planner *p, unsigned side) {
    TileLookup *lookup = plan_begin_factor(p, side);
    const Term term = unary(p, LOOP_F32_FROM_I32, operand_term(p, side));
    plan_end_factor(p, lookup, term);
    return term;
}

/* Tensor cores add 32 products of bytes at a time, and saturate. Float32 holds such a sum exactly, and is
 * quicker. */
static Term multiply_bytes(Planner *p, size_t depth) {
    const IrType *type = ir_result(p->op)->type;
    const uint32_t step = MIN((uint32_t)depth, 32U), columns = type->shape[type->rank - 1];
    const VaryingBits steps = (VaryingBits)depth - step;
    const Term left = bytes_as_floats(p, 0), right = bytes_as_floats(p, 1);
    Term total = operand_term(p, 2);
    for (uint32_t k = 0; k < depth; k += step) {
        const Factor a = {term_without_bits(term_slice_bits(p, left, steps, k), steps), ELEMENT_F32};
        const Factor b = {
            term_without_bits(term_slice_bits(p, right, steps * columns, k * columns), steps * columns),
            ELEMENT_F32};
        const Term part = unary(p, LOOP_I32_FROM_F32, multiply(p, a, b, term_constant(p, 4, 0), step, false));
        total = term_apply2(p, LOOP_SATURATING_ADD, total, part);
    }
    return total;
}

static Factor factor_of(Planner *p, unsigned side, bool is_tf32) {
    const Element from = operand_element(p, side), to = operand_element(p, 2);
    TileLookup *lookup = plan_begin_factor(p, side);
    Factor factor = {operand_term(p, side), from};
    if (element_is_integer(from))
        factor.term = term_convert_integer(p, factor.term, from, MAX(to, ELEMENT_I32), true);
    else if (lane_bytes(from) != lane_bytes(to))
        factor.term = term_convert_float(p, factor.term, from, MAX(to, ELEMENT_F32), false);
    if (is_tf32)
        factor = as_tf32(p, factor.term);
    plan_end_factor(p, lookup, factor.term);
    return factor;
}

void lower_dot(Planner *p) {
    const IrType *left = ir_operand(p->op, 0)->type, *type = ir_result(p->op)->type;
    const PlanSettings *settings = &p->plan->settings;
    const size_t depth = left->shape[left->rank - 1];
    const IrDotPrecision precision = plan_dot_precision(settings, p->op);
    Term result;
    if (precision > IR_TF32) {
        result = multiply_in_parts(p, precision, depth);
    } else if (left->element == ELEMENT_I8 && operand_element(p, 1) == ELEMENT_I8 &&
               type->element == ELEMENT_I32 && settings->target->has_int8_mma) {
        result = multiply_bytes(p, depth);
    } else {
        const bool is_narrow = element_is_float(left->element) && left->element < ELEMENT_F32 &&
                               operand_element(p, 1) < ELEMENT_F32 && type->element != ELEMENT_F64;
        const Factor a = factor_of(p, 0, precision == IR_TF32), b = factor_of(p, 1, precision == IR_TF32);
        result = multiply(p, a, b, operand_term(p, 2), depth, is_narrow || precision == IR_TF32);
    }
    bind_term(p, ir_result(p->op), term_normalize(p, result, type->element));
}

/* Microscaling formats. As on an H100, each factor is scaled in a 16-bit format and then multiplied. */

static Term decode_e2m1(Planner *p, Term code) {
    Term magnitude = with_constant(p, LOOP_SHL32, with_constant(p, LOOP_AND32, code, 7), 9);
    Term sign = with_constant(p, LOOP_SHL32, with_constant(p, LOOP_AND32, code, 8), 12);
    /* These bits, as a float16, are the value over 2^14. */
    Term small = term_apply1(p, LOOP_DECODE_F16, binary(p, LOOP_OR32, magnitude, sign));
    return binary(p, LOOP_FMUL32, small, term_float(p, ELEMENT_F32, 0x1p14));
}

static Term decode_values(Planner *p, IrScaledFactor factor, unsigned which) {
    static const Element formats[] = {ELEMENT_E4M3, ELEMENT_E5M2, ELEMENT_I8, ELEMENT_BF16, ELEMENT_F16};
    const IrType *type = factor.values->type;
    Term term = term_reinterpret(p, term_of(p, factor.values), type->element, formats[factor.format]);
    if (factor.format != IR_MX_E2M1)
        return term;
    const bool along_rows = factor.packed_along_depth == (which == 0);
    const VaryingBits nibble = along_rows ? 1 : type->shape[type->rank - 1];
    term = term_with_bits(term, nibble);
    return decode_e2m1(p, term_join_on_bit(p, term, with_constant(p, LOOP_SHRU32, term, 4), nibble));
}

/* Scales come as [side, groups] for both factors. This lays them out like the factor's elements. */
static Term spread_scales(Planner *p, Term scales, IrScaledFactor factor, unsigned which) {
    const IrType *type = factor.scales->type;
    const unsigned group_bits = log2_of(type->shape[type->rank - 1]), side_bits = log2_of(factor.side);
    const unsigned shared_bits = log2_of(factor.depth) - group_bits;
    BitOrder order = {0};
    for (unsigned bit = 0; which == 1 && bit < side_bits; bit++)
        order.sources[order.count++] = (int8_t)(group_bits + bit);
    for (unsigned bit = 0; bit < shared_bits + group_bits; bit++)
        order.sources[order.count++] = (int8_t)(bit < shared_bits ? -1 : (int)(bit - shared_bits));
    for (unsigned bit = group_bits + (which == 1 ? side_bits : 0); bit < log2_of(type->count); bit++)
        order.sources[order.count++] = (int8_t)bit;
    return term_reorder_bits(p, scales, &order);
}

static Term decode_scales(Planner *p, const IrValue *scales, Element format) {
    const Term term = term_of(p, scales);
    if (element_is_float(scales->type->element))
        return term;
    const Term exponent = term_as_unsigned(p, term, ELEMENT_I8);
    const Term power = term_normalize(p, with_constant(p, LOOP_SHL32, exponent, 23), format);
    if (ir_integer(p->op, "fastMath", false))
        return power;
    return term_select_lanes(p, with_constant(p, LOOP_EQ32, exponent, 0xff), term_constant(p, 4, 0x7fc00000),
                             power);
}

void lower_dot_scaled(Planner *p) {
    const IrScaledFactor sides[] = {ir_scaled_factor(p->op, 0), ir_scaled_factor(p->op, 1)};
    const Element format =
        sides[0].format == IR_MX_F16 || sides[1].format == IR_MX_F16 ? ELEMENT_F16 : ELEMENT_BF16;
    const Element element = ir_result(p->op)->type->element;
    if (element == ELEMENT_F64)
        plan_throw_unsupported(p, "a scaled dot cannot add up in float64");
    Factor factors[2];
    for (unsigned which = 0; which < 2; which++) {
        TileLookup *lookup = plan_begin_factor(p, which);
        Term term = decode_values(p, sides[which], which);
        if (sides[which].scales) {
            Term scales = decode_scales(p, sides[which].scales, format);
            term = binary(p, LOOP_FMUL32, term, spread_scales(p, scales, sides[which], which));
        }
        factors[which] = (Factor){term_normalize(p, term, format), format};
        plan_end_factor(p, lookup, factors[which].term);
    }
    const Term sum = term_of(p, LAST(p->op->operands));
    bind_term(p, ir_result(p->op),
              term_normalize(p, multiply(p, factors[0], factors[1], sum, sides[0].depth, true), element));
}
