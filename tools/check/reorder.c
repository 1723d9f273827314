/* Atomics keep programs from racing, but not from coming in any order. Running them backwards shows whether
 * the results depend on it. Sums of floats, which may happen to agree, are found in conflicts.c. */
#include "tools/check/rerun.h"

#include <math.h>

/* An atomic whose effect does not commute, or that tells a program who came before it. */
static bool sees_order(const IrRegion *region, const IrOp *atomic) {
    if (atomic->code == IR_ATOMIC_CAS || ir_choice(atomic, "kind", IR_ATOMIC_KINDS) == IR_ATOMIC_EXCHANGE)
        return true;
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            EACH (operand, (*op)->operands)
                if (*operand == ir_result(atomic))
                    return true;
            EACH (inner, (*op)->regions)
                if (sees_order(*inner, atomic))
                    return true;
        }
    }
    return false;
}

static bool is_suspect(const Plan *plan, const AccessSite *site) {
    return (site->op->code == IR_ATOMIC_RMW || site->op->code == IR_ATOMIC_CAS) &&
           sees_order(&plan_function(plan)->body, site->op);
}

bool check_sees_order(const Plan *plan) {
    const AccessSites sites = plan_sites(plan);
    EACH (site, sites)
        if (is_suspect(plan, *site))
            return true;
    return false;
}

bool check_may_reorder(const Launch *launch, const Plan *plan) {
    return finding_kind_is_on(launch->session, "atomic-order") && launch_programs(launch) > 1 &&
           check_runs_whole_grid(launch) && check_sees_order(plan);
}

/* Programs differ in nothing but their ids, so trading those changes their order. */
static void count_backwards(void *self) {
    Observer *observer = self;
    const Event *event = observer->event;
    if (event->kind != EVENT_AFTER_OP || event->op->code != IR_PROGRAM_ID)
        return;
    const int axis = ir_choice(event->op, "axis", IR_GRID_AXES);
    uint32_t *id = observer_scratch(observer, 1);
    *id = observer->launch->grid[axis] - 1 - event->program[axis];
    event_overwrite(event, ir_result(event->op), id);
}

static bool differs_at_all(Element element, double plain, double other, double largest) {
    (void)element, (void)largest;
    return !isnan(plain) || !isnan(other);
}

static void report(const Launch *launch, const Plan *plan, const Deviation *deviation) {
    Diagnostic finding;
    diagnostic_set(&finding, SEVERITY_WARNING, "atomic-order", NULL,
                   "`%s` depends on the order in which programs reach this atomic",
                   launch_name(launch, deviation->argument));
    const AccessSites sites = plan_sites(plan);
    EACH (site, sites) {
        const Location *location = (*site)->op->location;
        if (is_suspect(plan, *site) && !finding.location)
            finding.location = location;
        else if (is_suspect(plan, *site) && !checker_shows_line(&finding, location))
            diagnostic_add_note(&finding, location, "or this one");
    }
    check_describe_deviation(launch, deviation, "if they run backwards", &finding);
    diagnostic_add_detail(&finding, "help: for results that repeat, work out each program's place from its "
                                    "id, as with a cumsum of counts");
    if (!finding_is_ignored(launch->session, launch->kernel, &finding))
        session_announce(launch->session, launch->kernel, &finding, 1);
}

bool check_reordering(Rerun *rerun, const Plan *plan, Diagnostic *error) {
    static const ObserverKind kind = {.hear = count_backwards};
    Observer observer;
    Deviation deviation;
    const bool ok = observer_start(&observer, &kind, rerun->launch, plan, error) &&
                    check_deviation(rerun, &observer, differs_at_all, &deviation, error);
    observer_release(&observer);
    if (ok && deviation.count)
        report(rerun->launch, plan, &deviation);
    return ok;
}
