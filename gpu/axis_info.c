#include "gpu/axis_info.h"

#include "ir/dependence.h"

enum { MOST_ZEROS = 16, VECTOR_BYTE_BITS = 4 };

typedef struct {
    Analysis analysis;
    bool has_changed;
} Solver;

static AxisInfo facts_of(const Analysis *a, const IrOp *op, uint32_t operand) {
    return a->of[ir_operand(op, operand)->id];
}

static AxisInfo with_run(AxisInfo info, unsigned bits) {
    if (bits < info.run_bits) {
        info.zeros = (uint8_t)MIN(info.zeros, bits);
        info.run_bits = (uint8_t)bits;
    }
    info.run_first = info.run_bits ? info.run_first : 0;
    return info;
}

static unsigned common_zeros(AxisInfo info) { return with_run(info, 0).zeros; }

/* How many bits of the run `other` is the same along. */
static unsigned steady_bits(AxisInfo run, AxisInfo other) {
    return log2_of(other.varies >> run.run_first | 1U << run.run_bits);
}

/* How many bits of the run never cross a multiple of `other`. */
static unsigned aligned_bits(AxisInfo run, AxisInfo other) {
    return MIN(steady_bits(run, other), MIN(run.zeros, common_zeros(other)));
}

static AxisInfo unknown(const IrType *type) {
    return (AxisInfo){.buffers = UINT64_MAX, .varies = all_bits(type)};
}

static AxisInfo meet(AxisInfo a, AxisInfo b) {
    const unsigned bits = a.run_first == b.run_first ? MIN(a.run_bits, b.run_bits) : 0;
    AxisInfo both = with_run(a, bits);
    both.zeros = MIN(both.zeros, with_run(b, bits).zeros);
    both.buffers |= b.buffers;
    both.varies |= b.varies;
    both.is_one &= b.is_one;
    both.pads_with_zero &= b.pads_with_zero;
    both.is_nonnegative &= b.is_nonnegative;
    return both;
}

static AxisInfo sum(AxisInfo a, AxisInfo b, bool commutes) {
    const bool swaps = commutes && steady_bits(b, a) && (!steady_bits(a, b) || b.run_first < a.run_first);
    const AxisInfo run = swaps ? b : a, other = swaps ? a : b;
    AxisInfo total = with_run(run, steady_bits(run, other));
    total.zeros = (uint8_t)MIN(total.zeros, common_zeros(other));
    total.buffers = a.buffers;
    total.varies = a.varies | b.varies;
    total.is_one = false;
    total.is_nonnegative = commutes && a.is_nonnegative && b.is_nonnegative;
    return total;
}

static uint32_t bits_unseen_by_comparison(const IrOp *op, AxisInfo a, AxisInfo b) {
    const IrIntegerPredicate predicate = ir_choice(op, "predicate", IR_INTEGER_PREDICATES);
    if (predicate == IR_EQ || predicate == IR_NE)
        return 0;
    const bool bounds_left =
        predicate == IR_SLT || predicate == IR_SGE || predicate == IR_ULT || predicate == IR_UGE;
    return bounds_left ? bit_range(a.run_first, aligned_bits(a, b))
                       : bit_range(b.run_first, aligned_bits(b, a));
}

static AxisInfo cast_pointer(const IrOp *op, AxisInfo info) {
    const int from = (int)log2_of(ELEMENTS[ir_operand(op, 0)->type->pointee->element].bytes);
    const int to = (int)log2_of(ELEMENTS[ir_result(op)->type->pointee->element].bytes);
    if (from != to) {
        info = with_run(info, 0);
        info.zeros = (uint8_t)MAX(info.zeros + from - to, 0);
    }
    return info;
}

static AxisInfo elementwise(const Analysis *analysis, const IrOp *op) {
    AxisInfo result = {.buffers = UINT64_MAX};
    for (uint32_t i = 0; i < op->operands.count; i++)
        result.varies |= facts_of(analysis, op, i).varies;
    if (!op->operands.count)
        return result;
    const AxisInfo a = facts_of(analysis, op, 0), b = facts_of(analysis, op, op->operands.count > 1);
    /* A narrower integer wraps around too soon to be an index. */
    if (ELEMENTS[ir_operand(op, op->code == IR_SELECT)->type->element].bits < 32)
        return result;
    switch (op->code) {
    case IR_ADDI:
    case IR_ADDPTR: return sum(a, b, true);
    case IR_SUBI: return sum(a, b, false);
    case IR_EXTSI: return a;
    case IR_EXTUI: return a.is_nonnegative ? a : result;
    case IR_TRUNCI:
        return ir_result(op)->type->element == ELEMENT_I32 ? sum(a, (AxisInfo){.zeros = MOST_ZEROS}, false)
                                                           : result;
    case IR_BITCAST: return ir_result(op)->type->pointee ? cast_pointer(op, a) : result;
    case IR_CMPI: result.varies &= ~bits_unseen_by_comparison(op, a, b); return result;
    case IR_MULI:
        if (a.is_one || b.is_one)
            return a.is_one ? b : a;
        result.zeros = (uint8_t)MIN(common_zeros(a) + common_zeros(b), MOST_ZEROS);
        result.is_nonnegative = a.is_nonnegative && b.is_nonnegative;
        return result;
    case IR_REMSI:
        if (a.is_nonnegative) {
            const uint32_t varies = result.varies;
            result = with_run(a, aligned_bits(a, b));
            result.zeros = (uint8_t)MIN(result.zeros, common_zeros(b));
            result.varies = varies;
            result.is_one = false;
        }
        return result;
    case IR_DIVSI:
        result.varies &= a.is_nonnegative ? ~bit_range(a.run_first, aligned_bits(a, b)) : ~0U;
        result.is_nonnegative = a.is_nonnegative && b.is_nonnegative;
        return result;
    case IR_MINSI:
    case IR_MAXSI: return meet(with_run(a, 0), with_run(b, 0));
    case IR_SELECT:
        result = meet(b, facts_of(analysis, op, 2));
        result = with_run(result, steady_bits(result, a));
        result.varies |= a.varies;
        return result;
    default: return result;
    }
}

static AxisInfo moved(const IrOp *op, AxisInfo from) {
    const BitMap map = layout_bits_moved_by(op);
    unsigned first = 0, length = 0;
    while (first < INDEX_BITS && map.source[first] != (int)from.run_first)
        first++;
    while (first + length < INDEX_BITS && map.source[first + length] == (int)(from.run_first + length))
        length++;
    AxisInfo to = with_run(from, length);
    to.run_first = (uint8_t)(to.run_bits ? first : 0);
    to.varies = 0;
    EACH_BIT (bit, all_bits(ir_result(op)->type))
        to.varies |= map.source[bit] < 0 ? 0 : (from.varies >> map.source[bit] & 1) << bit;
    return to;
}

static uint8_t zeros_of_number(int64_t number) {
    return (uint8_t)log2_of((uint64_t)number | 1U << MOST_ZEROS);
}

static AxisInfo constant(const IrOp *op) {
    if (op->literals.count != 1 || !element_is_integer(ir_result(op)->type->element))
        return (AxisInfo){.varies = op->literals.count - 1};
    const int64_t number = op->literals.items[0].bits;
    return (AxisInfo){.zeros = zeros_of_number(number), .is_one = number == 1, .is_nonnegative = number >= 0};
}

/* `offsets` has one number for each axis. */
static AxisInfo shifted_window(const Analysis *a, const IrType *type, AxisInfo window,
                               IrValue *const *offsets) {
    for (uint32_t axis = 0; axis < type->rank; axis++)
        if (layout_bits_of_axis(type, axis) >> window.run_first & 1)
            window.zeros = (uint8_t)MIN(window.zeros, common_zeros(a->of[offsets[axis]->id]));
    return window;
}

/* `numbers` are the shape, then the strides. */
static AxisInfo window(const Analysis *a, const IrType *type, AxisInfo base, IrValue *const *numbers,
                       bool has_nan) {
    AxisInfo info = {.buffers = base.buffers, .zeros = base.zeros, .pads_with_zero = !has_nan};
    for (uint32_t axis = type->rank; axis-- > 0;) {
        const AxisInfo stride = a->of[numbers[type->rank + axis]->id];
        const bool is_run = stride.is_one && !info.run_bits && type->shape[axis] > 1;
        info.zeros = MIN(info.zeros, is_run ? a->of[numbers[axis]->id].zeros : stride.zeros);
        if (is_run) {
            info.run_first = (uint8_t)layout_first_bit_of_axis(type, axis);
            info.run_bits = (uint8_t)log2_of(type->shape[axis]);
        }
    }
    return info;
}

static AxisInfo transfer(const Analysis *a, const IrOp *op, const IrType *type) {
    if (ir_family(op) == IR_ELEMENTWISE)
        return elementwise(a, op);
    if (ir_family(op) == IR_MOVE && op->operands.count == 1 && op->results.count == 1)
        return moved(op, facts_of(a, op, 0));
    IrValue *const *operands = op->operands.items;
    const int64_t start = ir_integer(op, "start", 0);
    switch (op->code) {
    case IR_CONSTANT: return constant(op);
    case IR_PROGRAM_ID:
    case IR_NUM_PROGRAMS: return (AxisInfo){.is_nonnegative = true};
    case IR_MAKE_RANGE:
        return (AxisInfo){.varies = all_bits(type),
                          .run_bits = (uint8_t)log2_of(type->count),
                          .zeros = zeros_of_number(start),
                          .is_nonnegative = start >= 0};
    case IR_MAKE_DESCRIPTOR: return window(a, type, facts_of(a, op, 0), operands + 1, gpu_pads_with_nan(op));
    case IR_MAKE_BLOCK_PTR:
        return shifted_window(a, type, window(a, type, facts_of(a, op, 0), operands + 1, false),
                              operands + 1 + 2 * type->rank);
    case IR_ADVANCE: return shifted_window(a, type, facts_of(a, op, 0), operands + 1);
    default: return unknown(type);
    }
}

/* Facts only ever weaken, so the solver ends. */
static void learn(Solver *s, const IrValue *value, AxisInfo info) {
    AxisInfo *old = &s->analysis.of[value->id];
    info = old->is_known ? meet(*old, info) : info;
    s->has_changed |= !old->is_known || info.buffers != old->buffers || info.varies != old->varies ||
                      info.run_bits != old->run_bits || info.zeros != old->zeros ||
                      info.is_one != old->is_one || info.is_nonnegative != old->is_nonnegative ||
                      info.pads_with_zero != old->pads_with_zero;
    *old = info;
    old->is_known = true;
}

static void pass_on(Solver *s, const IrOp *op, uint32_t first, IrValueList to, uint32_t first_to) {
    for (uint32_t i = 0; first_to + i < to.count; i++)
        learn(s, to.items[first_to + i], facts_of(&s->analysis, op, first + i));
}

static void enter_loop(Solver *s, const IrOp *op) {
    const IrValueList arguments = ir_body(op, 0)->arguments;
    if (op->code == IR_WHILE) {
        pass_on(s, op, 0, arguments, 0);
        return;
    }
    learn(s, arguments.items[0], sum(facts_of(&s->analysis, op, 0), facts_of(&s->analysis, op, 2), true));
    pass_on(s, op, 3, arguments, 1);
    pass_on(s, op, 3, op->results, 0);
}

static void leave_block(Solver *s, const IrOp *op, const IrOp *owner) {
    EACH (successor, op->successors)
        pass_on(s, op, successor->first_operand, successor->block->arguments, 0);
    if (!owner)
        return;
    if (op->code == IR_CONDITION) {
        pass_on(s, op, 1, owner->results, 0);
        pass_on(s, op, 1, ir_body(owner, 1)->arguments, 0);
    }
    if (op->code == IR_YIELD && owner->code != IR_WHILE)
        pass_on(s, op, 0, owner->results, 0);
    if (op->code == IR_YIELD && ir_has_trait(owner, IR_LOOP))
        pass_on(s, op, 0, ir_body(owner, 0)->arguments, owner->code == IR_FOR);
}

static void solve_region(Solver *s, const IrRegion *region) {
    EACH (block, region->blocks) {
        if (region->owner && ir_has_trait(region->owner, IR_COMBINES))
            EACH (argument, (*block)->arguments)
                learn(s, *argument, unknown((*argument)->type));
        EACH (item, (*block)->ops) {
            const IrOp *op = *item;
            if (ir_has_trait(op, IR_LOOP))
                enter_loop(s, op);
            EACH (inner, op->regions)
                solve_region(s, *inner);
            if (ir_has_trait(op, IR_TERMINATOR))
                leave_block(s, op, region->owner);
            else if (!op->regions.count || ir_has_trait(op, IR_COMBINES))
                EACH (result, op->results)
                    learn(s, *result, transfer(&s->analysis, op, (*result)->type));
        }
    }
}

static void find_uses(Analysis *a, const IrRegion *region) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            EACH (operand, (*op)->operands) {
                a->uses[(*operand)->id]++;
                a->user[(*operand)->id] = *op;
            }
            EACH (inner, (*op)->regions)
                find_uses(a, *inner);
        }
    }
}

static AxisInfo argument_facts(const IrType *type, GpuArgument argument) {
    const bool is_address = type->pointee || type->kind == IR_DESCRIPTOR;
    const unsigned unit =
        is_address ? log2_of(ELEMENTS[(type->pointee ? type->pointee : type)->element].bytes) : 0;
    return (AxisInfo){.buffers = (uint64_t)1 << argument.buffer % 64,
                      .zeros = (uint8_t)(argument.zeros - MIN(argument.zeros, unit)),
                      .is_one = argument.is_one,
                      .is_nonnegative = argument.is_nonnegative};
}

Analysis axis_info_analyze(Arena *arena, const IrModule *module, const IrFunction *kernel,
                           const GpuArgument *arguments) {
    Solver s = {{NEW_ARRAY(arena, AxisInfo, module->value_count),
                 NEW_ARRAY(arena, uint32_t, module->value_count),
                 NEW_ARRAY(arena, const IrOp *, module->value_count)}};
    const IrValueList parameters = ir_entry(&kernel->body)->arguments;
    for (uint32_t i = parameters.count; i-- > 0;) {
        const IrType *type = parameters.items[i]->type;
        const AxisInfo info = argument_facts(type, arguments[i]);
        learn(&s, parameters.items[i],
              type->kind == IR_DESCRIPTOR
                  ? window(&s.analysis, type, info, parameters.items + i + 1, arguments[i].pads_with_nan)
                  : info);
    }
    do {
        s.has_changed = false;
        solve_region(&s, &kernel->body);
    } while (s.has_changed);
    find_uses(&s.analysis, &kernel->body);
    return s.analysis;
}

bool gpu_pads_with_nan(const IrOp *op) {
    enum { PAD_WITH_NAN = 2 };
    return ir_integer(op, "padding", 0) == PAD_WITH_NAN;
}

const IrType *gpu_accessed_type(const IrOp *op) {
    return op->results.count      ? ir_result(op)->type
           : op->code == IR_STORE ? ir_operand(op, 1)->type
                                  : LAST(op->operands)->type;
}

const IrValue *gpu_access_mask(const IrOp *op) {
    const uint32_t index = op->code == IR_LOAD                                 ? 1
                           : op->code == IR_STORE || op->code == IR_ATOMIC_RMW ? 2
                                                                               : UINT32_MAX;
    return index < op->operands.count ? ir_operand(op, index) : NULL;
}

AxisInfo axis_info_of_access(const Analysis *analysis, const IrOp *op) {
    const IrType *pointer = ir_operand(op, 0)->type;
    AxisInfo info = facts_of(analysis, op, 0);
    if (pointer->kind == IR_DESCRIPTOR)
        info = shifted_window(analysis, pointer, info, op->operands.items + 1);
    const IrValue *mask = gpu_access_mask(op);
    const unsigned steady = mask ? steady_bits(info, analysis->of[mask->id]) : info.run_bits;
    const unsigned widest = VECTOR_BYTE_BITS - log2_of(ELEMENTS[gpu_accessed_type(op)->element].bytes);
    info.zeros = (uint8_t)MIN(MIN(info.zeros, steady), widest);
    return info;
}
