/* Where a taint becomes a finding: in an address, a mask, a stored value or a branch. */
#include "tools/check/checker.h"

const char *const TAINT_FINDINGS[TAINT_KINDS] = {"uninitialized", "overflow", "nan", "division-by-zero"};

static const char *symbol_of(IrOpcode code) {
    static const char *const symbols[IR_OPCODE_COUNT] = {
        [IR_ADDI] = "+",  [IR_ADDF] = "+",   [IR_SUBI] = "-",   [IR_SUBF] = "-",
        [IR_MULI] = "*",  [IR_MULF] = "*",   [IR_DIVSI] = "//", [IR_DIVUI] = "//",
        [IR_DIVF] = "/",  [IR_REMSI] = "%",  [IR_REMUI] = "%",  [IR_REMF] = "%",
        [IR_SHLI] = "<<", [IR_SHRSI] = ">>", [IR_SHRUI] = ">>", [IR_PRECISE_DIVF] = "/"};
    return symbols[code];
}

/* Such as "-inf - -inf" or "sqrt(-1.0)". */
static void append_example(char *text, size_t size, const Source *source) {
    const IrOp *op = source->op;
    const char *symbol = symbol_of(op->code),
               *name = op->code == IR_EXTERN ? ir_text(op, "symbol") : strchr(ir_name(op), '.') + 1;
    if (ir_family(op) != IR_ELEMENTWISE) {
        text_append(text, size, "%s",
                    op->code == IR_DOT ? "a dot that multiplies infinity by 0, or adds opposite infinities"
                    : element_is_float(ir_result(op)->type->element) ? "values that are not NaN"
                                                                     : "a sum");
        return;
    }
    if (!symbol && op->code != IR_TRUNCI)
        text_append(text, size, "%s(", starts_with(name, "__nv_") ? name + strlen("__nv_") : name);
    for (uint32_t i = 0; i < MIN(op->operands.count, 3U); i++) {
        if (i)
            text_append(text, size, symbol ? " %s " : ", ", symbol);
        tensor_append_lane(text, size, ir_operand(op, i)->type->element, source->cause != CAUSE_ARITHMETIC,
                           source->operands[i]);
    }
    if (!symbol && op->code != IR_TRUNCI)
        text_append(text, size, ")");
}

static void explain_undefined(const Checker *checker, const Source *source, Diagnostic *finding,
                              const char *use) {
    char element[200] = "";
    if (source->cause == CAUSE_NEVER_WRITTEN) {
        tensor_append_element_name(element, sizeof element, checker->base.launch,
                                   (uint32_t)source->operands[0], (size_t)source->operands[1],
                                   (int)source->operands[2]);
        text_append(finding->message, sizeof finding->message, "memory that nothing has written reaches %s",
                    use);
        diagnostic_add_note(finding, source->op->location, "loads %s, which was allocated without values",
                            element);
    } else if (ir_operand(source->op, 0)->type->kind == IR_BLOCK_POINTER) {
        text_append(finding->message, sizeof finding->message, "the undefined padding of a block reaches %s",
                    use);
        diagnostic_add_note(finding, source->op->location,
                            "loads past the tensor's edge; give it padding_option=\"zero\"");
    } else {
        text_append(finding->message, sizeof finding->message,
                    "a masked-off lane, whose value is undefined, reaches %s", use);
        diagnostic_add_note(finding, source->op->location, "masks it off%s",
                            source->op->code == IR_LOAD ? "; give this load an `other`" : "");
    }
}

static void explain(const Checker *checker, TaintKind kind, const Source *source, Diagnostic *finding,
                    const char *use) {
    if (kind == TAINT_UNDEFINED) {
        explain_undefined(checker, source, finding, use);
        return;
    }
    const Element element = ir_result(source->op)->type->element;
    const char *sign = source->cause != CAUSE_ARITHMETIC ? "u" : "", *type = ELEMENTS[element].user_name;
    char example[160] = "";
    append_example(example, sizeof example, source);
    if (kind == TAINT_WRAPPED) {
        text_append(finding->message, sizeof finding->message,
                    "%s%s arithmetic wrapped, and the result reaches %s", sign, type, use);
        diagnostic_add_note(finding, source->op->location, "has %s, which does not fit in %s%s%s", example,
                            sign, type,
                            element < ELEMENT_I64 && source->op->code != IR_TRUNCI
                                ? "; first widen an operand with .to(tl.int64)"
                                : "");
    } else if (kind == TAINT_NAN) {
        text_append(finding->message, sizeof finding->message, "a NaN that the kernel made reaches %s", use);
        diagnostic_add_note(finding, source->op->location, "makes it from %s", example);
    } else {
        const bool is_shift = ir_has_trait(source->op, IR_SHIFTS);
        text_append(finding->message, sizeof finding->message, "the result of %s reaches %s",
                    is_shift ? "a shift by the type's width or more" : "an integer division by zero", use);
        diagnostic_add_note(finding, source->op->location, "has %s in %s", example, type);
    }
}

/* The earliest of the sources that met gives the message, and each line among the others a note. */
static void explain_all(const Checker *checker, TaintKind kind, const Source *meeting, Diagnostic *finding,
                        const char *use) {
    for (uint32_t i = 0; i < checker->sources[kind].count; i++) {
        const Source *source = &checker->sources[kind].items[i];
        const size_t length = strlen(finding->message);
        if (!(meeting->members[i / 64] >> i % 64 & 1) ||
            (length && checker_shows_line(finding, source->op->location)))
            continue;
        explain(checker, kind, source, finding, use);
        if (length)
            finding->message[length] = '\0';
    }
}

typedef struct {
    const char *role; /* such as "the address of" */
    Taint harmless;
    const int32_t *mask;
} Use;

static void describe_use(const Checker *checker, const Use *use, char *text, size_t size) {
    const Event *event = checker->base.event;
    text_append(text, size, "%s", use->role);
    if (event->kind != EVENT_ACCESS)
        return;
    const bool reads = ir_has_trait(event->op, IR_READS), writes = ir_has_trait(event->op, IR_WRITES);
    text_append(text, size, "%s", !writes ? "a load" : reads ? "an atomic update" : "a store");
    if (event->site->provenance >= 0)
        text_append(text, size, " %s `%s`",
                    !writes ? "from"
                    : reads ? "of"
                            : "to",
                    launch_name(checker->base.launch, (uint32_t)event->site->provenance));
}

static void report_use(Checker *checker, const IrValue *value, const Use *use, TaintKind kind) {
    const Taint *taints = taints_of(checker, value);
    Diagnostic *finding = checker_start_finding(checker, TAINT_FINDINGS[kind]);
    if (!finding)
        return;
    uint32_t index = 0;
    while (!(taints[index] & taint_of_kind(kind)) || (use->mask && !use->mask[index]))
        index++;
    char text[200] = "";
    describe_use(checker, use, text, sizeof text);
    explain_all(checker, kind, source_of(checker, kind, taints[index]), finding, text);
    if (value->type->kind == IR_BLOCK && value->type->count > 1) {
        checker_append_lane_name(finding->detail, sizeof finding->detail, value->type, index);
        text_append(finding->detail, sizeof finding->detail, " is the first that has it");
    }
    checker_finish_finding(checker, index);
}

/* Within an element, the first kind explains the later ones: a NaN made of garbage is not news. */
static bool check_use(Checker *checker, const IrValue *value, Use use) {
    const Taint *taints = taints_of(checker, value);
    const uint32_t count = !taints ? 0 : value->type->kind == IR_BLOCK ? value->type->count : 1;
    Taint first_bits = 0;
    for (uint32_t i = 0; i < count; i++) {
        const Taint own = taints[i] & ~use.harmless & (use.mask ? (Taint)use.mask[i] : ~0U);
        first_bits |= own & (0 - own);
    }
    for (TaintKind kind = 0; kind < TAINT_KINDS; kind++)
        if (first_bits & taint_of_kind(kind))
            report_use(checker, value, &use, kind);
    return first_bits;
}

bool check_taints_of_access(Checker *checker, const int32_t *mask) {
    const AccessSite *site = checker->base.event->site;
    const Taint nan = taint_of_kind(TAINT_NAN);
    bool is_spoilt = site->mask && check_use(checker, site->mask, (Use){"the mask of ", nan, NULL});
    EACH (operand, site->op->operands) {
        const bool is_per_lane =
            (*operand)->type->kind == IR_BLOCK && (*operand)->type->count == site->block->count;
        if (is_spoilt || *operand == site->mask)
            continue;
        if (is_address_or_mask(site, *operand))
            is_spoilt =
                check_use(checker, *operand, (Use){"the address of ", nan, is_per_lane ? mask : NULL});
        else if (ir_has_trait(site->op, IR_WRITES))
            check_use(checker, *operand, (Use){"", taint_of_kind(TAINT_WRAPPED), mask});
    }
    return is_spoilt;
}

/* A GPU steps the counter in its own width before it tests it, so one that wraps passes the test again. */
static void check_last_step(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    const ElementInfo *type = &ELEMENTS[ir_operand(op, 0)->type->element];
    const int64_t start = event_lane(checker->base.event, ir_operand(op, 0), 0),
                  end = event_lane(checker->base.event, ir_operand(op, 1), 0),
                  step = event_lane(checker->base.event, ir_operand(op, 2), 0),
                  largest = INT64_MAX >> (64 - type->bits);
    if (start >= end || step <= 0 || end - 1 <= largest - step || ir_attribute(op, "unsigned"))
        return;
    const int64_t last = end - 1 - (int64_t)(((uint64_t)end - 1 - (uint64_t)start) % (uint64_t)step);
    Diagnostic *finding =
        last > largest - step ? checker_start_finding(checker, TAINT_FINDINGS[TAINT_WRAPPED]) : NULL;
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message,
                "this loop's %s counter wraps before it reaches %lld", type->user_name, (long long)end);
    diagnostic_add_detail(finding, "its last step is %lld + %lld", (long long)last, (long long)step);
    checker_finish_finding(checker, 0);
}

void check_taints_of_branch(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    if (op->code == IR_FOR) {
        bool is_spoilt = false;
        for (uint32_t i = 0; i < 3; i++)
            is_spoilt |= check_use(checker, ir_operand(op, i), (Use){.role = "the bounds of a loop"});
        if (!is_spoilt)
            check_last_step(checker);
    } else if (ir_has_trait(op, IR_BRANCHES) || op->code == IR_ASSERT) {
        const char *role = op->code == IR_CONDITION ? "the test of a loop"
                           : op->code == IR_ASSERT  ? "an assertion"
                                                    : "a branch";
        check_use(checker, ir_operand(op, 0),
                  (Use){role, op->code == IR_ASSERT ? taint_of_kind(TAINT_WRAPPED) : 0, NULL});
    }
}

void checker_report_update_of_unwritten(Checker *checker, uint32_t buffer, size_t byte, uint32_t index) {
    Diagnostic *finding = checker_start_finding(checker, TAINT_FINDINGS[TAINT_UNDEFINED]);
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "an atomic updates ");
    tensor_append_element_name(finding->message, sizeof finding->message, checker->base.launch, buffer, byte,
                               checker->base.event->site->provenance);
    text_append(finding->message, sizeof finding->message, ", which nothing has written");
    diagnostic_add_detail(finding, "it was allocated without values; allocate it with zeros");
    checker_finish_finding(checker, index);
}
