/* A GPU's compiler fuses a product into the sum that takes it, and so skips a rounding. Where the sum
 * cancels, that can change a result altogether. */
#include "tools/check/rerun.h"

#include <math.h>

/* A sum, and the lane that fusing moved the most. */
typedef struct {
    const IrOp *op;
    double rounded, fused;
} FusedSum;

typedef struct {
    Observer base;
    const IrOp *only; /* the one sum to fuse; NULL for all */
    LIST(FusedSum) sums;
} Fuser;

/* The product that a value is a copy of, or NULL. */
static const IrOp *product_behind(const IrValue *value) {
    const IrOp *op = value->definition;
    if (op && ir_family(op) == IR_MOVE && op->operands.count == 1)
        return product_behind(ir_operand(op, 0));
    return op && op->code == IR_MULF ? op : NULL;
}

static bool takes_product(const IrOp *op) {
    return (op->code == IR_ADDF || op->code == IR_SUBF) &&
           (product_behind(ir_operand(op, 0)) || product_behind(ir_operand(op, 1)));
}

static bool is_while(const IrOp *op) { return op->code == IR_WHILE; }

/* A loop that waits for numbers to converge might never end with other ones. */
bool check_may_fuse(const Launch *launch, const Plan *plan) {
    const IrRegion *body = &plan_function(plan)->body;
    if (!finding_kind_is_on(launch->session, "fusion") || !ir_has_op(body, takes_product) ||
        ir_has_op(body, is_while))
        return false;
    const char *text = launch->kernel->compiler_options;
    json_t *options = text ? json_loads(text, 0, NULL) : NULL;
    const bool is_enabled = !json_is_false(json_object_get(options, "enable_fp_fusion"));
    json_decref(options);
    return is_enabled;
}

static FusedSum *record_of(Fuser *fuser, const IrOp *op) {
    EACH (sum, fuser->sums)
        if (sum->op == op)
            return sum;
    PUSH(&fuser->base.arena, fuser->sums, (FusedSum){op});
    return &LAST(fuser->sums);
}

/* It counts for more, the more the sum has cancelled. */
static double shift_of(const FusedSum *sum) {
    if (isnan(sum->fused) != isnan(sum->rounded))
        return INFINITY;
    const double distance = fabs(sum->fused - sum->rounded);
    return distance > 0 ? distance * distance / (fabs(sum->fused) + fabs(sum->rounded)) : 0;
}

static void fuse(void *self) {
    Fuser *fuser = self;
    Observer *base = &fuser->base;
    const IrOp *op = base->event->op;
    if (base->event->kind != EVENT_AFTER_OP || !takes_product(op) || (fuser->only && fuser->only != op))
        return;
    const uint32_t side = !product_behind(ir_operand(op, 0));
    const IrOp *product = product_behind(ir_operand(op, side));
    const double *left = observer_numbers(base, ir_operand(product, 0)),
                 *right = observer_numbers(base, ir_operand(product, 1)),
                 *terms = observer_numbers(base, ir_operand(op, !side)),
                 signs[] = {1, op->code == IR_SUBF ? -1 : 1};
    double *sums = observer_numbers(base, ir_result(op));
    const bool is_wide = ir_result(op)->type->element == ELEMENT_F64; /* narrower products fit in a double */
    FusedSum *record = record_of(fuser, op);
    for (uint32_t i = 0; i < ir_result(op)->type->count; i++) {
        IrElement from = {ir_operand(op, side), i};
        while (from.value->definition != product)
            from = ir_moved_from(from);
        const double a = signs[side] * left[from.index], b = right[from.index], c = signs[!side] * terms[i];
        const FusedSum lane = {op, sums[i], is_wide ? fma(a, b, c) : a * b + c};
        if (shift_of(&lane) > shift_of(record))
            *record = lane;
        sums[i] = lane.fused;
    }
    observer_overwrite(base, ir_result(op), sums);
}

/* A tie may move a float of 8 bits by a step, and a result that should be 0 may be a small remainder. */
static bool differs_wildly(Element element, double plain, double other, double largest) {
    const double share = MAX(0.05, 3 * ELEMENTS[element].unit_roundoff), remainder = 1e-3;
    return element_is_float(element) && isfinite(plain) &&
           !(fabs(plain - other) <= MAX(share * largest, remainder));
}

static void report(const Rerun *rerun, const FusedSum *sum, const Deviation *deviation) {
    const Launch *launch = rerun->launch;
    Diagnostic finding;
    diagnostic_set(&finding, SEVERITY_WARNING, "fusion", sum->op->location,
                   "`%s` depends wildly on whether a product is fused into this %s",
                   launch_name(launch, deviation->argument), sum->op->code == IR_SUBF ? "difference" : "sum");
    diagnostic_add_detail(&finding, "it gives %.6g if the product is rounded first, and %.6g if not",
                          sum->rounded, sum->fused);
    check_describe_deviation(launch, deviation, "with fusion", &finding);
    diagnostic_add_detail(&finding, "help: a GPU fuses by default; launch with enable_fp_fusion=False, or "
                                    "subtract before you multiply");
    if (!finding_is_ignored(launch->session, launch->kernel, &finding))
        session_announce(launch->session, launch->kernel, &finding, 1);
}

/* Takes the sum that moved the most out of the list. */
static FusedSum take_worst(Fuser *fuser) {
    FusedSum *worst = fuser->sums.items;
    EACH (sum, fuser->sums)
        worst = shift_of(sum) > shift_of(worst) ? sum : worst;
    const FusedSum taken = *worst;
    *worst = fuser->sums.items[--fuser->sums.count];
    return taken;
}

static bool run_fused(Rerun *rerun, const Plan *plan, Fuser *fuser, Deviation *deviation, Diagnostic *error) {
    static const ObserverKind kind = {.hear = fuse};
    return observer_start(&fuser->base, &kind, rerun->launch, plan, error) &&
           check_deviation(rerun, &fuser->base, differs_wildly, deviation, error);
}

/* Reports the first sum that does it alone, or else the one that moved the most. */
static bool blame(Rerun *rerun, const Plan *plan, Fuser *all, Deviation deviation, Diagnostic *error) {
    enum { MOST_TRIED = 8 };
    FusedSum culprit = {0};
    Deviation alone = {0};
    for (unsigned i = 0; !alone.count && all->sums.count && i < MOST_TRIED; i++) {
        const FusedSum suspect = take_worst(all);
        Fuser one = {.only = suspect.op};
        const bool ok = run_fused(rerun, plan, &one, &alone, error);
        observer_release(&one.base);
        if (!ok)
            return false;
        culprit = alone.count || !i ? suspect : culprit;
    }
    if (culprit.op)
        report(rerun, &culprit, alone.count ? &alone : &deviation);
    return true;
}

bool check_fusion(Rerun *rerun, const Plan *plan, Diagnostic *error) {
    PlanSettings settings = *plan_settings(plan);
    settings.disabled |= FAST_REUSE | FAST_FUSION; /* a product's operands must last until the sum */
    const Plan *keeping = observer_plan(rerun->launch, false, settings, error);
    if (!keeping)
        return false;
    Fuser all = {0};
    Deviation deviation;
    const bool ok = run_fused(rerun, keeping, &all, &deviation, error) &&
                    (!deviation.count || blame(rerun, keeping, &all, deviation, error));
    observer_release(&all.base);
    return ok;
}
