/* Races between programs, and between the lanes of one. Only buffers that the kernel writes are followed.
 *
 * Each element remembers its last plain write, and the last of its reads and of its atomic updates. As those
 * two may overlap in time, it also keeps one earlier one of each that is not ordered before the last. */
#include "tools/check/checker.h"
#include "tools/range_map.h"

typedef enum { WRITES, READS, EARLIER_READS, UPDATES, EARLIER_UPDATES, PLANES } Plane;

typedef struct {
    RangeMap planes[PLANES];
    unsigned unit; /* the bytes of one place */
    bool is_written;
} History;

typedef struct {
    Plane plane;
    bool is_atomic, acquires, releases;
} Role;

struct Conflicts {
    Ordering ordering;
    History *histories; /* by buffer */
    Role *roles;        /* by site */
    bool has_weak_atomics;
    bool
        orders_by_buffer; /* blocks of atomics synchronize, so a buffer has one chain for all its addresses */
};

/* A mark names a record, and tells the lane by its distance from the element's number, which a run keeps. */
enum { LANE_BITS = 31, SEVERAL_LANES = 1 << 30 };

static uint32_t record_in(uint64_t mark) { return (uint32_t)(mark >> LANE_BITS); }
static uint32_t lane_key_in(uint64_t mark) { return mark & ((1U << LANE_BITS) - 1); }

/* One run of the present access. */
typedef struct {
    Checker *checker;
    Role role;
    uint32_t record, buffer;
    History *history;
    MemoryRun run;
    size_t start; /* in bytes */
    unsigned element_bytes;
    uint64_t mark;
    const void *data;
    bool has_race, has_clash;
} Visit;

static const AccessSite *site_of(const Checker *checker, const Record *record) {
    return plan_sites(checker->plan).items[record->site];
}

static const char *verb_of(const IrOp *op) {
    return !ir_has_trait(op, IR_WRITES) ? "reads"
           : ir_has_trait(op, IR_READS) ? "atomically updates"
                                        : "writes";
}

static uint32_t index_at(const Visit *visit, uint64_t place) {
    const size_t byte = MAX(place * visit->history->unit, visit->start);
    return visit->run.index + (uint32_t)((byte - visit->start) / visit->element_bytes);
}

static void append_deed(const Visit *visit, uint64_t place, Diagnostic *finding) {
    const Event *event = visit->checker->event;
    append_lane_name(finding->detail, sizeof finding->detail, event->site->block, index_at(visit, place));
    append_text(finding->detail, sizeof finding->detail, " %s ", verb_of(event->op));
    append_element_name(finding->detail, sizeof finding->detail, visit->checker->job, visit->buffer,
                        place * visit->history->unit, event->site->origin);
}

static bool on_same_line(const Location *a, const Location *b) {
    return a && b && a->line == b->line && same_text(a->file, b->file);
}

/* One race often shows from both of its sides. */
static bool is_seen_from_other_op(const Checker *checker, const IrOp *earlier) {
    const IrOp *own = checker->event->op;
    EACH (item, checker->findings) {
        const Diagnostic *known = &(*item)->diagnostic;
        if ((*item)->op != own && same_text(known->kind, "race") && known->note_count &&
            on_same_line(known->location, earlier->location) &&
            on_same_line(known->notes[0].location, own->location))
            return true;
    }
    return false;
}

static void report_race(Visit *visit, const Record *other, uint64_t place) {
    Checker *checker = visit->checker;
    const IrOp *own = checker->event->op, *earlier = site_of(checker, other)->op;
    visit->has_race = true;
    Diagnostic *finding = is_seen_from_other_op(checker, earlier) ? NULL : start_finding(checker, "race");
    if (!finding)
        return;
    const uint32_t *grid = checker->job->grid;
    const uint64_t program = other->program;
    const bool both_write = ir_has_trait(own, IR_WRITES) && ir_has_trait(earlier, IR_WRITES);
    append_text(finding->message, sizeof finding->message,
                both_write ? "two programs write different values to "
                           : "one program writes and another reads ");
    append_element_name(finding->message, sizeof finding->message, checker->job, visit->buffer,
                        place * visit->history->unit, checker->event->site->origin);
    append_text(finding->message, sizeof finding->message, ", in no fixed order");
    append_deed(visit, place, finding);
    if (checker->conflicts->has_weak_atomics)
        diagnostic_add_detail(
            finding,
            "atomics order other accesses only with sem=\"release\" and then \"acquire\", in scope \"gpu\"");
    diagnostic_add_note(finding, earlier->location, "%s it in program (%llu, %llu, %llu)", verb_of(earlier),
                        (unsigned long long)(program % grid[0]),
                        (unsigned long long)(program / grid[0] % grid[1]),
                        (unsigned long long)(program / grid[0] / grid[1]));
    finish_finding(checker, index_at(visit, place));
}

static void report_clash(Visit *visit, uint64_t mark, uint64_t place) {
    Checker *checker = visit->checker;
    const AccessSite *earlier = site_of(checker, find_record(&checker->conflicts->ordering, record_in(mark)));
    Diagnostic *finding = start_finding(checker, "missing-barrier");
    visit->has_clash = true;
    if (!finding)
        return;
    const uint64_t element = place * visit->history->unit / ELEMENTS[earlier->block->element].bytes;
    char lane[200] = "";
    if (lane_key_in(mark) == SEVERAL_LANES)
        append_text(lane, sizeof lane, "several lanes");
    else
        append_lane_name(lane, sizeof lane, earlier->block,
                         (uint32_t)(lane_key_in(mark) + element) & (earlier->block->count - 1));
    append_text(finding->message, sizeof finding->message,
                "a lane %s what another lane %s, with no barrier between",
                visit->role.plane == READS ? "reads" : "overwrites",
                ir_has_trait(earlier->op, IR_WRITES) ? "wrote" : "read");
    append_deed(visit, place, finding);
    diagnostic_add_detail(
        finding, "lanes run on different threads; `tl.debug_barrier()` makes them wait for each other");
    diagnostic_add_note(finding, earlier->op->location, "%s it in %s", verb_of(earlier->op),
                        earlier->block->rank ? lane : "one lane");
    finish_finding(checker, index_at(visit, place));
}

/* The first place from `first` on that this store would change, or `end`. */
static uint64_t first_change(Visit *visit, uint64_t first, uint64_t end) {
    Checker *checker = visit->checker;
    const AccessSite *site = checker->event->site;
    const Element element = site->block->element;
    if (!visit->data)
        visit->data = event_lanes(checker->event, site->data, checker->rooms[0]);
    for (; first < end; first++) {
        const uint32_t index = index_at(visit, first);
        const char *memory =
            memory_at(visit->run.address + (uint64_t)(index - visit->run.index) * visit->element_bytes);
        if (load_element(memory, element) != read_lane(visit->data, index, lane_bytes(element)))
            break;
    }
    return first;
}

/* Two lanes of the present store meet. Memory does not have the first one's value yet. */
static bool lanes_agree(Visit *visit, uint64_t mark, uint64_t place) {
    const AccessSite *site = visit->checker->event->site;
    const uint32_t other =
        (uint32_t)(lane_key_in(mark) + place * visit->history->unit / visit->element_bytes) &
        (site->block->count - 1);
    return event_lane(visit->checker->event, site->data, other) ==
           event_lane(visit->checker->event, site->data, index_at(visit, place));
}

static void compare_with(Visit *visit, Plane plane, uint64_t mark, uint64_t first, uint64_t end) {
    const Conflicts *conflicts = visit->checker->conflicts;
    const Actor *actor = &visit->checker->program->actor;
    const Record *record = find_record(&conflicts->ordering, record_in(mark));
    const bool is_own = record->program == actor->number;
    if (visit->role.is_atomic && conflicts->roles[record->site].is_atomic)
        return;
    if (is_own ? visit->has_clash || lane_key_in(mark) == lane_key_in(visit->mark) ||
                     record->phase <
                         (plane == READS || plane == EARLIER_READS ? actor->phase : actor->phase_of_barrier)
               : visit->has_race || is_ordered_before(&conflicts->ordering, record, actor))
        return;
    if (plane == WRITES && visit->role.plane == WRITES) {
        while (record_in(mark) == visit->record && first < end && lanes_agree(visit, mark, first))
            first++;
        first = first_change(visit, first, end);
    }
    if (first < end && is_own)
        report_clash(visit, mark, first);
    else if (first < end)
        report_race(visit, record, first);
}

static void compare_plane(Visit *visit, Plane plane, uint64_t first, uint64_t end) {
    const RangeMap *map = &visit->history->planes[plane];
    for (uint64_t stop; map->root && first < end; first = stop) {
        stop = end;
        const uint64_t mark = range_map_get(map, first, &stop);
        if (mark)
            compare_with(visit, plane, mark, first, stop);
    }
}

static bool is_concurrent(const Visit *visit, uint64_t mark) {
    const Ordering *ordering = &visit->checker->conflicts->ordering;
    const Actor *actor = &visit->checker->program->actor;
    const Record *record = mark ? find_record(ordering, record_in(mark)) : NULL;
    return record && record->program != actor->number && !is_ordered_before(ordering, record, actor);
}

/* Notes a read or an atomic update. */
static void note_shared(Visit *visit, uint64_t first, uint64_t end) {
    RangeMap *last = &visit->history->planes[visit->role.plane], *earlier = last + 1;
    const Ordering *ordering = &visit->checker->conflicts->ordering;
    const Actor *actor = &visit->checker->program->actor;
    for (uint64_t stop; first < end; first = stop) {
        stop = end;
        uint64_t mark = visit->mark;
        const uint64_t old = range_map_get(last, first, &stop);
        const Record *record = old ? find_record(ordering, record_in(old)) : NULL;
        if (is_concurrent(visit, old) && !is_concurrent(visit, range_map_get(earlier, first, &stop)))
            range_map_set(earlier, first, stop, old);
        else if (record && record->program == actor->number && record->phase == actor->phase &&
                 lane_key_in(old) != lane_key_in(mark))
            mark = (uint64_t)visit->record << LANE_BITS | SEVERAL_LANES;
        range_map_set(last, first, stop, mark);
    }
}

static void visit_run(void *context, MemoryRun run) {
    Visit *visit = context;
    Checker *checker = visit->checker;
    visit->buffer = buffer_of_run(checker, checker->event->site, run);
    visit->history = &checker->conflicts->histories[visit->buffer];
    if (!visit->history->is_written)
        return;
    const Buffer *buffer = &checker->job->buffers[visit->buffer];
    const unsigned shift = log2_of(visit->history->unit);
    visit->run = run;
    visit->start = run.address - (uintptr_t)buffer->start;
    visit->mark = (uint64_t)visit->record << LANE_BITS |
                  ((run.index - (visit->start >> log2_of(visit->element_bytes))) & (SEVERAL_LANES - 1));
    const uint64_t first = visit->start >> shift,
                   end = MIN(visit->start + (size_t)run.count * visit->element_bytes, buffer->bytes) >> shift;
    for (Plane plane = WRITES; plane < PLANES; plane++) {
        const Plane family = plane == EARLIER_READS || plane == EARLIER_UPDATES ? plane - 1 : plane;
        if (family == WRITES || family != visit->role.plane)
            compare_plane(visit, plane, first, end);
    }
    if (visit->role.plane == WRITES)
        range_map_set(&visit->history->planes[WRITES], first, end, visit->mark);
    else
        note_shared(visit, first, end);
}

static void synchronize(void *context, MemoryRun run) {
    Checker *checker = context;
    Conflicts *conflicts = checker->conflicts;
    const Role role = conflicts->roles[checker->event->site->number];
    const uint64_t address =
        conflicts->orders_by_buffer ? buffer_of_run(checker, checker->event->site, run) : run.address;
    Actor *actor = &checker->program->actor;
    if (role.acquires)
        actor_acquire(&conflicts->ordering, actor, address);
    if (role.releases)
        actor_release(&conflicts->ordering, actor, address);
}

void check_conflicts(Checker *checker) {
    Conflicts *conflicts = checker->conflicts;
    const AccessSite *site = checker->event->site;
    Actor *actor = &checker->program->actor;
    const Role role = conflicts->roles[site->number];
    if (site->origin >= 0 && !conflicts->histories[checker->job->arguments[site->origin].buffer].is_written)
        return;
    /* To hand a scalar atomic's result to all its threads, a program passes a barrier. */
    if (ir_has_trait(site->op, IR_READS) && ir_has_trait(site->op, IR_WRITES) && !site->block->rank &&
        checker->facts[ir_result(site->op)->id] & IS_USED)
        actor_pass_barrier(actor);
    if (role.acquires || role.releases)
        event_each_run(checker->event, synchronize, checker);
    Visit visit = {checker, role, record_access(&conflicts->ordering, actor, site->number),
                   .element_bytes = ELEMENTS[site->block->element].bytes};
    if (role.releases)
        record_as_released(&conflicts->ordering, actor, visit.record);
    event_each_run(checker->event, visit_run, &visit);
}

void start_actor(Checker *checker) {
    actor_start(&checker->conflicts->ordering, &checker->program->actor, checker->event->number);
}

/* An acquire whose result nothing reads cannot tell that a release came first, so it orders nothing for sure.
 */
static Role role_of(const Checker *checker, const IrOp *op) {
    if (!ir_has_trait(op, IR_WRITES))
        return (Role){READS, .is_atomic = ir_integer(op, "isVolatile", false)};
    if (!ir_has_trait(op, IR_READS))
        return (Role){.plane = WRITES};
    const char *order = same_text(ir_text(op, "scope"), "cta") ? "" : ir_text(op, "sem");
    const bool is_used = op->results.count && checker->facts[ir_result(op)->id] & IS_USED;
    return (Role){UPDATES, true, is_used && starts_with(order, "acq"),
                  same_text(order, "release") || same_text(order, "acq_rel")};
}

static void plan_histories(Checker *checker, Conflicts *conflicts) {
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
            history->is_written |= ir_has_trait((*site)->op, IR_WRITES);
        }
        for (Plane plane = WRITES; plane < PLANES; plane++)
            history->planes[plane] =
                range_map(&checker->arena, job->buffers[buffer].bytes / history->unit + 1);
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
        const Role role = conflicts->roles[(*site)->number] = role_of(checker, (*site)->op);
        conflicts->ordering.has_releases |= role.acquires;
        conflicts->has_weak_atomics |= role.plane == UPDATES && !role.acquires && !role.releases;
    }
    EACH (site, sites) {
        Role *role = &conflicts->roles[(*site)->number];
        role->releases &= conflicts->ordering.has_releases;
        conflicts->orders_by_buffer |= (role->acquires || role->releases) && (*site)->block->count > 1;
    }
    plan_histories(checker, conflicts);
    return conflicts;
}
