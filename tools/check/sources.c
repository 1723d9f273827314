/* Where taints arise. */
#include "tools/check/checker.h"

#include <math.h>

/* Taints the result where `is_bad`, and keeps the operands of the first such element. */
static void taint_where(Checker *checker, const IrValue *result, const int32_t *is_bad, TaintKind kind,
                        int cause) {
    const IrOp *op = result->definition;
    const uint32_t count = result->type->count;
    int32_t any = 0;
    for (uint32_t i = 0; i < count; i++)
        any |= is_bad[i];
    if (!any)
        return;
    uint32_t first = 0;
    while (!is_bad[first])
        first++;
    Source *source;
    const Taint taint = taint_new(checker, kind, cause, &source), own = taint_of_kind(kind);
    for (uint32_t i = 0; ir_family(op) == IR_ELEMENTWISE && i < MIN(op->operands.count, 3U); i++)
        source->operands[i] =
            event_lane(checker->base.event, ir_operand(op, i), first % ir_operand(op, i)->type->count);
    Taint *out = taint_open(checker, result);
    for (uint32_t i = 0; i < count; i++)
        out[i] |= is_bad[i] && !(out[i] & own) ? taint : 0;
}

/* Integers */

__extension__ typedef __int128 Wide;

ALWAYS_INLINE bool wraps(IrOpcode code, int64_t a, int64_t b, int64_t result, unsigned bits,
                         unsigned result_bits, bool is_unsigned) {
    const Wide x = is_unsigned ? (Wide)zero_extend((uint64_t)a, bits) : a,
               y = is_unsigned ? (Wide)zero_extend((uint64_t)b, bits) : b;
    const Wide kept = is_unsigned ? (Wide)zero_extend((uint64_t)result, result_bits) : result;
    Wide exact = x;
    if (code == IR_MULI)
        return __builtin_mul_overflow(x, y, &exact) || exact != kept;
    if (code == IR_SHLI)
        return (uint64_t)b < bits && kept >> b != x;
    /* An unsigned decrement is often written as the sum with a negative constant. */
    return code == IR_ADDI   ? x + y != kept && !(is_unsigned && (x + b == kept || a + y == kept))
           : code == IR_SUBI ? x - y != kept
                             : x != kept;
}

/* Whether all elements are less than `limit`, a power of two, from 0; or with `is_signed` on either side of
 * it. */
static bool all_small(const Checker *checker, const IrValue *value, int32_t limit, bool is_signed) {
    const Stored stored = event_value(checker->base.event, value);
    const int32_t *lanes = stored.lanes, sign = is_signed ? -1 : 0;
    uint32_t bits = 0;
    for (uint32_t i = 0, count = varying_lanes(stored.varying); i < count; i++)
        bits |= (uint32_t)(lanes[i] ^ (lanes[i] >> 31 & sign));
    return bits < (uint32_t)limit;
}

static bool plainly_fits(const Checker *checker, const IrOp *op, bool is_signed) {
    if (is_signed && event_is_exact(checker->base.event, ir_result(op)))
        return true;
    if (op->code == IR_SHLI || op->code == IR_TRUNCI || ir_result(op)->type->element != ELEMENT_I32)
        return false;
    const int32_t limit = op->code == IR_MULI ? 1 << 15 : 1 << 30;
    return all_small(checker, ir_operand(op, 0), limit, is_signed) &&
           all_small(checker, ir_operand(op, 1), limit, is_signed) &&
           (is_signed || all_small(checker, ir_result(op), INT32_MAX, false));
}

/* Taints the lanes whose wrapping has this cause. `use_flags` say how the result is read. */
static void taint_wrapped_by(Checker *checker, const IrOp *op, unsigned use_flags, int cause) {
    const IrValue *result = ir_result(op), *left = ir_operand(op, 0), *right = LAST(op->operands);
    const void *lefts = observer_lanes(&checker->base, left), *rights = observer_lanes(&checker->base, right),
               *results = observer_lanes(&checker->base, result);
    const ElementInfo *from = &ELEMENTS[left->type->element], *to = &ELEMENTS[result->type->element];
    const unsigned from_bytes = lane_bytes(left->type->element), to_bytes = lane_bytes(result->type->element);
    int32_t *is_bad = observer_scratch(&checker->base, result->type->count);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const int64_t a = read_lane(lefts, i, from_bytes), b = read_lane(rights, i, from_bytes),
                      kept = read_lane(results, i, to_bytes);
        const bool as_signed = wraps(op->code, a, b, kept, from->bits, to->bits, false);
        const bool as_unsigned =
            !(use_flags & INDEXES_AS_SIGNED) && wraps(op->code, a, b, kept, from->bits, to->bits, true);
        const bool is_below_zero = !as_signed && kept < 0;
        is_bad[i] = cause == CAUSE_ARITHMETIC ? as_signed && (use_flags & INDEXES_AS_SIGNED || as_unsigned)
                                              : as_unsigned && is_below_zero == (cause == CAUSE_BELOW_ZERO);
    }
    taint_where(checker, result, is_bad, TAINT_WRAPPED, cause);
}

static void taint_wrapped(Checker *checker, const IrOp *op) {
    const unsigned use_flags = checker->use_flags[ir_result(op)->id];
    const bool is_signed = use_flags & INDEXES_AS_SIGNED || !(use_flags & INDEXES_AS_UNSIGNED);
    if (!(use_flags & INDEXES) || ir_result(op)->type->element == ELEMENT_I1 ||
        checker_hides_wrapping(checker, op) || plainly_fits(checker, op, is_signed))
        return;
    taint_wrapped_by(checker, op, use_flags, is_signed ? CAUSE_ARITHMETIC : CAUSE_UNSIGNED);
    if (!is_signed)
        taint_wrapped_by(checker, op, use_flags, CAUSE_BELOW_ZERO);
}

static void taint_wrapped_sums(Checker *checker, const IrOp *op) {
    const IrValue *result = ir_result(op), *terms = ir_operand(op, 0);
    if (!(checker->use_flags[result->id] & INDEXES_AS_SIGNED) || !element_is_integer(result->type->element) ||
        ir_combiner(op).kind != IR_COMBINER_SUM || result->type->element == ELEMENT_I64)
        return;
    const int32_t *lanes = observer_lanes(&checker->base, terms),
                  *kept = observer_lanes(&checker->base, result);
    int64_t *exact = observer_scratch(&checker->base, terms->type->count);
    int32_t *is_bad = observer_scratch(&checker->base, result->type->count);
    const VaryingBits axis = varying_of_axis(terms->type, (uint32_t)ir_integer(op, "axis", 0));
    const uint32_t flip = ir_integer(op, "reverse", false) ? axis : 0;
    for (uint32_t i = 0; i < terms->type->count; i++)
        exact[i ^ flip] = lanes[i ^ flip] + (i & axis ? exact[(i - lowest_bit(axis)) ^ flip] : 0);
    for (uint32_t i = 0; i < result->type->count; i++)
        is_bad[i] =
            kept[i] !=
            exact[op->code == IR_SCAN ? i
                                      : varying_index_of_lane(varying_all(terms->type) & ~axis, i) | axis];
    taint_where(checker, result, is_bad, TAINT_WRAPPED, CAUSE_ARITHMETIC);
}

static bool is_bad_operand(const IrOp *op, int64_t lane) {
    return ir_has_trait(op, IR_SHIFTS) ? (uint64_t)lane >= ELEMENTS[ir_result(op)->type->element].bits
                                       : lane == 0;
}

static void taint_bad_division(Checker *checker, const IrOp *op) {
    const IrValue *divisor = ir_operand(op, 1);
    const Stored stored = event_value(checker->base.event, divisor);
    bool has_bad = false;
    for (uint32_t i = 0; i < varying_lanes(stored.varying); i++)
        has_bad |= is_bad_operand(op, read_lane(stored.lanes, i, stored.bytes));
    if (!has_bad)
        return;
    const void *lanes = observer_lanes(&checker->base, divisor);
    const Taint *inherited = taints_of(checker, divisor);
    int32_t *is_bad = observer_scratch(&checker->base, divisor->type->count);
    for (uint32_t i = 0; i < divisor->type->count; i++)
        is_bad[i] = is_bad_operand(op, read_lane(lanes, i, stored.bytes)) &&
                    !(inherited && inherited[i] & ~taint_of_kind(TAINT_WRAPPED));
    taint_where(checker, ir_result(op), is_bad, TAINT_BAD_DIVISION, CAUSE_ARITHMETIC);
}

/* Floats */

static bool has_nan(const Checker *checker, const IrValue *value) {
    if (!element_is_float(value->type->element))
        return false;
    const Stored stored = event_value(checker->base.event, value);
    return checker->base.cpu->has_nan(stored.lanes, varying_lanes(stored.varying), stored.bytes);
}

static bool is_nan(const void *lanes, uint32_t index, Element element) {
    return element == ELEMENT_F64 ? isnan(((const double *)lanes)[index])
                                  : isnan(((const float *)lanes)[index]);
}

static void excuse_inherited(Checker *checker, const IrValue *result, uint32_t operand, int32_t *is_made) {
    const IrValue *value = ir_operand(result->definition, operand);
    const void *lanes = observer_lanes(&checker->base, value);
    const bool is_elementwise = ir_family(result->definition) == IR_ELEMENTWISE;
    for (uint32_t i = 0; i < result->type->count; i++) {
        if (!is_made[i])
            continue;
        const IrElements line =
            is_elementwise ? (IrElements){{value, i}, 1, 1} : ir_sources((IrElement){result, i}, operand);
        for (uint32_t k = 0; is_made[i] && k < line.count; k++)
            is_made[i] = !is_nan(lanes, line.first.index + k * line.step, value->type->element);
    }
}

static void taint_new_nans(Checker *checker, const IrValue *result) {
    const IrOp *op = result->definition;
    if (!has_nan(checker, result))
        return;
    int32_t *is_made = observer_scratch(&checker->base, result->type->count);
    const void *lanes = observer_lanes(&checker->base, result);
    for (uint32_t i = 0; i < result->type->count; i++)
        is_made[i] = is_nan(lanes, i, result->type->element);
    for (uint32_t i = 0; i < op->operands.count; i++)
        if (has_nan(checker, ir_operand(op, i)))
            excuse_inherited(checker, result, i, is_made);
    taint_where(checker, result, is_made, TAINT_NAN, CAUSE_ARITHMETIC);
}

void taint_arithmetic(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    if (ir_has_trait(op, IR_WRAPS))
        taint_wrapped(checker, op);
    if (ir_has_trait(op, IR_DIVIDES | IR_SHIFTS))
        taint_bad_division(checker, op);
    if (ir_family(op) == IR_ALONG_AXIS)
        taint_wrapped_sums(checker, op);
    if (ir_has_trait(op, IR_MAKES_NAN))
        EACH (result, op->results)
            taint_new_nans(checker, *result);
}

/* Memory */

/* A copy may have shifted the filler by whole elements. Only in floats is that still no likely value. */
static bool is_filler(const Buffer *buffer, size_t start, size_t size, Element element) {
    const uint64_t filler[] = {UNWRITTEN_BITS, UNWRITTEN_BITS};
    const size_t own = ELEMENTS[element].bytes, step = element_is_float(element) && own > 1 ? own : 8;
    for (size_t shift = 0; shift < 8 && start + size <= buffer->bytes; shift += step)
        if (memcmp(buffer->start + start, (const char *)filler + (start + shift) % 8, size) == 0)
            return true;
    return false;
}

/* A short element could be a piece of the filler by chance, so it must lie in a longer stretch of it. */
static bool holds_filler(const Buffer *buffer, bool is_fresh, size_t byte, Element element) {
    const size_t size = ELEMENTS[element].bytes;
    const bool is_telling = size >= sizeof(uint32_t) || (is_fresh && size == 2 && element_is_float(element));
    const size_t stretch = is_telling ? size
                           : is_fresh ? MIN(sizeof(uint32_t), buffer->bytes)
                                      : sizeof(uint32_t);
    for (size_t back = 0; back + size <= stretch && back <= byte; back += size)
        if (is_filler(buffer, byte - back, stretch, element))
            return true;
    return false;
}

static inline bool is_part_of_filler(const Buffer *buffer, size_t index) {
    uint16_t part;
    memcpy(&part, buffer->start + 2 * index, sizeof part);
    return (part == (uint16_t)UNWRITTEN_BITS) | (part == (uint16_t)(UNWRITTEN_BITS >> 16)) |
           (part == (uint16_t)(UNWRITTEN_BITS >> 32)) | (part == (uint16_t)(UNWRITTEN_BITS >> 48));
}

/* A quick look at the 16-bit parts that the bytes lie in, and at their neighbours. */
static bool may_hold_filler(const Buffer *buffer, size_t byte, size_t size) {
    const size_t first = (byte - MIN(byte, 1U)) / 2, end = MIN(byte + size + 2, buffer->bytes) / 2;
    uint16_t found = buffer->bytes < 2;
    for (size_t i = first; i < end; i++)
        found |= is_part_of_filler(buffer, i);
    return found;
}

/* PyTorch copies the filler like other data, but searching all that is loaded would double the time. So in
 * a large tensor that was not itself allocated empty, it must show at an end of the run. */
static bool is_worth_searching(const Launch *launch, uint32_t number, size_t start, size_t bytes) {
    enum { SMALL_BUFFER_BYTES = 64 << 10 };
    const Buffer *buffer = &launch->buffers[number];
    if (launch->buffer_info[number].is_fresh || buffer->bytes <= SMALL_BUFFER_BYTES || bytes < 2)
        return may_hold_filler(buffer, start, bytes);
    return is_part_of_filler(buffer, start / 2) ||
           is_part_of_filler(buffer, MIN(start + bytes, buffer->bytes) / 2 - 1);
}

static void find_unwritten(void *context, MemoryRun run) {
    Checker *checker = context;
    const Event *event = checker->base.event;
    const uint32_t number =
        launch_buffer_of_address(checker->base.launch, event->site->provenance, run.address);
    const Buffer *buffer = &checker->base.launch->buffers[number];
    const Element element = event->site->block->element;
    const size_t size = ELEMENTS[element].bytes, start = run.address - (uintptr_t)buffer->start;
    const int provenance = event->site->provenance;
    const bool is_fresh = checker->base.launch->buffer_info[number].is_fresh;
    /* No byte of the filler is a bool. */
    const bool holds_bools =
        is_fresh && provenance >= 0 && checker->tensors[provenance].element == ELEMENT_I1;
    if (!holds_bools && !is_worth_searching(checker->base.launch, number, start, run.count * size))
        return;
    Taint taint = 0;
    for (uint32_t i = 0; i < run.count && start + (i + 1) * size <= buffer->bytes; i++) {
        if (holds_bools ? !is_filler(buffer, start + i * size, size, element)
                        : !holds_filler(buffer, is_fresh, start + i * size, element))
            continue;
        if (ir_has_trait(event->op, IR_WRITES) && !same_text(ir_text(event->op, "kind"), "exch")) {
            checker_report_update_of_unwritten(checker, number, start + i * size, run.index + i);
            return;
        }
        Source *source;
        if (!taint) {
            taint = taint_new(checker, TAINT_UNDEFINED, CAUSE_NEVER_WRITTEN, &source);
            memcpy(source->operands, (int64_t[]){number, (int64_t)(start + i * size), provenance},
                   sizeof source->operands);
        }
        taint_open(checker, ir_result(event->op))[run.index + i] = taint;
    }
}

static void taint_masked_off(Checker *checker, const int32_t *mask) {
    const IrOp *op = checker->base.event->op;
    const IrValue *result = ir_result(op);
    const bool has_other = op->code == IR_LOAD && op->operands.count > 2;
    const Taint *others = has_other ? taints_of(checker, ir_operand(op, 2)) : NULL;
    if (ir_has_trait(op, IR_VIA_DESCRIPTOR) || ir_attribute(op, "padding") || (has_other && !others))
        return;
    Source *source;
    const Taint taint = has_other ? 0 : taint_new(checker, TAINT_UNDEFINED, CAUSE_MASKED_OFF, &source);
    Taint *out = taint_open(checker, result);
    for (uint32_t i = 0; i < result->type->count; i++)
        out[i] |= ~(Taint)mask[i] & (others ? others[i] : taint);
}

void taint_loaded(Checker *checker, const int32_t *mask) {
    const Event *event = checker->base.event;
    if (event->op->results.count)
        shadows_clear(&checker->program->taints, ir_result(event->op));
    event_each_run(event, find_unwritten, checker);
    if (mask && event->op->results.count)
        taint_masked_off(checker, mask);
}
