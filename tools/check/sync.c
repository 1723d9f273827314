/* The part that each memory op plays in ordering programs. */
#include "tools/check/conflicts.h"

static bool is_constant(const IrValue *value, int64_t number) {
    const IrOp *op = value->definition;
    return op && op->code == IR_CONSTANT && op->literals.items[0].bits == number;
}

static bool exchanges(const IrOp *op) {
    return op->code == IR_ATOMIC_CAS || ir_choice(op, "kind", IR_ATOMIC_KINDS) == IR_ATOMIC_EXCHANGE;
}

/* Whether the op is a scalar exchange that may store this constant. */
static bool exchanges_for(const IrOp *op, int64_t number) {
    return exchanges(op) && !ir_result(op)->type->rank &&
           is_constant(ir_operand(op, op->code == IR_ATOMIC_CAS ? 2 : 1), number);
}

/* Whether the op is an integer atomic that leaves memory as it is. */
static bool only_polls(const IrOp *op) {
    if (!element_is_integer(ir_operand(op, 1)->type->element))
        return false;
    if (op->code == IR_ATOMIC_CAS)
        return ir_operand(op, 1) == ir_operand(op, 2);
    const int kind = ir_choice(op, "kind", IR_ATOMIC_KINDS);
    return (kind == IR_ATOMIC_ADD || kind == IR_ATOMIC_OR || kind == IR_ATOMIC_XOR) &&
           is_constant(ir_operand(op, 1), 0);
}

static void visit_addresses(Checker *checker, MemoryRun run,
                            void (*visit)(Checker *, const AccessHistory *, uint64_t)) {
    const AccessSite *site = checker->base.event->site;
    const uint32_t buffer = launch_buffer_of_address(checker->base.launch, site->provenance, run.address);
    const AccessHistory *history = checker->conflicts->histories[buffer];
    if (history->is_acquired && history->has_one_chain)
        visit(checker, history, buffer);
    for (uint64_t i = 0; history->is_acquired && !history->has_one_chain && i < run.count; i++)
        visit(checker, history, run.address + i * ELEMENTS[site->block->element].bytes);
}

static void acquire_at(Checker *checker, const AccessHistory *history, uint64_t address) {
    const AccessSite *site = checker->base.event->site;
    const SyncKind sync = checker->conflicts->syncs[site->number];
    Ordering *ordering = &checker->conflicts->ordering;
    Poll poll = {0};
    if (history->is_polled && !history->has_one_chain)
        poll = ordering_note_value(ordering, address, tensor_load(memory_at(address), site->block->element));
    if (sync.polls && poll.chain)
        checker->program->tags[ir_result(site->op)->id].poll = poll;
    else if (sync.acquires)
        ordering_acquire(ordering, &checker->program->actor, address);
    if (sync.locks && !tensor_load(memory_at(address), site->block->element))
        ordering_lock(ordering, &checker->program->actor, address);
}

static void release_at(Checker *checker, const AccessHistory *history, uint64_t address) {
    ProgramClock *actor = &checker->program->actor;
    (void)history;
    if (actor->lock.chain && actor->lock.address == address && exchanges_for(checker->base.event->op, 0))
        ordering_unlock(&checker->conflicts->ordering, actor);
    else
        ordering_release(&checker->conflicts->ordering, actor, address);
}

static void acquire_run(void *checker, MemoryRun run) { visit_addresses(checker, run, acquire_at); }
static void release_run(void *checker, MemoryRun run) { visit_addresses(checker, run, release_at); }

void checker_synchronize(Checker *checker) {
    const AccessSite *site = checker->base.event->site;
    const SyncKind sync = checker->conflicts->syncs[site->number];
    if (sync.polls)
        checker->program->tags[ir_result(site->op)->id].poll.chain = NULL;
    event_each_run(checker->base.event, acquire_run, checker);
    if (sync.releases)
        event_each_run(checker->base.event, release_run, checker);
}

typedef struct {
    int predicate;
    bool polls_on_left;
    int64_t other;
} PollTest;

/* Lanes are sign-extended, which keeps their order as unsigned numbers too. */
static bool compares_true(const void *context, int64_t value) {
    const PollTest *test = context;
    const uint64_t sign = test->predicate < IR_ULT ? (uint64_t)1 << 63 : 0;
    const uint64_t left = (uint64_t)(test->polls_on_left ? value : test->other) ^ sign,
                   right = (uint64_t)(test->polls_on_left ? test->other : value) ^ sign;
    switch (test->predicate) { /* a predicate and its opposite divide the values alike */
    case IR_EQ:
    case IR_NE: return left == right;
    case IR_SLT:
    case IR_SGE:
    case IR_ULT:
    case IR_UGE: return left < right;
    default: return left > right;
    }
}

void checker_acquire_by_comparing(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    for (uint32_t side = 0; side < 2; side++) {
        const Poll poll = checker->program->tags[ir_operand(op, side)->id].poll;
        if (poll.chain)
            ordering_acquire_earliest(
                &checker->conflicts->ordering, &checker->program->actor, poll, compares_true,
                &(PollTest){ir_choice(op, "predicate", IR_INTEGER_PREDICATES), side == 0,
                            event_lane(checker->base.event, ir_operand(op, !side), 0)});
    }
}

void checker_start_clock(Checker *checker) {
    ordering_start(&checker->conflicts->ordering, &checker->program->actor, checker->base.event->number);
}

static bool steers(const Checker *checker, const IrOp *op) {
    return op->results.count && checker->use_flags[ir_result(op)->id] & STEERS;
}

static bool is_volatile(const IrOp *op) { return ir_integer(op, "isVolatile", false); }

/* A fence is taken to make up for whatever an op lacks. */
static const char *order_of(const Checker *checker, const IrOp *op) {
    if (checker->has_fences)
        return ir_has_trait(op, IR_WRITES) ? "acq_rel" : "acquire";
    return same_text(ir_text(op, "scope"), "cta") ? "" : ir_text(op, "sem");
}

/* A count tells of other programs only when it is compared. As a mere index it is a place to put something.
 */
static bool tells_who_came(const Checker *checker, const IrOp *op) {
    const bool counts = op->code == IR_ATOMIC_RMW && !only_polls(op) &&
                        ir_choice(op, "kind", IR_ATOMIC_KINDS) == IR_ATOMIC_ADD;
    return steers(checker, op) && (!counts || checker->use_flags[ir_result(op)->id] & IS_TESTED);
}

/* An acquire orders nothing for sure unless the program can tell that the release came first: by its result,
 * or by a weaker read of the same place. */
static bool is_awaited(const Checker *checker, const AccessSite *acquire) {
    const AccessSites sites = plan_sites(checker->base.plan);
    EACH (site, sites) {
        const IrOp *op = (*site)->op;
        const bool is_weaker =
            (is_volatile(op) || ir_has_trait(op, IR_WRITES)) && !starts_with(order_of(checker, op), "acq");
        if (tells_who_came(checker, op) &&
            (*site == acquire || (is_weaker && (*site)->provenance == acquire->provenance)))
            return true;
    }
    return false;
}

static SyncKind sync_of(const Checker *checker, const AccessSite *site) {
    const IrOp *op = site->op;
    const bool writes = ir_has_trait(op, IR_WRITES);
    if (!is_volatile(op) && !(writes && ir_has_trait(op, IR_READS)))
        return (SyncKind){.plane = writes ? WRITES : READS};
    const char *order = order_of(checker, op);
    SyncKind sync = {writes ? UPDATES : READS, true, starts_with(order, "acq") && is_awaited(checker, site),
                     same_text(order, "release") || same_text(order, "acq_rel")};
    sync.is_local = same_text(ir_text(op, "scope"), "cta");
    sync.polls = sync.acquires && writes && steers(checker, op) && !ir_result(op)->type->rank &&
                 !(checker->use_flags[ir_result(op)->id] & IS_CONSUMED) && only_polls(op);
    return sync;
}

/* Triton 3.6 has a flag for it, and later versions a part of a policy. */
static bool has_cache_modifier(const IrOp *op, const char *modifier) {
    char part[32];
    snprintf(part, sizeof part, "cache_modifier = %s", modifier);
    return same_text(ir_text(op, "cacheModifier"), modifier) ||
           (op->attribute_text && strstr(op->attribute_text, part));
}

bool checker_heeds_signals(const Checker *checker, const AccessSite *site) {
    const IrOp *op = site->op;
    return !checker->conflicts->signals_by_flags || checker->conflicts->syncs[site->number].is_atomic ||
           has_cache_modifier(op, "wt") || has_cache_modifier(op, "cv") || has_cache_modifier(op, "cg");
}

/* Stream-K kernels hand tiles over with no atomics: a write-through store raises a flag that a volatile load
 * polls, and the tiles too go straight to the cache that all programs share. */
static void find_flags(const Checker *checker, Conflicts *conflicts) {
    const AccessSites sites = plan_sites(checker->base.plan);
    EACH (store, sites) {
        if (conflicts->syncs[(*store)->number].plane != WRITES || (*store)->block->count > 1 ||
            !has_cache_modifier((*store)->op, "wt"))
            continue;
        EACH (poll, sites) {
            if ((*poll)->provenance != (*store)->provenance || !is_volatile((*poll)->op) ||
                !steers(checker, (*poll)->op))
                continue;
            conflicts->syncs[(*store)->number] = (SyncKind){UPDATES, true, .releases = true, .is_flag = true};
            conflicts->syncs[(*poll)->number].acquires = conflicts->signals_by_flags = true;
        }
    }
    conflicts->ordering.has_releases = conflicts->signals_by_flags;
}

/* Whether some atomic or volatile read of the site's tensor steers the kernel. */
static bool is_watched(const Checker *checker, const AccessSite *signal) {
    const AccessSites sites = plan_sites(checker->base.plan);
    EACH (site, sites)
        if ((*site)->provenance == signal->provenance &&
            checker->conflicts->syncs[(*site)->number].is_atomic && tells_who_came(checker, (*site)->op))
            return true;
    return false;
}

void checker_note_weak_signals(const Checker *checker, Diagnostic *finding) {
    const AccessSites sites = plan_sites(checker->base.plan);
    EACH (site, sites) {
        const IrOp *op = (*site)->op;
        const SyncKind sync = checker->conflicts->syncs[(*site)->number];
        if (!sync.is_atomic || sync.acquires || sync.releases || !is_watched(checker, *site) ||
            checker_shows_line(finding, op->location))
            continue;
        const bool waits = tells_who_came(checker, op);
        if (waits || (sync.plane == UPDATES && !only_polls(op)))
            diagnostic_add_note(finding, op->location, "does not %s other programs",
                                waits ? "acquire from" : "release to");
    }
}

static bool overlaps(const AccessHistory *history, const Buffer *buffer) {
    return buffer->bytes && buffer->start < history->start + history->bytes &&
           history->start < buffer->start + buffer->bytes;
}

static AccessHistory *open_history(Checker *checker, AccessHistory **histories, uint32_t head) {
    const Launch *launch = checker->base.launch;
    AccessHistory *history = histories[head] = NEW(&checker->base.arena, AccessHistory);
    *history = (AccessHistory){launch->buffers[head].start, launch->buffers[head].bytes, head,
                               .unit = sizeof(uint64_t)};
    for (uint32_t i = head + 1; i < launch->buffer_count; i++) {
        const Buffer *buffer = &launch->buffers[i];
        if (histories[i] || !overlaps(history, buffer))
            continue;
        char *start = MIN(history->start, buffer->start),
             *end = MAX(history->start + history->bytes, buffer->start + buffer->bytes);
        history->start = start;
        history->bytes = (size_t)(end - start);
        histories[i] = history;
        i = head; /* it may now reach one that was passed */
    }
    return history;
}

static void plan_histories(Checker *checker, Conflicts *conflicts) {
    enum { MOST_CHAINED_LANES = 64 };
    const Launch *launch = checker->base.launch;
    const AccessSites sites = plan_sites(checker->base.plan);
    conflicts->histories = NEW_ARRAY(&checker->base.arena, AccessHistory *, launch->buffer_count);
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++) {
        if (conflicts->histories[buffer])
            continue;
        AccessHistory *history = open_history(checker, conflicts->histories, buffer);
        EACH (site, sites) {
            if ((*site)->provenance >= 0 &&
                conflicts->histories[launch->arguments[(*site)->provenance].buffer] != history)
                continue;
            history->unit = MIN(history->unit, ELEMENTS[(*site)->block->element].bytes);
            const SyncKind sync = conflicts->syncs[(*site)->number];
            history->is_written |= sync.plane != READS;
            history->is_acquired |= sync.acquires;
            history->is_polled |= sync.polls;
            history->has_local_atomics |= sync.is_local;
            history->has_one_chain |=
                (sync.acquires || sync.releases) && (*site)->block->count > MOST_CHAINED_LANES;
        }
        for (Plane plane = WRITES; plane < PLANES; plane++)
            history->planes[plane] =
                range_map_create(&checker->base.arena, history->bytes / history->unit + 1);
    }
}

static bool takes_lock(const Checker *checker, const IrOp *op, SyncKind sync) {
    if (!sync.acquires || !exchanges_for(op, 1) || checker->use_flags[ir_result(op)->id] & IS_CONSUMED)
        return false;
    const IrOp *owner = ir_result(op)->block->region->owner;
    return owner && owner->code == IR_WHILE &&
           (op->code != IR_ATOMIC_CAS || is_constant(ir_operand(op, 1), 0));
}

/* Whether what other programs wrote may steer this one. */
static bool listens(const Checker *checker, const Conflicts *conflicts, const AccessSite *site) {
    return steers(checker, site->op) &&
           (site->provenance < 0 ||
            conflicts->histories[checker->base.launch->arguments[site->provenance].buffer]->is_written);
}

static void find_locks(const Checker *checker, Conflicts *conflicts) {
    const AccessSites sites = plan_sites(checker->base.plan);
    EACH (site, sites)
        if (listens(checker, conflicts, *site) &&
            !takes_lock(checker, (*site)->op, conflicts->syncs[(*site)->number]))
            return;
    EACH (site, sites) {
        SyncKind *sync = &conflicts->syncs[(*site)->number];
        sync->locks = takes_lock(checker, (*site)->op, *sync);
        sync->releases &= !sync->locks;
    }
}

Conflicts *checker_plan_conflicts(Checker *checker) {
    const AccessSites sites = plan_sites(checker->base.plan);
    Conflicts *conflicts = NEW(&checker->base.arena, Conflicts);
    conflicts->ordering = (Ordering){&checker->base.arena, .site_count = sites.count};
    if (sites.count > UINT16_MAX)
        arena_throw(&checker->base.arena, "limit", NULL,
                    "a kernel with more than %d memory ops cannot be checked", UINT16_MAX);
    conflicts->syncs = NEW_ARRAY(&checker->base.arena, SyncKind, sites.count);
    EACH (site, sites) {
        const SyncKind sync = conflicts->syncs[(*site)->number] = sync_of(checker, *site);
        conflicts->ordering.has_releases |= sync.acquires;
        conflicts->has_weak_atomics |= sync.plane == UPDATES && !sync.acquires && !sync.releases;
    }
    if (!conflicts->ordering.has_releases)
        find_flags(checker, conflicts);
    const Session *session = checker->base.launch->session;
    conflicts->asks_about_replication =
        checker->base.launch->kernel->ask && finding_kind_is_on(session, "replicated-load");
    plan_histories(checker, conflicts);
    find_locks(checker, conflicts);
    return conflicts;
}
