/* Promises to the compiler: multiple_of, max_contiguous, max_constancy and assume. */
#include "tools/check/checker.h"

#include <stdlib.h>

typedef enum { MULTIPLE_OF, MAX_CONTIGUOUS, MAX_CONSTANCY, HINT_KINDS } HintKind;

static const struct {
    const char *attribute, *function;
} HINTS[HINT_KINDS] = {{"tt.divisibility", "multiple_of"},
                       {"tt.contiguity", "max_contiguous"},
                       {"tt.constancy", "max_constancy"}};

typedef struct {
    HintKind kind;
    const IrValue *value;
    const void *lanes;
    int64_t promised;
    bool is_consecutive; /* some hint on the value says so */
} Hint;

/* The IR has a hint only as a mark on the op that made the value, so its own line is looked for in the text.
 */
static void note_hint_line(Checker *checker, const Hint *hint, Diagnostic *finding) {
    enum { LINES_SEARCHED = 100 };
    const Location *made = kernel_users_location(finding->location);
    const char *variable = hint->value->variable;
    for (uint32_t ahead = 0; made && ahead < LINES_SEARCHED; ahead++) {
        Location place = {made->file, made->line + ahead};
        size_t length;
        const char *line = kernel_source_line(checker->base.launch->kernel, &place, &length),
                   *name = HINTS[hint->kind].function;
        const char *call = line ? memmem(line, length, name, strlen(name)) : NULL;
        if (!call || (ahead && variable && !memmem(line, length, variable, strlen(variable))))
            continue;
        place.column = (uint32_t)(call - line);
        if (ahead)
            diagnostic_add_note(finding, arena_copy(&checker->base.arena, &place, sizeof place),
                                "gives the hint");
        return;
    }
}

static void append_element(const Checker *checker, const Hint *hint, uint32_t index, Diagnostic *finding) {
    const IrType *type = hint->value->type;
    checker_append_lane_name(finding->detail, sizeof finding->detail, type, index);
    text_append(finding->detail, sizeof finding->detail, " is ");
    tensor_append_value(finding->detail, sizeof finding->detail, checker->base.launch, type,
                        read_lane(hint->lanes, index, lane_bytes(type->element)));
}

static void report(Checker *checker, const Hint *hint, uint32_t index, uint32_t previous, bool does_harm) {
    Diagnostic *finding = (does_harm ? checker_start_finding : checker_start_warning)(checker, "false-hint");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "`tl.%s(%s, %lld)` is untrue",
                HINTS[hint->kind].function, hint->value->variable ? hint->value->variable : "...",
                (long long)hint->promised);
    append_element(checker, hint, index, finding);
    if (hint->kind != MULTIPLE_OF) {
        text_append(finding->detail, sizeof finding->detail, ", but ");
        append_element(checker, hint, previous, finding);
    } else if (hint->value->type->pointee) {
        text_append(finding->detail, sizeof finding->detail, "; for a pointer the hint counts bytes");
    }
    if (!does_harm)
        diagnostic_add_detail(finding, "no access is widened wrongly by it");
    note_hint_line(checker, hint, finding);
    checker_finish_finding(checker, index);
}

/* A multiple is promised only of the first element of each run of consecutive ones. */
static void check_along_axis(Checker *checker, const Hint *hint, VaryingBits axis, VaryingBits skipped) {
    const IrType *type = hint->value->type;
    const Taint *taints = taints_of(checker, hint->value);
    const unsigned bytes = lane_bytes(type->element);
    const uint64_t unit = hint->kind == MAX_CONSTANCY ? 0
                          : type->pointee             ? ELEMENTS[type->pointee->element].bytes
                                                      : 1;
    const uint32_t step = lowest_bit(axis);
    uint32_t untrue = type->count;
    for (uint32_t i = 0; hint->promised > 1 && i < type->count; i++) {
        const int64_t lane = read_lane(hint->lanes, i, bytes), place = step ? (i & axis) / step : 0;
        const bool follows =
            place && (uint64_t)lane == (uint64_t)read_lane(hint->lanes, i - step, bytes) + unit;
        if (follows || i & skipped ||
            (taints && (taint_explains_all(checker, taints[i]) ||
                        (place && taint_explains_all(checker, taints[i - step])))))
            continue;
        const int64_t start = hint->kind == MULTIPLE_OF ? lane : place;
        if (start % hint->promised == 0)
            continue;
        /* No access is wider, so a promise of more is of no use to the compiler. */
        if (start % MIN(hint->promised, (int64_t)WIDEST_ACCESS_BYTES) &&
            checker_hint_widens_access(checker, hint->value, hint->is_consecutive)) {
            report(checker, hint, i, i - step, true);
            return;
        }
        untrue = MIN(untrue, i);
    }
    if (untrue < type->count)
        report(checker, hint, untrue, untrue - step, false);
}

static void check_hint(Checker *checker, HintKind kind, const IrValue *value, IrIntegerList promises) {
    const IrType *type = value->type;
    if (type->kind != IR_BLOCK || (element_is_float(type->element) && kind != MAX_CONSTANCY) ||
        !promises.count)
        return;
    Hint hint = {kind, value, observer_lanes(&checker->base, value), 0,
                 ir_attribute(checker->base.event->op, HINTS[MAX_CONTIGUOUS].attribute) &&
                     !ir_attribute(checker->base.event->op, HINTS[MAX_CONSTANCY].attribute)};
    int64_t contiguous_axis = -1;
    for (uint32_t axis = 0; kind == MULTIPLE_OF && axis < type->rank; axis++) {
        const uint32_t step = lowest_bit(varying_of_axis(type, axis));
        const unsigned bytes = lane_bytes(type->element),
                       unit = type->pointee ? ELEMENTS[type->pointee->element].bytes : 1;
        if (step &&
            (uint64_t)read_lane(hint.lanes, step, bytes) - (uint64_t)read_lane(hint.lanes, 0, bytes) == unit)
            contiguous_axis = axis;
    }
    for (uint32_t axis = 0; axis < MAX(type->rank, 1U); axis++) {
        hint.promised = promises.items[MIN(axis, promises.count - 1)];
        /* Across the contiguous axis, kernels mean a multiple of the first elements alone. */
        const VaryingBits skipped = contiguous_axis < 0 || contiguous_axis == axis
                                        ? 0
                                        : varying_of_axis(type, (uint32_t)contiguous_axis);
        check_along_axis(checker, &hint, type->rank ? varying_of_axis(type, axis) : 0, skipped);
    }
}

static void check_assumption(Checker *checker) {
    const IrValue *condition = ir_operand(checker->base.event->op, 0);
    const bool holds = event_bounds(checker->base.event, condition).high < 0; /* in each program of a pack */
    Diagnostic *finding = holds ? NULL : checker_start_finding(checker, "false-hint");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "the condition of `tl.assume` is false");
    checker_finish_finding(checker, 0);
}

/* A hint on a loop's variable is a mark on the loop, whose name ends in "_arg" and the variable's number. */
static const IrValue *hinted_value(const Event *event, const char *suffix) {
    const IrValue *result = event->op->results.count == 1 ? ir_result(event->op) : NULL;
    if (!*suffix)
        return event->kind == EVENT_AFTER_OP || event->to.items[0] == result ? result : NULL;
    if (event->kind == EVENT_AFTER_OP)
        return NULL;
    const IrValueList arguments =
        event->to.items[0]->block ? event->to.items[0]->block->arguments : (IrValueList){0};
    const unsigned long number =
        starts_with(suffix, "_arg") ? strtoul(suffix + strlen("_arg"), NULL, 10) : arguments.count;
    EACH (value, event->to)
        if (number < arguments.count && *value == arguments.items[number])
            return *value;
    return NULL;
}

/* Triton drops a hint on an argument or a loop's counter, so under `check` a scalar's is repeated on `x + 0`.
 */
static bool repeats_hint(const IrOp *op, const IrAttribute *hint) {
    const IrOp *zero = op->code == IR_ADDI ? ir_operand(op, 1)->definition : NULL;
    if (!zero || zero->code != IR_CONSTANT || zero->literals.items[0].bits)
        return false;
    const IrOp *maker = ir_operand(op, 0)->definition;
    if (maker && maker->code == IR_PTR_TO_INT)
        maker = ir_operand(maker, 0)->definition;
    return maker && hint->integers.count && ir_integer(maker, hint->name, 0) == hint->integers.items[0];
}

void check_hints(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    if (op->code == IR_ASSUME)
        check_assumption(checker);
    EACH (attribute, op->attributes) {
        for (HintKind kind = 0; kind < HINT_KINDS; kind++) {
            const char *name = HINTS[kind].attribute;
            const IrValue *value = starts_with(attribute->name, name)
                                       ? hinted_value(checker->base.event, attribute->name + strlen(name))
                                       : NULL;
            if (value && !repeats_hint(op, attribute))
                check_hint(checker, kind, value, attribute->integers);
        }
    }
}
