/* Words for where a taint came from, with the values of a lane that matters. */
#include "tools/check/checker.h"

static const char *symbol_of(IrOpcode code) {
    static const char *const symbols[IR_OPCODE_COUNT] = {
        [IR_ADDI] = "+",  [IR_ADDF] = "+",   [IR_SUBI] = "-",   [IR_SUBF] = "-",
        [IR_MULI] = "*",  [IR_MULF] = "*",   [IR_DIVSI] = "//", [IR_DIVUI] = "//",
        [IR_DIVF] = "/",  [IR_REMSI] = "%",  [IR_REMUI] = "%",  [IR_REMF] = "%",
        [IR_SHLI] = "<<", [IR_SHRSI] = ">>", [IR_SHRUI] = ">>", [IR_PRECISE_DIVF] = "/"};
    return symbols[code];
}

/* One lane of a single source, and what it reaches. */
typedef struct {
    const Checker *checker;
    const Source *source;
    const int64_t *quoted;
    const char *use;
    Diagnostic *finding;
} Witness;

static bool is_unsigned(const Source *source) {
    const IrOpcode code = source->op->code;
    return source->cause == CAUSE_UNSIGNED_WRAP || source->cause == CAUSE_BELOW_ZERO || code == IR_DIVUI ||
           code == IR_REMUI || code == IR_SHRUI;
}

static const char *describe_whole(const Source *source) {
    if (source->cause != CAUSE_NAN)
        return source->op->code == IR_DOT ? "a dot" : "a sum";
    return source->op->code == IR_DOT ? "a dot that multiplies infinity by 0, or adds opposite infinities"
                                      : "values that are not NaN";
}

/* Such as "-inf - -inf" or "sqrt(-1.0)". */
static void append_example(char *text, size_t size, const Witness *w) {
    const IrOp *op = w->source->op;
    const char *symbol = symbol_of(op->code),
               *name = op->code == IR_EXTERN ? ir_text(op, "symbol") : strchr(ir_name(op), '.') + 1;
    if (ir_family(op) != IR_ELEMENTWISE) {
        text_append(text, size, "%s", describe_whole(w->source));
        return;
    }
    const bool is_call = !symbol && !ir_has_trait(op, IR_CONVERTS);
    if (is_call)
        text_append(text, size, "%s(", starts_with(name, "__nv_") ? name + strlen("__nv_") : name);
    for (uint32_t i = 0; i < MIN(op->operands.count, (uint32_t)MAX_QUOTED_OPERANDS); i++) {
        if (i)
            text_append(text, size, symbol ? " %s " : ", ", symbol);
        tensor_append_lane(text, size, ir_operand(op, i)->type->element, is_unsigned(w->source),
                           w->quoted[i]);
    }
    if (is_call)
        text_append(text, size, ")");
}

/* The first source gives the message. */
static void say(const Witness *w, const char *subject) {
    if (!*w->finding->message)
        text_append(w->finding->message, sizeof w->finding->message, "%s reaches %s", subject, w->use);
}

static void explain_masked_off(const Witness *w) {
    const IrOp *op = w->source->op;
    if (ir_operand(op, 0)->type->kind == IR_BLOCK_POINTER) {
        say(w, "the undefined padding of a block");
        diagnostic_add_note(w->finding, op->location,
                            "loads past the tensor's edge; give it padding_option=\"zero\"");
    } else {
        say(w, "a masked-off lane, whose value is undefined,");
        diagnostic_add_note(w->finding, op->location, "masks it off%s",
                            op->code == IR_LOAD ? "; give this load an `other`" : "");
    }
}

static void explain_never_written(const Witness *w) {
    char element[200] = "";
    tensor_append_element_name(element, sizeof element, w->checker->base.launch, (uint32_t)w->quoted[0],
                               (size_t)w->quoted[1], (int)w->quoted[2]);
    say(w, "memory that nothing has written");
    diagnostic_add_note(w->finding, w->source->op->location, "loads %s, which was allocated without values",
                        element);
}

static void explain_past_shape(const Witness *w) {
    say(w, "an element beyond a block pointer's shape");
    diagnostic_add_note(w->finding, w->source->op->location,
                        "loads index %lld of %lld along axis %d, which `boundary_check` leaves out",
                        (long long)w->quoted[1], (long long)w->quoted[2], (int)w->quoted[0]);
}

static void explain_arithmetic(const Witness *w) {
    const IrOp *op = w->source->op;
    const Element element = ir_result(op)->type->element;
    char example[160] = "", type[40], subject[100];
    append_example(example, sizeof example, w);
    snprintf(type, sizeof type, "%s%s", is_unsigned(w->source) ? "u" : "", ELEMENTS[element].user_name);
    const Cause cause = w->source->cause;
    if (cause == CAUSE_NAN) {
        say(w, "a NaN that the kernel made");
        diagnostic_add_note(w->finding, op->location, "makes it from %s", example);
    } else if (cause == CAUSE_BAD_DIVISION || cause == CAUSE_LONG_SHIFT) {
        const char *division = w->quoted[1] ? "the result of a division that overflows"
                                            : "the result of an integer division by zero";
        say(w, ir_has_trait(op, IR_SHIFTS) ? "the result of a shift by the type's width or more" : division);
        diagnostic_add_note(w->finding, op->location, "has %s in %s", example, type);
    } else if (cause == CAUSE_INFINITY) {
        snprintf(subject, sizeof subject, "finite numbers overflow %s, and the result", type);
        say(w, subject);
        diagnostic_add_note(w->finding, op->location,
                            "has %s, which is infinite in %s; help: compute it in float32", example, type);
    } else if (cause == CAUSE_NEGATIVE_QUOTIENT) {
        say(w, "a quotient that is rounded toward zero, unlike Python's,");
        diagnostic_add_note(w->finding, op->location, "has %s; help: make the dividend non-negative first",
                            example);
    } else {
        snprintf(subject, sizeof subject, "%s arithmetic wrapped, and the result", type);
        say(w, subject);
        diagnostic_add_note(w->finding, op->location, "has %s, which does not fit in %s%s", example, type,
                            element < ELEMENT_I64 && op->code != IR_TRUNCI
                                ? "; first widen an operand with .to(tl.int64)"
                                : "");
    }
}

static void explain_address(const Witness *w) {
    say(w, "a part of an address, which differs from run to run,");
    diagnostic_add_note(w->finding, w->source->op->location,
                        "makes a number of the pointer; help: tl.load reads what it points to");
}

static void explain_summed_padding(const Witness *w) {
    const Source *load = &w->checker->sources[TAINT_UNDEFINED].items[w->source->evidence[0][0]];
    say(w, "a sum with masked-off lanes that are no longer zero");
    diagnostic_add_note(w->finding, w->source->op->location,
                        "adds them up; help: clear them first, with tl.where(mask, value, 0)");
    if (!checker_shows_line(w->finding, load->op->location))
        diagnostic_add_note(w->finding, load->op->location, "masks them off");
}

static void (*const EXPLANATIONS[CAUSE_COUNT])(const Witness *) = {
    [CAUSE_MASKED_OFF] = explain_masked_off,         [CAUSE_PADDING] = explain_masked_off,
    [CAUSE_NEVER_WRITTEN] = explain_never_written,   [CAUSE_PAST_SHAPE] = explain_past_shape,
    [CAUSE_SIGNED_WRAP] = explain_arithmetic,        [CAUSE_UNSIGNED_WRAP] = explain_arithmetic,
    [CAUSE_BELOW_ZERO] = explain_arithmetic,         [CAUSE_NAN] = explain_arithmetic,
    [CAUSE_BAD_DIVISION] = explain_arithmetic,       [CAUSE_LONG_SHIFT] = explain_arithmetic,
    [CAUSE_INFINITY] = explain_arithmetic,           [CAUSE_NEGATIVE_QUOTIENT] = explain_arithmetic,
    [CAUSE_SUMMED_PADDING] = explain_summed_padding, [CAUSE_ADDRESS] = explain_address};

static bool has_member(const Checker *checker, TaintKind kind, IrElement element, uint32_t member) {
    const Taint *taints = taints_of(checker, element.value);
    return taints && taints[element.index] & taint_of_kind(kind) &&
           source_has_member(source_of(checker, kind, taints[element.index]), member);
}

/* The operand's element that gave this one its taint; or one with no value. */
static IrElement tainted_by(const Checker *checker, TaintKind kind, IrElement element, uint32_t member) {
    const IrOp *op = element.value->definition;
    for (uint32_t i = 0; op && ir_family(op) != IR_CONTROL && i < op->operands.count; i++) {
        const IrElements line =
            taints_of(checker, ir_operand(op, i)) ? ir_sources(element, i) : (IrElements){0};
        for (uint32_t k = 0; k < line.count; k++) {
            const IrElement source = {line.first.value, line.first.index + k * line.step};
            if (has_member(checker, kind, source, member))
                return source;
        }
    }
    return (IrElement){0};
}

/* Each value still has its latest taints, so they lead back to the lane, unless control flow has passed it
 * on. */
static uint32_t lane_behind(const Checker *checker, TaintKind kind, IrElement element, uint32_t member) {
    const Source *source = &checker->sources[kind].items[member];
    while (element.value && element.value->definition != source->op)
        element = tainted_by(checker, kind, element, member);
    return element.value ? element.index : source->usual_lane;
}

void taint_explain(const Checker *checker, TaintKind kind, IrElement element, const char *use,
                   Diagnostic *finding) {
    const Source *meeting = source_of(checker, kind, taints_of(checker, element.value)[element.index]);
    for (uint32_t i = 0; i < checker->sources[kind].count; i++) {
        const Source *source = &checker->sources[kind].items[i];
        if (!source_has_member(meeting, i) ||
            (*finding->message && checker_shows_line(finding, source->op->location)))
            continue;
        EXPLANATIONS[source->cause](&(Witness){
            checker, source, source->evidence[lane_behind(checker, kind, element, i)], use, finding});
    }
}
