/* The first trial. It runs the launch nearly as `run` does, fused and in packs, and gives up at anything that
 * might lead to a finding. It follows one taint, that of masked-off lanes, which most right kernels have. */
#include "tools/check/screen.h"

#include "tools/check/claims.h"

#include <math.h>
#include <stdlib.h>

typedef struct Screener Screener;

typedef struct {
    uint8_t claim; /* 0 for none */
    /* A load that the checker need not hear of, but for a fault, a taint or a lane that it leaves undefined.
     */
    bool is_plain, may_leave_lanes;
} ScreenedSite;

/* A worker's checker for one plan. */
struct Screen {
    Screener *screener;
    Checker *checker;
    uint8_t *looks; /* by value id */
    ScreenedSite *sites;
};

/* One thread's */
struct Screener {
    _Alignas(CACHE_LINE_BYTES) Screen alone;
    Screen packed;
    Claims claims;
    Trial *trial;
    const Plan *plan;
    unsigned number;
    bool has_doubts;
};

/* Preparing */

static void list_looks(const Screen *screen, const IrRegion *region) {
    const Checker *checker = screen->checker;
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            unsigned looks = screen_looks_at(*op);
            if (looks & LOOK_FOR_WRAP &&
                (!(checker->use_flags[ir_result(*op)->id] & INDEXES) || checker_hides_wrapping(checker, *op)))
                looks &= ~LOOK_FOR_WRAP;
            if ((*op)->results.count)
                screen->looks[ir_result(*op)->id] = (uint8_t)looks;
            EACH (inner, (*op)->regions)
                list_looks(screen, *inner);
        }
    }
}

/* Whether each lane goes on to overwrite what it loads. Then the store's claim does for both. */
static bool is_overwritten(const AccessSite *load) {
    const IrValue *pointer = ir_operand(load->op, 0);
    bool is_later = false;
    EACH (op, ir_result(load->op)->block->ops) {
        if (is_later && (*op)->code == IR_STORE && pointer->type->kind == IR_BLOCK &&
            ir_operand(*op, 0) == pointer && ((*op)->operands.count < 3 || ir_operand(*op, 2) == load->mask))
            return true;
        is_later |= *op == load->op;
    }
    return false;
}

static unsigned claim_of(const Checker *checker, const AccessSite *site) {
    if (site->provenance < 0 ||
        !checker->conflicts->histories[checker->base.launch->arguments[site->provenance].buffer]->is_written)
        return 0;
    if (ir_has_trait(site->op, IR_WRITES))
        return ir_has_trait(site->op, IR_READS) ? CLAIM_UPDATE : CLAIM_WRITE;
    return is_overwritten(site) ? 0 : CLAIM_READ;
}

static ScreenedSite describe_site(const Checker *checker, const AccessSite *site) {
    const unsigned claim = claim_of(checker, site);
    const bool is_plain = !claim && screen_sees_filler_in_result(site->op) &&
                          ir_operand(site->op, 0)->type->kind == IR_BLOCK &&
                          checker_is_surely_placed(checker, site);
    return (ScreenedSite){(uint8_t)claim, is_plain, is_plain && checker_leaves_lanes_undefined(site->op)};
}

static void prepare(void *self) {
    Checker *checker = self;
    Screen *screen = checker->screen;
    const AccessSites sites = plan_sites(checker->base.plan);
    screen->looks = NEW_ARRAY(&checker->base.arena, uint8_t, plan_value_count(checker->base.plan));
    screen->sites = NEW_ARRAY(&checker->base.arena, ScreenedSite, sites.count);
    list_looks(screen, &plan_function(checker->base.plan)->body);
    EACH (site, sites)
        screen->sites[(*site)->number] = describe_site(checker, *site);
}

static bool open_screen(Screener *screener, Screen *screen, Launch *launch, const Plan *plan) {
    Checker *checker = checker_create(launch, plan, NULL, NULL, &(Diagnostic){0});
    *screen = (Screen){screener, checker};
    if (!checker)
        return false;
    checker->trial = screener->trial;
    checker->screen = screen;
    checker->is_packed = plan != screener->plan;
    checker->worker = screener->number;
    return observer_try(&checker->base, prepare);
}

/* An atomic must be a mere contribution, which no program reads back and whose order does not matter. */
static bool is_plain_access(const Checker *checker, const AccessSite *site) {
    const SyncKind sync = checker->conflicts->syncs[site->number];
    const IrOp *op = site->op;
    if (!sync.is_atomic)
        return true;
    return sync.plane == UPDATES && !sync.is_flag && !sync.is_local && op->code != IR_ATOMIC_CAS &&
           ir_choice(op, "kind", IR_ATOMIC_KINDS) != IR_ATOMIC_EXCHANGE &&
           !(op->results.count && checker->use_flags[ir_result(op)->id] & IS_USED);
}

static bool suits(const Checker *checker) {
    const AccessSites sites = plan_sites(checker->base.plan);
    EACH (site, sites)
        if (!is_plain_access(checker, *site))
            return false;
    return !checker->follows_provenance && !checker->checks_strides &&
           !ir_has_op(&plan_function(checker->base.plan)->body, checker_cuts_address);
}

/* Listening */

static bool stores_nan(Checker *checker, const int32_t *mask) {
    const IrValue *data = checker->base.event->site->data;
    if (!data || !element_is_float(data->type->element))
        return false;
    const Stored stored = event_value(checker->base.event, data);
    if (!checker->base.cpu->has_nan(stored.lanes, varying_lanes(stored.varying), stored.bytes))
        return false;
    const void *lanes = observer_lanes(&checker->base, data);
    for (uint32_t i = 0; i < data->type->count; i++)
        if ((!mask || mask[i]) &&
            isnan(lane_to_double(data->type->element, read_lane(lanes, i, stored.bytes))))
            return true;
    return false;
}

void screen_access(Checker *checker, const int32_t *mask) {
    const unsigned claim = checker->screen->sites[checker->base.event->site->number].claim;
    checker->base.is_done |= stores_nan(checker, mask);
    if (claim)
        claims_make(&checker->screen->screener->claims, checker, claim, mask);
}

/* What is not heard is not cleared, so a program that had taints must not leave them to the next. */
static void forget_taints(const Screen *screen, CheckedProgram *program) {
    for (uint32_t id = 0, count = plan_value_count(screen->checker->base.plan); id < count; id++)
        program->taints.of[id].is_set = false;
    program->is_tainted = false;
}

/* Returns whether all is still well. */
static bool hear_on(Screen *screen, const Event *event) {
    CheckedProgram *program = *event->state;
    bool needs_checker = program && program->is_tainted;
    switch (event->kind) {
    case EVENT_START:
        claims_start(&screen->screener->claims, screen->checker->is_packed);
        if (needs_checker)
            forget_taints(screen, program);
        return true;
    case EVENT_FINISH: claims_finish(&screen->screener->claims); return true;
    case EVENT_AFTER_OP: {
        const unsigned looks = event->op->results.count ? screen->looks[ir_result(event->op)->id] : 0;
        if (looks && !screen_clears_op(screen->checker, event, looks))
            return false;
        needs_checker |= looks & LOOK_AS_USUAL || event->op->code == IR_ASSUME;
        break;
    }
    case EVENT_BEFORE_OP: needs_checker |= event->op->code == IR_FOR; break;
    case EVENT_PASS: needs_checker |= event->op->attributes.count; break;
    case EVENT_ACCESS: {
        const ScreenedSite site = screen->sites[event->site->number];
        needs_checker |= !site.is_plain || event->fault || checker_is_news_of_mask(screen->checker, event) ||
                         (site.may_leave_lanes && !event_is_unmasked(event));
        break;
    }
    case EVENT_FAULT: needs_checker = true;
    }
    return !needs_checker || observer_hear(screen->checker, event);
}

/* Each thread makes its own checkers, as it first needs them. */
static bool hear(void *self, const Event *event) {
    Screener *screener = self;
    const Plan *plan = event_plan(event);
    Screen *screen = plan == screener->plan ? &screener->alone : &screener->packed;
    screener->has_doubts =
        screener->has_doubts ||
        (!screen->checker && !open_screen(screener, screen, screener->trial->launch, plan)) ||
        !hear_on(screen, event);
    return !screener->has_doubts;
}

/* Running */

static bool is_shared_chunk_safe(const void *context, uint32_t history, size_t chunk, uint64_t visitors) {
    const Screener *screeners = context;
    const size_t words = claims_words_per_chunk(screeners->alone.checker->conflicts->histories[history]);
    ClaimWord all[CHUNK_BYTES / 64] = {0};
    for (; visitors; visitors &= visitors - 1)
        if (!claims_join(all, screeners[log2_of(visitors)].claims.chunks[history][chunk], words))
            return false;
    return true;
}

static TrialOutcome run_screeners(Screener *screeners, LaunchParams params, Diagnostic *error) {
    const Trial *trial = screeners->trial;
    void *observers[OBSERVER_MOST_THREADS];
    for (unsigned i = 0; i < trial->count; i++)
        observers[i] = &screeners[i];
    const TrialOutcome outcome = trial_launch(trial, screeners->plan, params, hear, observers, error);
    if (outcome != TRIAL_CLEAN)
        return outcome;
    bool is_clean = true;
    for (unsigned i = 0; i < trial->count; i++)
        is_clean &= !screeners[i].has_doubts;
    return is_clean && trial_are_workers_apart(trial, is_shared_chunk_safe, screeners) ? TRIAL_CLEAN
                                                                                       : TRIAL_UNDECIDED;
}

static TrialOutcome screen_with(Launch *launch, const Plan *plan, const LaunchParams *params,
                                Diagnostic *error) {
    const unsigned count = MAX(MIN(plan_threads(plan, params), (unsigned)OBSERVER_MOST_THREADS), 1U);
    Screener screeners[OBSERVER_MOST_THREADS];
    Trial trial = {0};
    for (unsigned i = 0; i < count; i++)
        screeners[i] = (Screener){.trial = &trial, .plan = plan, .number = i};
    const bool is_ready = open_screen(screeners, &screeners->alone, launch, plan) &&
                          suits(screeners->alone.checker) &&
                          trial_open(&trial, screeners->alone.checker, count);
    const TrialOutcome outcome = is_ready ? run_screeners(screeners, *params, error) : TRIAL_UNDECIDED;
    trial_close(&trial, outcome);
    for (unsigned i = 0; i < count; i++) {
        claims_free(&screeners[i].claims, launch->buffer_count);
        checker_free(screeners[i].alone.checker);
        checker_free(screeners[i].packed.checker);
    }
    return outcome;
}

static bool prints(const IrOp *op) { return op->code == IR_PRINT; }

/* It has no quick tests for the kinds that are off by default. */
TrialOutcome screen_run(Launch *launch, const Plan *full, const LaunchParams *params, Diagnostic *error) {
    PlanSettings settings = *plan_settings(full);
    if (settings.disabled & FAST_SCREENING || launch->session->options.included ||
        launch->kernel->has_failed_a_screening || (params->threads < 2 && !plan_is_long(full, params)) ||
        ir_has_op(&plan_function(full)->body, prints))
        return TRIAL_UNDECIDED;
    settings.choose_heard = screen_choose_heard;
    settings.most_packed = plan_pack_for(params);
    const Plan *plan = kernel_plan(launch->kernel, false, settings, &(Diagnostic){0});
    const TrialOutcome outcome = plan ? screen_with(launch, plan, params, error) : TRIAL_UNDECIDED;
    launch->kernel->has_failed_a_screening =
        outcome == TRIAL_UNDECIDED; /* its next launch would likely fail too */
    return outcome;
}
