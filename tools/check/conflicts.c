/* Races between programs, and between the lanes of one. Only buffers that the kernel writes are followed.
 *
 * Each element remembers its last plain write, its last read and its last atomic update. As those of one sort
 * may overlap in time, it also keeps one earlier one of each that is not ordered before the last. */
#include "tools/check/conflicts.h"

/* A mark names a record, and tells the lane by its distance from the element's number, which a run keeps. */
enum { LANE_BITS = 31, SEVERAL_LANES = 1 << 29, READS_OWN_WRITE = 1 << 30 };

static uint32_t record_in(uint64_t mark) { return (uint32_t)(mark >> LANE_BITS); }
static uint32_t lane_key_in(uint64_t mark) { return mark & (READS_OWN_WRITE - 1); }

/* One run of the present access. */
typedef struct {
    Checker *checker;
    SyncKind sync;
    uint32_t record, buffer;
    AccessHistory *history;
    MemoryRun run;
    size_t start; /* in bytes */
    unsigned element_bytes;
    uint64_t mark;
    const void *data; /* of a store; this and the next are fetched when first needed */
    const uint64_t *addresses;
    bool has_race, has_clash;
} ConflictVisit;

static const AccessSite *site_of(const Checker *checker, Record record) {
    return plan_sites(checker->base.plan).items[record.site];
}

static const char *verb_of(const IrOp *op) {
    return !ir_has_trait(op, IR_WRITES) ? "reads"
           : ir_has_trait(op, IR_READS) ? "atomically updates"
                                        : "writes";
}

static uint32_t index_at(const ConflictVisit *visit, uint64_t place) {
    const size_t byte = MAX(place * visit->history->unit, visit->start);
    return visit->run.index + (uint32_t)((byte - visit->start) / visit->element_bytes);
}

static size_t byte_at(const ConflictVisit *visit, uint64_t place) {
    return (size_t)(visit->history->start + place * visit->history->unit -
                    visit->checker->base.launch->buffers[visit->buffer].start);
}

static void append_deed(const ConflictVisit *visit, uint64_t place, Diagnostic *finding) {
    const Event *event = visit->checker->base.event;
    checker_append_lane_name(finding->detail, sizeof finding->detail, event->site->block,
                             index_at(visit, place));
    text_append(finding->detail, sizeof finding->detail, " %s ", verb_of(event->op));
    tensor_append_element_name(finding->detail, sizeof finding->detail, visit->checker->base.launch,
                               visit->buffer, byte_at(visit, place), event->site->provenance);
}

/* One race often shows from both of its sides. */
static bool is_seen_from_other_op(const Checker *checker, const IrOp *earlier) {
    const IrOp *own = checker->base.event->op;
    EACH (item, checker->findings) {
        const Diagnostic *known = &(*item)->diagnostic;
        if ((*item)->op != own && same_text(known->kind, "race") &&
            checker_share_a_line(known->location, earlier->location) &&
            checker_share_a_line((*item)->other->location, own->location))
            return true;
    }
    return false;
}

static void report_race(ConflictVisit *visit, Record other, uint64_t place) {
    Checker *checker = visit->checker;
    const IrOp *own = checker->base.event->op, *earlier = site_of(checker, other)->op;
    visit->has_race = true;
    Diagnostic *finding =
        is_seen_from_other_op(checker, earlier) ? NULL : checker_start_conflict(checker, "race", earlier);
    if (!finding)
        return;
    const bool both_write = ir_has_trait(own, IR_WRITES) && ir_has_trait(earlier, IR_WRITES);
    const bool either_reads = ir_has_trait(own, IR_READS) || ir_has_trait(earlier, IR_READS);
    const bool both_atomic = visit->sync.is_atomic && checker->conflicts->syncs[other.site].is_atomic;
    text_append(finding->message, sizeof finding->message,
                both_atomic    ? "an atomic with scope=\"cta\" is not atomic to another program that touches "
                : !both_write  ? "one program writes and another reads "
                : either_reads ? "one program stores to and another atomically updates "
                               : "two programs write different values to ");
    tensor_append_element_name(finding->message, sizeof finding->message, checker->base.launch, visit->buffer,
                               byte_at(visit, place), checker->base.event->site->provenance);
    text_append(finding->message, sizeof finding->message, ", in no fixed order");
    append_deed(visit, place, finding);
    if (checker->conflicts->has_weak_atomics)
        diagnostic_add_detail(
            finding,
            "atomics order other accesses only with sem=\"release\" and then \"acquire\", in scope \"gpu\"");
    char program[80] = "";
    checker_append_program_name(program, sizeof program, checker->base.launch, other.program);
    diagnostic_add_note(finding, earlier->location, "%s it in %s", verb_of(earlier), program);
    checker_note_weak_signals(checker, finding);
    checker_finish_finding(checker, index_at(visit, place));
}

/* What Triton's compiled code says of two accesses: 1, 0, or -1 if that is not known. */
static int ask_compiled_code(Checker *checker, const char *question, const AccessSite *first,
                             const AccessSite *second) {
    const Kernel *kernel = checker->base.launch->kernel;
    const Location *a = kernel_users_location(first->op->location),
                   *b = kernel_users_location(second->op->location);
    checker->base.is_done |= checker->trial != NULL; /* only the launching thread may ask */
    if (!kernel->ask || !a || !b || checker->trial)
        return -1;
    const uint32_t key[] = {first->number, second->number, (uint32_t)*question};
    int **answer = (int **)table_place(&checker->base.arena, &checker->conflicts->answers, key, sizeof key);
    if (!*answer)
        *answer =
            arena_copy(&checker->base.arena,
                       &(int){kernel->ask(kernel->ask_context, question, a->file, a->line, b->file, b->line)},
                       sizeof(int));
    return **answer;
}

static int ask_for_barrier(Checker *checker, const AccessSite *first, const AccessSite *second) {
    static const char *const questions[2][2] = {{"barrier read read", "barrier read write"},
                                                {"barrier write read", "barrier write write"}};
    return ask_compiled_code(
        checker, questions[ir_has_trait(first->op, IR_WRITES)][ir_has_trait(second->op, IR_WRITES)], first,
        second);
}

static void report_clash(ConflictVisit *visit, uint64_t mark, uint64_t place) {
    Checker *checker = visit->checker;
    const AccessSite *earlier =
        site_of(checker, ordering_find_record(&checker->conflicts->ordering, record_in(mark)));
    const bool is_covered = ask_for_barrier(checker, earlier, checker->base.event->site) == 1;
    Diagnostic *finding = is_covered ? checker_start_warning(checker, "missing-barrier")
                                     : checker_start_conflict(checker, "missing-barrier", earlier->op);
    visit->has_clash = !is_covered;
    if (!finding)
        return;
    const uint64_t element = place * visit->history->unit / ELEMENTS[earlier->block->element].bytes;
    char lane[200] = "";
    if (lane_key_in(mark) == SEVERAL_LANES)
        text_append(lane, sizeof lane, "several lanes");
    else
        checker_append_lane_name(lane, sizeof lane, earlier->block,
                                 (uint32_t)(lane_key_in(mark) + element) & (earlier->block->count - 1));
    text_append(finding->message, sizeof finding->message,
                "a lane %s what another lane %s, with no barrier between",
                visit->sync.plane == READS ? "reads" : "overwrites",
                ir_has_trait(earlier->op, IR_WRITES) ? "wrote" : "read");
    append_deed(visit, place, finding);
    diagnostic_add_detail(
        finding, "lanes run on different threads; `tl.debug_barrier()` makes them wait for each other");
    if (is_covered)
        diagnostic_add_detail(finding, "this Triton happens to put a barrier between them");
    diagnostic_add_note(finding, earlier->op->location, "%s it in %s", verb_of(earlier->op),
                        earlier->block->rank                   ? lane
                        : ir_has_trait(earlier->op, IR_WRITES) ? "one lane"
                                                               : "every lane");
    checker_finish_finding(checker, index_at(visit, place));
}

static void report_collision(ConflictVisit *visit, uint32_t other, uint64_t place) {
    Checker *checker = visit->checker;
    Diagnostic *finding = checker_start_finding(checker, "missing-barrier");
    visit->has_clash = true;
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message,
                "two lanes of one store write different values to one element");
    append_deed(visit, place, finding);
    text_append(finding->detail, sizeof finding->detail, ", and so does ");
    checker_append_lane_name(finding->detail, sizeof finding->detail, checker->base.event->site->block,
                             other);
    diagnostic_add_detail(finding, "either may win; mask one off, or use an atomic");
    checker_finish_finding(checker, index_at(visit, place));
}

static int64_t stored_lane(ConflictVisit *visit, uint32_t index) {
    Checker *checker = visit->checker;
    const AccessSite *site = checker->base.event->site;
    if (!visit->data)
        visit->data = observer_lanes(&checker->base, site->data);
    return read_lane(visit->data, index, lane_bytes(site->block->element));
}

static bool changes_memory(ConflictVisit *visit, uint64_t place) {
    const uint32_t index = index_at(visit, place);
    const char *memory =
        memory_at(visit->run.address + (uint64_t)(index - visit->run.index) * visit->element_bytes);
    return tensor_load(memory, visit->checker->base.event->site->block->element) != stored_lane(visit, index);
}

/* The lane that left `mark` at `place`, if it did so in the present store; otherwise -1. */
static int64_t colliding_lane(ConflictVisit *visit, uint64_t mark, uint64_t place) {
    const Event *event = visit->checker->base.event;
    if (record_in(mark) != visit->record)
        return -1;
    if (!visit->addresses)
        visit->addresses = observer_addresses(&visit->checker->base);
    const uint32_t own = index_at(visit, place),
                   other =
                       (uint32_t)(lane_key_in(mark) + place * visit->history->unit / visit->element_bytes) &
                       (event->site->block->count - 1);
    return other < own && visit->addresses[other] == visit->addresses[own] ? (int64_t)other : -1;
}

/* The first place from `first` on where the present store differs from the one that left `mark`, or `end`. */
static uint64_t first_difference(ConflictVisit *visit, uint64_t mark, uint64_t first, uint64_t end) {
    for (; first < end; first++) {
        const int64_t other = colliding_lane(visit, mark, first);
        if (other < 0 && changes_memory(visit, first))
            break;
        if (other >= 0 && stored_lane(visit, (uint32_t)other) != stored_lane(visit, index_at(visit, first))) {
            report_collision(visit, (uint32_t)other, first);
            return end;
        }
    }
    return first;
}

/* Every thread loads a scalar for itself, so that is no one lane's doing. */
static bool is_shared_by_lanes(const AccessSite *load, const AccessSite *store) {
    return load->block->count == 1 && !ir_has_trait(load->op, IR_WRITES) && store->block->count > 1;
}

/* One thread stores a scalar, but all of them load one that is then spread over a block. */
static bool spreads_stored_scalar(const ConflictVisit *visit, Record record) {
    const Checker *checker = visit->checker;
    const AccessSite *load = checker->base.event->site;
    return visit->sync.plane == READS && !load->block->rank &&
           checker->use_flags[ir_result(load->op)->id] & IS_SPREAD &&
           record.phase == checker->program->actor.phase;
}

static bool may_clash(const ConflictVisit *visit, Plane plane, uint64_t mark, Record record) {
    const ProgramClock *actor = &visit->checker->program->actor;
    const AccessSite *own = visit->checker->base.event->site, *earlier = site_of(visit->checker, record);
    return !visit->has_clash &&
           record.phase >=
               (plane == READS || plane == EARLIER_READS ? actor->phase : actor->phase_of_barrier) &&
           (lane_key_in(mark) != lane_key_in(visit->mark) || is_shared_by_lanes(own, earlier) ||
            is_shared_by_lanes(earlier, own) || spreads_stored_scalar(visit, record));
}

static void keep_as_earlier(ConflictVisit *visit, Plane plane, uint64_t mark, uint64_t first, uint64_t end) {
    if (plane == WRITES && visit->sync.plane == WRITES)
        range_map_set(&visit->history->planes[EARLIER_WRITES], first, end, mark);
}

/* A lane that overwrites what it read is safe only if one thread holds it. */
static void check_replication(ConflictVisit *visit, Record record, uint64_t first, uint64_t end) {
    Checker *checker = visit->checker;
    const AccessSite *load = site_of(checker, record), *store = checker->base.event->site;
    if (visit->has_clash || record.phase < checker->program->actor.phase_of_barrier ||
        ask_compiled_code(checker, "replicated", load, store) != 1 ||
        ask_for_barrier(checker, load, store) != 0)
        return;
    while (first < end && !changes_memory(visit, first))
        first++;
    Diagnostic *finding = first < end ? checker_start_conflict(checker, "replicated-load", load->op) : NULL;
    visit->has_clash |= first < end;
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message,
                "one warp may overwrite an element before another has loaded its own copy");
    append_deed(visit, first, finding);
    diagnostic_add_detail(finding, "help: put `tl.debug_barrier()` between the load and the store");
    diagnostic_add_note(finding, load->op->location, "is compiled so that several warps load each element");
    checker_finish_finding(checker, index_at(visit, first));
}

static void compare_with_own(ConflictVisit *visit, Plane plane, uint64_t mark, uint64_t first, uint64_t end) {
    const Record record = ordering_find_record(&visit->checker->conflicts->ordering, record_in(mark));
    if (visit->checker->program->actor.lock.chain && !record.is_locked)
        keep_as_earlier(visit, plane, mark, first, end);
    if (!may_clash(visit, plane, mark, record)) {
        if (visit->checker->conflicts->asks_about_replication && plane == READS &&
            visit->sync.plane == WRITES)
            check_replication(visit, record, first, end);
        return;
    }
    if (visit->sync.plane == WRITES && plane < READS)
        first = first_difference(visit, mark, first, end);
    if (first < end)
        report_clash(visit, mark, first);
}

static bool is_ordered_by_signal(const ConflictVisit *visit, Record record) {
    const Checker *checker = visit->checker;
    return ordering_is_ordered_before(&checker->conflicts->ordering, record, &checker->program->actor) &&
           checker_heeds_signals(checker, site_of(checker, record)) &&
           checker_heeds_signals(checker, checker->base.event->site);
}

static void compare_with(ConflictVisit *visit, Plane plane, uint64_t mark, uint64_t first, uint64_t end) {
    const Conflicts *conflicts = visit->checker->conflicts;
    const ProgramClock *actor = &visit->checker->program->actor;
    const Record record = ordering_find_record(&conflicts->ordering, record_in(mark));
    const SyncKind earlier = conflicts->syncs[record.site];
    if (visit->sync.is_atomic && earlier.is_atomic &&
        (record.program == actor->number || !(visit->sync.is_local || earlier.is_local)))
        return;
    if (record.program == actor->number) {
        compare_with_own(visit, plane, mark, first, end);
        return;
    }
    /* Unless a lock kept them apart, a read gets the same value from an earlier write as from the last. */
    if (visit->has_race || (visit->sync.plane == READS && plane == EARLIER_WRITES && !record.is_locked) ||
        is_ordered_by_signal(visit, record))
        return;
    /* Programs may write the same value, and each may read back what it wrote. */
    uint64_t harmless_end = first;
    if (ordering_is_under_same_lock(&conflicts->ordering, record, actor))
        harmless_end = end;
    else if (visit->sync.plane == WRITES && (plane < READS || mark & READS_OWN_WRITE))
        harmless_end = first_difference(visit, mark, first, end);
    keep_as_earlier(visit, plane, mark, first, harmless_end);
    if (harmless_end < end)
        report_race(visit, record, harmless_end);
}

static void compare_plane(ConflictVisit *visit, Plane plane, uint64_t first, uint64_t end) {
    const RangeMap *map = &visit->history->planes[plane];
    for (uint64_t stop; map->root && first < end; first = stop) {
        stop = end;
        const uint64_t mark = range_map_get(map, first, &stop);
        if (mark)
            compare_with(visit, plane, mark, first, stop);
    }
}

static bool is_concurrent(const ConflictVisit *visit, uint64_t mark) {
    const Ordering *ordering = &visit->checker->conflicts->ordering;
    const ProgramClock *actor = &visit->checker->program->actor;
    const Record record = mark ? ordering_find_record(ordering, record_in(mark)) : (Record){0};
    return mark && record.program != actor->number && !ordering_is_ordered_before(ordering, record, actor);
}

/* Floats are added in the order that programs happen to come. Two terms give the same sum either way. */
static void check_order_of_sum(ConflictVisit *visit, uint64_t earlier, uint64_t place) {
    Checker *checker = visit->checker;
    const IrOp *op = checker->base.event->op;
    if (visit->has_race || !element_is_float(checker->base.event->site->block->element) ||
        !ir_adds_atomically(op) || !is_concurrent(visit, earlier))
        return;
    Diagnostic *finding = checker_start_warning(checker, "atomic-order");
    visit->has_race = true;
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message,
                "several programs add floats to one element, so its last bits depend on their order");
    append_deed(visit, place, finding);
    diagnostic_add_detail(
        finding, "help: for results that repeat, store the partial sums and add them up in a second kernel");
    checker_finish_finding(checker, index_at(visit, place));
}

/* Notes a read or an atomic update. */
static void note_shared(ConflictVisit *visit, uint64_t first, uint64_t end) {
    RangeMap *last = &visit->history->planes[visit->sync.plane], *earlier = last + 1;
    const RangeMap *writes = &visit->history->planes[WRITES];
    const Ordering *ordering = &visit->checker->conflicts->ordering;
    const ProgramClock *actor = &visit->checker->program->actor;
    for (uint64_t stop; first < end; first = stop) {
        stop = end;
        const uint64_t write = writes->root ? range_map_get(writes, first, &stop) : 0;
        const bool is_own_write = visit->sync.plane == READS && write &&
                                  ordering_find_record(ordering, record_in(write)).program == actor->number;
        uint64_t mark = visit->mark | (is_own_write ? READS_OWN_WRITE : 0);
        const uint64_t old = range_map_get(last, first, &stop);
        const Record record = old ? ordering_find_record(ordering, record_in(old)) : (Record){0};
        if (visit->checker->checks_atomic_order && visit->sync.plane == UPDATES && is_concurrent(visit, old))
            check_order_of_sum(visit, range_map_get(earlier, first, &stop), first);
        if (is_concurrent(visit, old) && !is_concurrent(visit, range_map_get(earlier, first, &stop)))
            range_map_set(earlier, first, stop, old);
        else if (old && record.program == actor->number && record.phase == actor->phase &&
                 lane_key_in(old) != lane_key_in(mark))
            mark = mark - lane_key_in(mark) + SEVERAL_LANES;
        range_map_set(last, first, stop, mark);
    }
}

static void visit_run(void *context, MemoryRun run) {
    ConflictVisit *visit = context;
    Checker *checker = visit->checker;
    visit->buffer =
        launch_buffer_of_address(checker->base.launch, checker->base.event->site->provenance, run.address);
    visit->history = checker->conflicts->histories[visit->buffer];
    if (!visit->history->is_written)
        return;

    const unsigned shift = log2_of(visit->history->unit);
    visit->run = run;
    visit->start = run.address - (uintptr_t)visit->history->start;
    visit->mark = (uint64_t)visit->record << LANE_BITS |
                  ((run.index - (visit->start >> log2_of(visit->element_bytes))) & (SEVERAL_LANES - 1));
    const uint64_t first = visit->start >> shift,
                   end =
                       MIN(visit->start + (size_t)run.count * visit->element_bytes, visit->history->bytes) >>
                       shift;
    if (checker->trial)
        trial_touch(checker, visit->history->head, first << shift, end << shift,
                    visit->sync.plane == READS ? 0 : (end - first) << shift);
    /* Earlier writes come before the last, which may take their place. */
    const bool meets_own_sort =
        visit->sync.plane == WRITES || (visit->sync.plane == UPDATES && visit->history->has_local_atomics);
    for (Plane plane = PLANES; plane-- > WRITES;)
        if (meets_own_sort || (plane != visit->sync.plane && plane != visit->sync.plane + 1))
            compare_plane(visit, plane, first, end);
    if (visit->sync.plane == WRITES)
        range_map_set(&visit->history->planes[WRITES], first, end, visit->mark);
    else
        note_shared(visit, first, end);
}

/* One thread raises a flag, and does not wait for the stores of the others. */
static void check_flag(Checker *checker, SyncKind sync) {
    CheckedProgram *program = checker->program;
    const AccessSite *site = checker->base.event->site, *earlier = program->block_store;
    if (sync.plane == WRITES && site->block->count > 1) {
        program->block_store = site;
        program->phase_of_block_store = program->actor.phase;
    }
    if (!sync.is_flag || !earlier || program->phase_of_block_store < program->actor.phase_of_barrier)
        return;
    const bool is_covered = ask_for_barrier(checker, earlier, site) == 1;
    Diagnostic *finding =
        (is_covered ? checker_start_warning : checker_start_finding)(checker, "missing-barrier");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message,
                "one thread raises this flag while others may have yet to store their lanes");
    if (is_covered)
        diagnostic_add_detail(finding, "this Triton happens to put a barrier between them");
    diagnostic_add_detail(finding, "help: put `tl.debug_barrier()` before it");
    diagnostic_add_note(finding, earlier->op->location, "stores what the flag announces");
    checker_finish_finding(checker, 0);
}

void check_conflicts(Checker *checker) {
    Conflicts *conflicts = checker->conflicts;
    const AccessSite *site = checker->base.event->site;
    ProgramClock *actor = &checker->program->actor;
    const SyncKind sync = conflicts->syncs[site->number];
    if (site->provenance >= 0 &&
        !conflicts->histories[checker->base.launch->arguments[site->provenance].buffer]->is_written)
        return;
    if (conflicts->signals_by_flags)
        check_flag(checker, sync);
    /* To hand a scalar atomic's result to all its threads, a program passes a barrier. */
    if (sync.plane == UPDATES && !sync.is_flag && !site->block->rank &&
        checker->use_flags[ir_result(site->op)->id] & IS_USED)
        ordering_pass_barrier(actor);
    ConflictVisit visit = {checker, sync, ordering_record_access(&conflicts->ordering, actor, site->number),
                           .element_bytes = ELEMENTS[site->block->element].bytes};
    event_each_run(checker->base.event, visit_run, &visit);
    /* An atomic cannot order itself: it might have come before the release that it acquires. */
    if (sync.is_atomic && conflicts->ordering.has_releases)
        checker_synchronize(checker);
}

bool checker_has_written(const Checker *checker, uint32_t buffer, size_t byte) {
    const AccessHistory *history = checker->conflicts->histories[buffer];
    const uint64_t place =
        (size_t)(checker->base.launch->buffers[buffer].start + byte - history->start) / history->unit;
    return range_map_get(&history->planes[WRITES], place, &(uint64_t){place + 1}) ||
           range_map_get(&history->planes[UPDATES], place, &(uint64_t){place + 1});
}
