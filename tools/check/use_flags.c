/* What can be told about values before the kernel runs: above all, which integers end up as indices. */
#include "tools/check/checker.h"

/* Flags of a value's uses flow back to it, and those of its making flow on from it. */
enum {
    OF_USES = STEERS | INDEXES | IS_CONSUMED | IS_TESTED | IS_SPREAD,
    OF_MAKING = IS_LOADED | LOOKS_HASHED
};

typedef struct {
    Checker *checker;
    bool has_changed, goes_forward;
} UseAnalysis;

static void add_flags(UseAnalysis *analysis, const IrValue *value, unsigned use_flags) {
    uint16_t *known = &analysis->checker->use_flags[value->id];
    analysis->has_changed |= (use_flags & ~*known) != 0;
    *known |= use_flags;
}

static unsigned flags_of(const UseAnalysis *analysis, const IrValue *value) {
    return analysis->checker->use_flags[value->id];
}

/* `to` gets the values of `from` through control flow. */
static void link_values(UseAnalysis *analysis, IrValueList from, uint32_t first_from, IrValueList to,
                        uint32_t first_to) {
    for (uint32_t i = 0; first_from + i < from.count && first_to + i < to.count; i++) {
        add_flags(analysis, from.items[first_from + i], flags_of(analysis, to.items[first_to + i]) & OF_USES);
        add_flags(analysis, to.items[first_to + i],
                  flags_of(analysis, from.items[first_from + i]) & OF_MAKING);
    }
}

static void follow_control(UseAnalysis *analysis, const IrOp *op, const IrOp *owner) {
    EACH (successor, op->successors)
        link_values(analysis, op->operands, successor->first_operand, successor->block->arguments, 0);
    if (op->code == IR_FOR || op->code == IR_WHILE)
        link_values(analysis, op->operands, op->code == IR_FOR ? 2 : 0, ir_body(op, 0)->arguments, 0);
    if (op->code == IR_FOR) {
        link_values(analysis, op->operands, 3, op->results, 0);
        for (uint32_t i = 0; i < 3; i++)
            add_flags(analysis, ir_operand(op, i),
                      STEERS | IS_CONSUMED | IS_TESTED |
                          (ir_attribute(op, "unsigned") ? INDEXES_AS_UNSIGNED : INDEXES_AS_SIGNED));
    } else if (op->code == IR_CONDITION) {
        add_flags(analysis, ir_operand(op, 0), STEERS | INDEXES_AS_SIGNED);
        link_values(analysis, op->operands, 1, owner->results, 0);
        link_values(analysis, op->operands, 1, ir_body(owner, 1)->arguments, 0);
    } else if (op->code == IR_YIELD) {
        if (owner->code != IR_WHILE)
            link_values(analysis, op->operands, 0, owner->results, 0);
        if (ir_has_trait(owner, IR_LOOP))
            link_values(analysis, op->operands, 0, ir_body(owner, 0)->arguments, owner->code == IR_FOR);
    } else if (op->code == IR_IF || op->code == IR_COND_BR) {
        /* Such a test usually guards an access. */
        add_flags(analysis, ir_operand(op, 0), STEERS | INDEXES_AS_SIGNED);
    }
}

int64_t checker_known_number(const Checker *checker, const IrValue *value) {
    const IrOp *op = value->definition;
    if (op && (op->code == IR_SPLAT || op->code == IR_BROADCAST || op->code == IR_EXTSI ||
               op->code == IR_EXTUI || op->code == IR_TRUNCI))
        return checker_known_number(checker, ir_operand(op, 0));
    if (op)
        return op->code == IR_CONSTANT ? op->literals.items[0].bits : 0;
    const IrValueList arguments = ir_entry(&plan_function(checker->base.plan)->body)->arguments;
    for (uint32_t i = 0; i < arguments.count; i++)
        if (arguments.items[i] == value)
            return checker->base.launch->arguments[i].lane;
    return 0;
}

static bool has_flag(const Checker *checker, const IrValue *value, unsigned use_flags) {
    return checker->use_flags[value->id] & use_flags;
}

static bool is_made_by(const IrValue *value, IrOpcode code) {
    return value->definition && value->definition->code == code;
}

/* Whether `sum` has a term that is the same step as `op`, with the same factor: in a loop, `op` itself. */
static bool holds_step(const Checker *checker, const IrValue *sum, const IrOp *op, int64_t factor,
                       unsigned depth) {
    const IrOp *maker = sum->definition, *loop = !maker && sum->block ? sum->block->region->owner : NULL;
    if (!depth--)
        return false;
    if (maker && maker->code == op->code)
        return checker_known_number(checker, ir_operand(maker, 0)) == factor ||
               checker_known_number(checker, ir_operand(maker, 1)) == factor;
    if (maker)
        return (maker->code == IR_ADDI || maker->code == IR_SUBI) &&
               (holds_step(checker, ir_operand(maker, 0), op, factor, depth) ||
                holds_step(checker, ir_operand(maker, 1), op, factor, depth));
    if (!loop || loop->code != IR_FOR)
        return loop && loop->code == IR_WHILE && has_flag(checker, sum, IS_LOADED);
    for (uint32_t i = 1; i < sum->block->arguments.count; i++)
        if (sum->block->arguments.items[i] == sum)
            return holds_step(checker, ir_operand(LAST(sum->block->ops), i - 1), op, factor, depth);
    return false;
}

/* As in `hash = hash * 31 + piece`, where `side` is the operand that accumulates. */
static bool is_repeated(const Checker *checker, const IrOp *op, uint32_t side) {
    enum { DEEPEST_SUM = 6 };
    const int64_t factor = checker_known_number(checker, ir_operand(op, !side));
    return factor && holds_step(checker, ir_operand(op, side), op, factor, DEEPEST_SUM);
}

/* Hashes multiply by odd numbers: once by a large one, or again and again by a small one. */
static bool scrambles(const Checker *checker, const IrOp *op, uint32_t side) {
    enum { LARGEST_LIKELY_STRIDE = 1 << 20, LARGEST_LIKELY_RADIX = 30 };
    const int64_t number = checker_known_number(checker, ir_operand(op, !side)),
                  limit = is_repeated(checker, op, side) ? LARGEST_LIKELY_RADIX : LARGEST_LIKELY_STRIDE;
    return number % 2 && (number > limit || number < -limit);
}

static bool mixes_bits(const Checker *checker, const IrOp *op) {
    switch (op->code) {
    case IR_XORI:
    case IR_MULHIUI:
    case IR_INLINE_ASM: return true;
    case IR_BITCAST:
    case IR_ARITH_BITCAST: return element_is_float(ir_operand(op, 0)->type->element);
    case IR_SHLI: return has_flag(checker, ir_operand(op, 0), IS_LOADED) || is_repeated(checker, op, 0);
    case IR_MULI: return scrambles(checker, op, 0) || scrambles(checker, op, 1);
    default: return false;
    }
}

/* As in `a + b < a`. */
static bool tests_for_carry(const IrValue *sum, const IrValue *other) {
    return (is_made_by(sum, IR_ADDI) || is_made_by(sum, IR_SUBI)) &&
           (ir_operand(sum->definition, 0) == other ||
            (is_made_by(sum, IR_ADDI) && ir_operand(sum->definition, 1) == other));
}

static bool is_equality(const IrOp *op) {
    return op->code == IR_CMPI && ir_choice(op, "predicate", IR_INTEGER_PREDICATES) <= IR_NE;
}

bool checker_hides_wrapping(const Checker *checker, const IrOp *op) {
    const Element element = ir_result(op)->type->element;
    if (element_is_float(element) || !op->operands.count)
        return true;
    const IrValue *left = ir_operand(op, 0), *right = LAST(op->operands);
    const bool is_hashed = has_flag(checker, left, LOOKS_HASHED);
    switch (op->code) {
    /* The low bits of a wrapped value are right. Rounding down to a multiple keeps the high ones too. */
    case IR_ANDI:
        return element != ELEMENT_I1 &&
               (is_hashed || checker_known_number(checker, right) >= 0 ||
                !is_power_of_two(0 - (uint64_t)checker_known_number(checker, right)));
    case IR_MULHIUI:
    case IR_SHRUI:
    case IR_REMUI:
    case IR_INLINE_ASM: return true;
    case IR_DIVSI:
    case IR_DIVUI: return is_hashed;
    case IR_SHRSI: return is_hashed || is_made_by(left, IR_SHLI);
    case IR_REMSI: return is_hashed || has_flag(checker, left, IS_LOADED);
    case IR_TRUNCI:
        return is_hashed || has_flag(checker, left, IS_UNPACKED) || is_made_by(left, IR_ANDI) ||
               is_made_by(left, IR_SHRSI) || is_made_by(left, IR_SHRUI);
    case IR_CMPI:
        return is_hashed || has_flag(checker, right, LOOKS_HASHED) || tests_for_carry(left, right) ||
               tests_for_carry(right, left);
    default: return false;
    }
}

/* How the op reads its operands, given how its result is read. */
static unsigned reading_of(const Checker *checker, const IrOp *op, unsigned result) {
    if (!result || checker_hides_wrapping(checker, op))
        return 0;
    if (is_equality(op))
        return INDEXES_AS_EITHER;
    const bool is_unsigned =
        op->code == IR_EXTUI || op->code == IR_DIVUI || op->code == IR_MINUI || op->code == IR_MAXUI ||
        (op->code == IR_CMPI && ir_choice(op, "predicate", IR_INTEGER_PREDICATES) >= IR_ULT);
    const bool is_signed =
        op->code == IR_EXTSI || op->code == IR_DIVSI || op->code == IR_REMSI || op->code == IR_CMPI;
    return is_unsigned ? INDEXES_AS_UNSIGNED : is_signed ? INDEXES_AS_SIGNED : result;
}

static void follow_op(UseAnalysis *analysis, const IrOp *op) {
    Checker *checker = analysis->checker;
    unsigned uses = 0, making = ir_has_trait(op, IR_READS) ? IS_LOADED
                                : mixes_bits(checker, op)  ? LOOKS_HASHED
                                                           : 0;
    EACH (result, op->results)
        uses |= flags_of(analysis, *result);
    const bool is_pure = ir_has_trait(op, IR_PURE) && op->results.count &&
                         (!op->regions.count || ir_has_trait(op, IR_COMBINES));
    uses = is_pure ? (uses & (STEERS | IS_TESTED | IS_SPREAD)) | reading_of(checker, op, uses & INDEXES) : 0;
    uses |= op->code == IR_CMPI || op->code == IR_CMPF ? IS_TESTED : op->code == IR_SPLAT ? IS_SPREAD : 0;
    if ((op->code == IR_SHRSI || op->code == IR_SHRUI) &&
        checker_known_number(checker, ir_operand(op, 1)) >= 8 &&
        has_flag(checker, ir_operand(op, 0), IS_LOADED))
        add_flags(analysis, ir_operand(op, 0), IS_UNPACKED);
    checker->has_fences |= has_ptx(op, PTX_HAS_FENCE);
    if (op->code != IR_CMPI && ir_family(op) != IR_CONTROL)
        uses |= IS_CONSUMED;
    EACH (operand, op->operands) {
        add_flags(analysis, *operand, IS_USED | uses);
        making |= is_pure ? flags_of(analysis, *operand) & OF_MAKING : 0;
    }
    EACH (result, op->results) {
        const IrType *type = (*result)->type;
        const bool holds_bits = element_is_integer(type->element) && type->element != ELEMENT_I1;
        checker->casts_pointers |= op->code == IR_BITCAST && type->pointee;
        add_flags(analysis, *result, holds_bits ? making : making & ~LOOKS_HASHED);
    }
}

static void follow_region(UseAnalysis *analysis, const IrRegion *region) {
    for (uint32_t b = 0; b < region->blocks.count; b++) {
        const IrOpList ops =
            region->blocks.items[analysis->goes_forward ? b : region->blocks.count - 1 - b]->ops;
        for (uint32_t i = 0; i < ops.count; i++) {
            const IrOp *op = ops.items[analysis->goes_forward ? i : ops.count - 1 - i];
            follow_control(analysis, op, region->owner);
            follow_op(analysis, op);
            EACH (inner, op->regions)
                follow_region(analysis, *inner);
        }
    }
}

/* Flags only grow. Some flow each way, so the rounds take turns; a loop may take one for each link of a
 * chain. */
static void settle(UseAnalysis *analysis) {
    enum { MOST_ROUNDS = 64 };
    analysis->has_changed = true;
    for (unsigned round = 0; analysis->has_changed && round < MOST_ROUNDS; round++) {
        analysis->has_changed = false;
        analysis->goes_forward = round % 2;
        follow_region(analysis, &plan_function(analysis->checker->base.plan)->body);
    }
}

void checker_find_use_flags(Checker *checker) {
    UseAnalysis analysis = {checker, false};
    checker->use_flags = NEW_ARRAY(&checker->base.arena, uint16_t, plan_value_count(checker->base.plan));

    settle(&analysis);
    /* What hides wrapping is known only now, so what was concluded from it starts again. */
    for (uint32_t id = 0; id < plan_value_count(checker->base.plan); id++)
        checker->use_flags[id] &= ~INDEXES;
    const AccessSites sites = plan_sites(checker->base.plan);
    EACH (site, sites) {
        checker->follows_provenance |= (*site)->provenance < 0;
        EACH (operand, (*site)->op->operands)
            if (is_address_or_mask(*site, *operand))
                add_flags(&analysis, *operand, STEERS | INDEXES_AS_SIGNED);
    }
    settle(&analysis);
}
