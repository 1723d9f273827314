/* Where a taint becomes a finding: in an address, a mask, a stored value or a branch. */
#include "tools/check/checker.h"

#include <math.h>

typedef struct {
    const char *role; /* such as "the address of " */
    Taint harmless;
    const int32_t *mask;
    enum { PADDING_HARMS, PADDING_IS_LOADED, PADDING_MASKS_STORE, PADDING_IS_STORED } padding;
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

static void report_use(Checker *checker, IrElement element, const Use *use, TaintKind kind, bool is_error) {
    const IrType *type = element.value->type;
    const Source *source =
        taint_first_member(checker, kind, taints_of(checker, element.value)[element.index]);
    Diagnostic *finding = (is_error ? checker_start_finding
                                    : checker_start_warning)(checker, TAINT_CAUSES[source->cause].finding);
    if (!finding)
        return;
    char text[200] = "";
    describe_use(checker, use, text, sizeof text);
    taint_explain(checker, kind, element, text, finding);
    if (type->kind == IR_BLOCK && type->count > 1) {
        checker_append_lane_name(finding->detail, sizeof finding->detail, type, element.index);
        text_append(finding->detail, sizeof finding->detail, " is the first that has it");
    }
    if (!is_error && source->cause == CAUSE_MASKED_OFF)
        diagnostic_add_detail(
            finding, "Triton's code for NVIDIA's GPUs makes such lanes 0, and here that changes nothing");
    checker_finish_finding(checker, element.index);
}

static bool leaves_memory_alone(Checker *checker, IrElement element, const uint64_t **addresses) {
    const Event *event = checker->base.event;
    const Element type = element.value->type->element;
    const int64_t lane = event_lane(event, element.value, element.index);
    if (ir_adds_atomically(event->op))
        return tensor_lane_as_number(type, false, lane) == 0;
    if (event->fault || ir_has_trait(event->op, IR_READS))
        return false;
    *addresses = *addresses ? *addresses : observer_addresses(&checker->base);
    return tensor_load(memory_at((*addresses)[element.index]), type) == lane;
}

/* For an element whose undefined part is padding, and has met no data yet. */
static bool padding_harms(Checker *checker, IrElement element, const Use *use, const uint64_t **addresses) {
    switch (use->padding) {
    case PADDING_IS_LOADED: return checker->base.event->fault != NULL;
    case PADDING_MASKS_STORE: return event_lane(checker->base.event, element.value, element.index) != 0;
    case PADDING_IS_STORED: return !leaves_memory_alone(checker, element, addresses);
    case PADDING_HARMS: break;
    }
    return true;
}

typedef enum { USE_FINE, USE_WARNS, USE_FAILS } UseVerdict;

static UseVerdict judge_use(Checker *checker, IrElement element, TaintKind kind, const Use *use,
                            const uint64_t **addresses) {
    const Source *source = source_of(checker, kind, taints_of(checker, element.value)[element.index]);
    if (source->cause == CAUSE_PADDING)
        return USE_FINE;
    if (source->harm == HARM_PENDING)
        return padding_harms(checker, element, use, addresses) ? USE_FAILS : USE_WARNS;
    return source->harm == HARM_DONE && (kind != TAINT_SUSPECT || source->cause == CAUSE_BAD_DIVISION)
               ? USE_FAILS
               : USE_WARNS;
}

/* Within an element, the first error explains the later kinds: a NaN made of garbage is not news. Returns
 * whether there is an error. */
static bool check_use(Checker *checker, const IrValue *value, Use use) {
    const Taint *taints = taints_of(checker, value);
    const uint32_t count = taints ? ir_element_count(value) : 0;
    Taint any = 0, judged = 0;
    for (uint32_t i = 0; i < count; i++)
        any |= taints[i] & ~use.harmless & (use.mask ? (Taint)use.mask[i] : ~0U);
    uint32_t first[USE_FAILS + 1][TAINT_KINDS] = {0}; /* elements, plus 1 */
    const uint64_t *addresses = NULL;
    for (uint32_t i = 0; any && i < count; i++) {
        const Taint own = use.mask && !use.mask[i] ? 0 : taints[i] & ~use.harmless;
        if (own == judged && !padding_is_pending(checker, own))
            continue;
        judged = own;
        UseVerdict verdict = USE_FINE;
        for (TaintKind kind = 0; kind < TAINT_KINDS && verdict != USE_FAILS; kind++) {
            verdict = own & taint_of_kind(kind)
                          ? judge_use(checker, (IrElement){value, i}, kind, &use, &addresses)
                          : USE_FINE;
            first[verdict][kind] = first[verdict][kind] ? first[verdict][kind] : i + 1;
        }
    }
    bool fails = false;
    for (TaintKind kind = 0; any && kind < TAINT_KINDS; kind++) {
        const uint32_t failing = first[USE_FAILS][kind], shown = failing ? failing : first[USE_WARNS][kind];
        if (shown)
            report_use(checker, (IrElement){value, shown - 1}, &use, kind, failing);
        fails |= failing != 0;
    }
    return fails;
}

static bool is_per_lane(const AccessSite *site, const IrValue *operand) {
    return operand->type->kind == IR_BLOCK && operand->type->count == site->block->count;
}

bool check_taints_of_access(Checker *checker, const int32_t *mask) {
    const AccessSite *site = checker->base.event->site;
    const bool writes = ir_has_trait(site->op, IR_WRITES);
    const Taint nan = taint_of_kind(TAINT_NAN);
    bool is_spoilt = site->mask && check_use(checker, site->mask,
                                             (Use){"the mask of ", nan, NULL,
                                                   writes ? PADDING_MASKS_STORE : PADDING_IS_LOADED});
    EACH (operand, site->op->operands) {
        const bool has_lanes = is_per_lane(site, *operand);
        if (is_spoilt || *operand == site->mask)
            continue;
        if (is_address_or_mask(site, *operand))
            is_spoilt = check_use(checker, *operand,
                                  (Use){"the address of ", nan, has_lanes ? mask : NULL,
                                        has_lanes && !writes ? PADDING_IS_LOADED : PADDING_HARMS});
        else if (writes)
            check_use(
                checker, *operand,
                (Use){"", taint_of_kind(TAINT_WRAPPED), mask, has_lanes ? PADDING_IS_STORED : PADDING_HARMS});
    }
    return is_spoilt;
}

void taint_loaded_through_padding(Checker *checker, const int32_t *mask) {
    const AccessSite *site = checker->base.event->site;
    const Taint undefined = taint_of_kind(TAINT_UNDEFINED);
    EACH (operand, site->op->operands) {
        const Taint *taints = is_address_or_mask(site, *operand) && is_per_lane(site, *operand)
                                  ? taints_of(checker, *operand)
                                  : NULL;
        for (uint32_t i = 0; taints && i < site->block->count; i++) {
            if ((mask && !mask[i]) || !padding_is_pending(checker, taints[i]))
                continue;
            Taint *out = taint_open(checker, ir_result(site->op)) + i;
            *out |= *out & undefined ? 0 : taints[i] & undefined;
        }
    }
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
    Diagnostic *finding = last > largest - step ? checker_start_finding(checker, "overflow") : NULL;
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

typedef struct {
    Checker *checker;
    const void *terms;
} AtomicSum;

static void find_opposite_infinities(void *context, MemoryRun run) {
    const AtomicSum *sum = context;
    Checker *checker = sum->checker;
    const AccessSite *site = checker->base.event->site;
    const Element element = site->block->element;
    for (uint32_t i = 0; i < run.count; i++) {
        const double term =
            lane_to_double(element, read_lane(sum->terms, run.index + i, lane_bytes(element)));
        const char *memory = memory_at(run.address + (uint64_t)i * ELEMENTS[element].bytes);
        Diagnostic *finding = isinf(term) && lane_to_double(element, tensor_load(memory, element)) == -term
                                  ? checker_start_finding(checker, "nan")
                                  : NULL;
        if (!finding)
            continue;
        const Launch *launch = checker->base.launch;
        const uint32_t buffer = launch_buffer_of_address(launch, site->provenance, run.address);
        text_append(finding->message, sizeof finding->message, "an atomic add makes a NaN in ");
        tensor_append_element_name(finding->message, sizeof finding->message, launch, buffer,
                                   (size_t)(memory - launch->buffers[buffer].start), site->provenance);
        diagnostic_add_detail(finding, "it adds %g to %g", term, -term);
        checker_finish_finding(checker, run.index + i);
    }
}

static bool has_infinity(const void *lanes, uint32_t count, Element element) {
    int found = 0;
    const uint32_t doubles = element == ELEMENT_F64 ? count : 0;
    for (uint32_t i = 0; i < doubles; i++)
        found |= fabs(((const double *)lanes)[i]) == INFINITY;
    for (uint32_t i = 0; i < count - doubles; i++)
        found |= fabsf(((const float *)lanes)[i]) == INFINITY;
    return found;
}

void check_atomic_sum(Checker *checker) {
    const AccessSite *site = checker->base.event->site;
    if (!ir_adds_atomically(site->op) || !element_is_float(site->block->element))
        return;
    AtomicSum sum = {checker, observer_lanes(&checker->base, site->data)};
    if (!has_infinity(sum.terms, site->block->count, site->block->element))
        return;
    checker->base.is_done |= checker->trial != NULL; /* another thread may be adding the opposite one */
    event_each_run(checker->base.event, find_opposite_infinities, &sum);
}
