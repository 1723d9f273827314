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
                            void (*visit)(Checker *, const History *, uint64_t)) {
    const AccessSite *site = checker->event->site;
    const uint32_t buffer = buffer_of_address(checker->job, site->origin, run.address);
    const History *history = &checker->conflicts->histories[buffer];
    if (history->is_acquired && history->has_one_chain)
        visit(checker, history, buffer);
    for (uint64_t i = 0; history->is_acquired && !history->has_one_chain && i < run.count; i++)
        visit(checker, history, run.address + i * ELEMENTS[site->block->element].bytes);
}

static void acquire_at(Checker *checker, const History *history, uint64_t address) {
    const AccessSite *site = checker->event->site;
    const Role role = checker->conflicts->roles[site->number];
    Ordering *ordering = &checker->conflicts->ordering;
    Poll poll = {0};
    if (history->is_polled && !history->has_one_chain)
        poll = note_value(ordering, address, load_element(memory_at(address), site->block->element));
    if (role.polls && poll.chain)
        checker->program->shadows[ir_result(site->op)->id].poll = poll;
    else if (role.acquires)
        actor_acquire(ordering, &checker->program->actor, address);
    if (role.locks && !load_element(memory_at(address), site->block->element))
        actor_lock(ordering, &checker->program->actor, address);
}

static void release_at(Checker *checker, const History *history, uint64_t address) {
    Actor *actor = &checker->program->actor;
    (void)history;
    if (actor->lock.chain && actor->lock.address == address && exchanges_for(checker->event->op, 0))
        actor_unlock(&checker->conflicts->ordering, actor);
    else
        actor_release(&checker->conflicts->ordering, actor, address);
}

static void acquire_run(void *checker, MemoryRun run) { visit_addresses(checker, run, acquire_at); }
static void release_run(void *checker, MemoryRun run) { visit_addresses(checker, run, release_at); }

void synchronize(Checker *checker) {
    const AccessSite *site = checker->event->site;
    const Role role = checker->conflicts->roles[site->number];
    if (role.polls)
        checker->program->shadows[ir_result(site->op)->id].poll.chain = NULL;
    event_each_run(checker->event, acquire_run, checker);
    if (role.releases)
        event_each_run(checker->event, release_run, checker);
}

typedef struct {
    int predicate;
    bool polls_on_left;
    int64_t other;
} Comparison;

/* Lanes are sign-extended, which keeps their order as unsigned numbers too. */
static bool compares_true(const void *context, int64_t value) {
    const Comparison *test = context;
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

void acquire_by_comparing(Checker *checker) {
    const IrOp *op = checker->event->op;
    for (uint32_t side = 0; side < 2; side++) {
        const Poll poll = checker->program->shadows[ir_operand(op, side)->id].poll;
        if (poll.chain)
            actor_acquire_earliest(&checker->conflicts->ordering, &checker->program->actor, poll,
                                   compares_true,
                                   &(Comparison){ir_choice(op, "predicate", IR_INTEGER_PREDICATES), side == 0,
                                                 event_lane(checker->event, ir_operand(op, !side), 0)});
    }
}

void start_actor(Checker *checker) {
    actor_start(&checker->conflicts->ordering, &checker->program->actor, checker->event->number);
}

static bool steers(const Checker *checker, const IrOp *op) {
    return op->results.count && checker->facts[ir_result(op)->id] & STEERS;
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
    return steers(checker, op) && (!counts || checker->facts[ir_result(op)->id] & IS_TESTED);
}

/* An acquire orders nothing for sure unless the program can tell that the release came first: by its result,
 * or by a weaker read of the same place. */
static bool is_awaited(const Checker *checker, const AccessSite *acquire) {
    const AccessSites sites = plan_sites(checker->plan);
    EACH (site, sites) {
        const IrOp *op = (*site)->op;
        const bool is_weaker =
            (is_volatile(op) || ir_has_trait(op, IR_WRITES)) && !starts_with(order_of(checker, op), "acq");
        if (tells_who_came(checker, op) &&
            (*site == acquire || (is_weaker && (*site)->origin == acquire->origin)))
            return true;
    }
    return false;
}

static Role role_of(const Checker *checker, const AccessSite *site) {
    const IrOp *op = site->op;
    const bool writes = ir_has_trait(op, IR_WRITES);
    if (!is_volatile(op) && !(writes && ir_has_trait(op, IR_READS)))
        return (Role){.plane = writes ? WRITES : READS};
    const char *order = order_of(checker, op);
    Role role = {writes ? UPDATES : READS, true, starts_with(order, "acq") && is_awaited(checker, site),
                 same_text(order, "release") || same_text(order, "acq_rel")};
    role.is_local = same_text(ir_text(op, "scope"), "cta");
    role.polls = role.acquires && writes && steers(checker, op) && !ir_result(op)->type->rank &&
                 !(checker->facts[ir_result(op)->id] & IS_CONSUMED) && only_polls(op);
    return role;
}

/* Whether some atomic or volatile read of the site's tensor steers the kernel. */
static bool is_watched(const Checker *checker, const AccessSite *signal) {
    const AccessSites sites = plan_sites(checker->plan);
    EACH (site, sites)
        if ((*site)->origin == signal->origin && checker->conflicts->roles[(*site)->number].is_atomic &&
            tells_who_came(checker, (*site)->op))
            return true;
    return false;
}

void note_weak_signals(const Checker *checker, Diagnostic *finding) {
    const AccessSites sites = plan_sites(checker->plan);
    EACH (site, sites) {
        const IrOp *op = (*site)->op;
        const Role role = checker->conflicts->roles[(*site)->number];
        if (!role.is_atomic || role.acquires || role.releases || !is_watched(checker, *site) ||
            shows_line(finding, op->location))
            continue;
        const bool waits = tells_who_came(checker, op);
        if (waits || (role.plane == UPDATES && !only_polls(op)))
            diagnostic_add_note(finding, op->location, "does not %s other programs",
                                waits ? "acquire from" : "release to");
    }
}

static void plan_histories(Checker *checker, Conflicts *conflicts) {
    enum { MOST_CHAINED_LANES = 64 };
    const Job *job = checker->job;
    const AccessSites sites = plan_sites(checker->plan);
    conflicts->histories = NEW_ARRAY(&checker->arena, History, job->buffer_count);
    for (uint32_t buffer = 0; buffer < job->buffer_count; buffer++) {
        History *history = &conflicts->histories[buffer];
        history->unit = sizeof(uint64_t);
        EACH (site, sites) {
            if ((*site)->origin >= 0 && job->arguments[(*site)->origin].buffer != buffer)
                continue;
            history->unit = MIN(history->unit, ELEMENTS[(*site)->block->element].bytes);
            const Role role = conflicts->roles[(*site)->number];
            history->is_written |= role.plane != READS;
            history->is_acquired |= role.acquires;
            history->is_polled |= role.polls;
            history->has_local_atomics |= role.is_local;
            history->has_one_chain |=
                (role.acquires || role.releases) && (*site)->block->count > MOST_CHAINED_LANES;
        }
        for (Plane plane = WRITES; plane < PLANES; plane++)
            history->planes[plane] =
                range_map(&checker->arena, job->buffers[buffer].bytes / history->unit + 1);
    }
}

static bool takes_lock(const Checker *checker, const IrOp *op, Role role) {
    if (!role.acquires || !exchanges_for(op, 1) || checker->facts[ir_result(op)->id] & IS_CONSUMED)
        return false;
    const IrOp *owner = ir_result(op)->block->region->owner;
    return owner && owner->code == IR_WHILE &&
           (op->code != IR_ATOMIC_CAS || is_constant(ir_operand(op, 1), 0));
}

/* Whether what other programs wrote may steer this one. */
static bool listens(const Checker *checker, const Conflicts *conflicts, const AccessSite *site) {
    return steers(checker, site->op) &&
           (site->origin < 0 ||
            conflicts->histories[checker->job->arguments[site->origin].buffer].is_written);
}

static void find_locks(const Checker *checker, Conflicts *conflicts) {
    const AccessSites sites = plan_sites(checker->plan);
    EACH (site, sites)
        if (listens(checker, conflicts, *site) &&
            !takes_lock(checker, (*site)->op, conflicts->roles[(*site)->number]))
            return;
    EACH (site, sites) {
        Role *role = &conflicts->roles[(*site)->number];
        role->locks = takes_lock(checker, (*site)->op, *role);
        role->releases &= !role->locks;
    }
}

Conflicts *plan_conflicts(Checker *checker) {
    const AccessSites sites = plan_sites(checker->plan);
    Conflicts *conflicts = NEW(&checker->arena, Conflicts);
    conflicts->ordering = (Ordering){&checker->arena, .site_count = sites.count};
    if (sites.count > UINT16_MAX)
        refuse(&checker->arena, "limit", NULL, "a kernel with more than %d memory ops cannot be checked",
               UINT16_MAX);
    conflicts->roles = NEW_ARRAY(&checker->arena, Role, sites.count);
    EACH (site, sites) {
        const Role role = conflicts->roles[(*site)->number] = role_of(checker, *site);
        conflicts->ordering.has_releases |= role.acquires;
        conflicts->has_weak_atomics |= role.plane == UPDATES && !role.acquires && !role.releases;
    }
    plan_histories(checker, conflicts);
    find_locks(checker, conflicts);
    return conflicts;
}
