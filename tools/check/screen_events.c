/* The ops at which a taint may arise, and quick tests that rule it out. A NaN needs none, as it can only
 * matter where it is stored or becomes an integer's bits. */
#include "tools/check/screen.h"

bool screen_sees_filler_in_result(const IrOp *op) {
    if (!ir_has_trait(op, IR_READS) || ir_has_trait(op, IR_WRITES))
        return false;
    const Element element = ir_result(op)->type->element;
    return ELEMENTS[element].bytes >= (element_is_float(element) ? 2 : 4);
}

static bool is_plain_divisor(const IrOp *op, Bounds divisor) {
    if (ir_has_trait(op, IR_SHIFTS))
        return divisor.low >= 0 && divisor.high < ELEMENTS[ir_result(op)->type->element].bits;
    return divisor.low > 0 || divisor.high < -1;
}

static bool has_plain_constant_divisor(const IrOp *op) {
    const IrOp *maker = ir_operand(op, 1)->definition;
    if (maker && maker->code == IR_SPLAT)
        maker = ir_operand(maker, 0)->definition;
    return maker && maker->code == IR_CONSTANT && maker->literals.count == 1 &&
           is_plain_divisor(op, (Bounds){maker->literals.items->bits, maker->literals.items->bits});
}

unsigned screen_looks_at(const IrOp *op) {
    const Element element = op->results.count ? ir_result(op)->type->element : ELEMENT_I1;
    const bool keeps_bits = op->code == IR_BITCAST || op->code == IR_ARITH_BITCAST;
    unsigned looks = screen_sees_filler_in_result(op) ? LOOK_FOR_FILLER : 0;
    if (ir_has_trait(op, IR_WRAPS) && element != ELEMENT_I1)
        looks |= LOOK_FOR_WRAP;
    if (ir_has_trait(op, IR_DIVIDES | IR_SHIFTS) && !has_plain_constant_divisor(op))
        looks |= LOOK_AT_DIVISOR;
    if (keeps_bits && !element_is_float(element) && element_is_float(ir_operand(op, 0)->type->element))
        looks |= LOOK_FOR_NAN_BITS;
    if (ir_has_hint(op) || (ir_family(op) == IR_ALONG_AXIS && element_is_integer(element)))
        looks |= LOOK_AS_USUAL;
    return looks;
}

/* Which values are heard */

typedef struct {
    bool *marks; /* by value id */
    bool has_changed;
} Marking;

static void mark_values(Marking *marking, IrValueList values) {
    EACH (value, values) {
        marking->has_changed |= !marking->marks[(*value)->id];
        marking->marks[(*value)->id] = true;
    }
}

/* All that control flow may pass an operand on to. */
static void mark_outputs(Marking *marking, const IrOp *op) {
    mark_values(marking, op->results);
    EACH (region, op->regions)
        mark_values(marking, ir_entry(*region)->arguments);
    EACH (successor, op->successors)
        mark_values(marking, successor->block->arguments);
}

static bool may_be_padded(const Marking *marking, const IrOp *op) {
    bool may_be = ir_has_trait(op, IR_READS) && checker_leaves_lanes_undefined(op);
    EACH (operand, op->operands)
        may_be |= marking->marks[(*operand)->id];
    return may_be;
}

static bool is_looked_at(const Marking *marking, const IrOp *op) {
    (void)marking;
    return screen_looks_at(op);
}

static void mark_region(Marking *marking, const IrRegion *region,
                        bool (*is_wanted)(const Marking *, const IrOp *)) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            if (is_wanted(marking, *op))
                mark_outputs(marking,
                             region->owner && *op == ir_terminator(*block) && !(*op)->successors.count
                                 ? region->owner
                                 : *op);
            for (uint32_t i = 0; !ir_has_trait(*op, IR_COMBINES) && i < (*op)->regions.count; i++)
                mark_region(marking, (*op)->regions.items[i], is_wanted);
        }
    }
}

const bool *screen_choose_heard(IrModule *module, const IrFunction *kernel) {
    enum { MOST_ROUNDS = 16 };
    Marking marking = {NEW_ARRAY(module->arena, bool, module->value_count), true};
    for (unsigned round = 0; marking.has_changed; round++) {
        marking.has_changed = false;
        mark_region(&marking, &kernel->body, may_be_padded);
        if (round == MOST_ROUNDS)
            memset(marking.marks, true, module->value_count);
    }
    mark_region(&marking, &kernel->body, is_looked_at);
    return marking.marks;
}

/* The tests */

__extension__ typedef __int128 Wide;

typedef struct {
    Wide low, high;
} ExactBounds;

static ExactBounds bounds_of_product(Bounds a, Wide low, Wide high) {
    const Wide corners[] = {a.low * low, a.low * high, a.high * low, a.high * high};
    return (ExactBounds){MIN(MIN(corners[0], corners[1]), MIN(corners[2], corners[3])),
                         MAX(MAX(corners[0], corners[1]), MAX(corners[2], corners[3]))};
}

/* Of what the op would make if nothing wrapped. A shift's count is in range. */
static ExactBounds bounds_of_result(IrOpcode code, Bounds a, Bounds b) {
    switch (code) {
    case IR_ADDI: return (ExactBounds){(Wide)a.low + b.low, (Wide)a.high + b.high};
    case IR_SUBI: return (ExactBounds){(Wide)a.low - b.high, (Wide)a.high - b.low};
    case IR_MULI: return bounds_of_product(a, b.low, b.high);
    case IR_SHLI: return bounds_of_product(a, (Wide)1 << b.low, (Wide)1 << b.high);
    default: return (ExactBounds){a.low, a.high};
    }
}

static bool cannot_wrap(const Checker *checker, const Event *event) {
    const IrOp *op = event->op;
    const bool may_be_unsigned = checker->use_flags[ir_result(op)->id] & INDEXES_AS_UNSIGNED;
    if (!may_be_unsigned && event_is_exact(event, ir_result(op)))
        return true;
    const Bounds a = event_bounds(event, ir_operand(op, 0)),
                 b = op->operands.count > 1 ? event_bounds(event, ir_operand(op, 1)) : a;
    const ExactBounds exact = bounds_of_result(op->code, a, b);
    const int64_t most = INT64_MAX >> (64 - ELEMENTS[ir_result(op)->type->element].bits);
    return exact.high <= most &&
           (may_be_unsigned ? a.low >= 0 && b.low >= 0 && exact.low >= 0 : exact.low >= -most - 1);
}

static bool has_nan(const Checker *checker, Stored stored) {
    return checker->base.cpu->has_nan(stored.lanes, varying_lanes(stored.varying), stored.bytes);
}

/* In floats the filler is a NaN. */
static bool may_have_filler(const Checker *checker, const Event *event) {
    const Stored stored = event_value(event, ir_result(event->op));
    if (element_is_float(ir_result(event->op)->type->element))
        return has_nan(checker, stored);
    const uint32_t *words = stored.lanes;
    int found = 0;
    for (size_t i = 0, count = (size_t)varying_lanes(stored.varying) * stored.bytes / sizeof *words;
         i < count; i++)
        found |= (words[i] == (uint32_t)UNWRITTEN_BITS) | (words[i] == (uint32_t)(UNWRITTEN_BITS >> 32));
    return found;
}

bool screen_clears_op(const Checker *checker, const Event *event, unsigned looks) {
    const IrOp *op = event->op;
    if (looks & LOOK_AT_DIVISOR && !is_plain_divisor(op, event_bounds(event, ir_operand(op, 1))))
        return false;
    if (looks & LOOK_FOR_NAN_BITS && has_nan(checker, event_value(event, ir_operand(op, 0))))
        return false;
    if (looks & LOOK_FOR_FILLER && may_have_filler(checker, event))
        return false;
    return !(looks & LOOK_FOR_WRAP) || cannot_wrap(checker, event);
}
