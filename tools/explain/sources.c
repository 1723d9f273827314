/* The observer that finds which elements of memory some wanted ones were made from. It logs what each
 * program does, and walks that backwards when the program ends. */
#include "tools/explain/replay.h"
#include "tools/observe/shadows.h"

typedef struct {
    ReplayPlace place; /* of an access's run */
    uint32_t index, count;
} LoggedRun;

typedef struct {
    const IrOp *op;
    const AccessSite *site;
    IrValueList from, to;        /* of a pass */
    uint32_t first_run, end_run; /* of an access, or where a select's condition is true */
} LoggedOp;

typedef struct {
    LIST(LoggedOp) ops;
    LIST(LoggedRun) runs;
    Shadows needed; /* flags */
    bool wrote_wanted;
} ProgramLog;

static void log_run(void *context, MemoryRun run) {
    Replayer *replay = context;
    ProgramLog *log = replay->base.program;
    const Event *event = replay->base.event;
    const ReplayPlace place = replay_place(replay, run);
    if (!place.arrays)
        return;
    PUSH(&replay->base.arena, log->runs, (LoggedRun){place, run.index, run.count});
    for (size_t i = place.first; ir_has_trait(event->op, IR_WRITES) && i < place.first + run.count; i++) {
        log->wrote_wanted |= place.arrays->wanted && place.arrays->wanted[i];
        if (place.arrays->writers)
            place.arrays->writers[i] = (int64_t)(event->number << REPLAY_SITE_BITS | event->site->number) + 1;
    }
}

static void log_condition(Observer *observer, ProgramLog *log, const IrValue *condition) {
    const int32_t *lanes = observer_lanes(observer, condition);
    for (uint32_t i = 0; i < condition->type->count; i++) {
        if (lanes[i] && i && lanes[i - 1])
            LAST(log->runs).count++;
        else if (lanes[i])
            PUSH(&observer->arena, log->runs, (LoggedRun){.index = i, .count = 1});
    }
}

static void need(Observer *observer, const ProgramLog *log, IrElements elements) {
    int32_t *flags = elements.count ? shadows_edit(observer, &log->needed, elements.first.value) : NULL;
    for (uint32_t i = 0; i < elements.count; i++)
        flags[elements.first.index + i * elements.step] = 1;
}

static void need_lanes(Observer *observer, const ProgramLog *log, const IrValue *value, uint32_t index) {
    need(observer, log, (IrElements){{value, index % ir_element_count(value)}, 1, 1});
}

/* A loaded index is a source too, so the address is followed, though not the mask. */
static void walk_access(Observer *observer, const ProgramLog *log, const LoggedOp *logged) {
    const IrOp *op = logged->op;
    const int32_t *needed = op->results.count ? shadows_read(&log->needed, ir_result(op)) : NULL;
    const bool writes = ir_has_trait(op, IR_WRITES);
    for (uint32_t place = logged->first_run; (needed || writes) && place < logged->end_run; place++) {
        const LoggedRun *run = &log->runs.items[place];
        const ReplayArrays *arrays = run->place.arrays;
        for (uint32_t i = 0; i < run->count; i++) {
            const bool is_read = needed && needed[run->index + i];
            if (is_read && arrays->used)
                arrays->used[run->place.first + i] = true;
            if (!is_read && !(writes && arrays->wanted && arrays->wanted[run->place.first + i]))
                continue;
            EACH (operand, op->operands)
                if (*operand == ir_operand(op, 0) || *operand == logged->site->data)
                    need_lanes(observer, log, *operand, run->index + i);
        }
    }
}

static void walk_select(Observer *observer, const ProgramLog *log, const LoggedOp *logged) {
    const IrOp *op = logged->op;
    const int32_t *needed = shadows_read(&log->needed, ir_result(op));
    const uint32_t conditions = ir_operand(op, 0)->type->count;
    bool *is_true = memset(observer_scratch(observer, conditions), 0, conditions);
    for (uint32_t place = logged->first_run; needed && place < logged->end_run; place++)
        memset(is_true + log->runs.items[place].index, true, log->runs.items[place].count);
    for (uint32_t i = 0; needed && i < ir_element_count(ir_result(op)); i++) {
        if (needed[i]) {
            need_lanes(observer, log, ir_operand(op, 0), i);
            need_lanes(observer, log, ir_operand(op, is_true[i % conditions] ? 1 : 2), i);
        }
    }
}

static void walk_result(Observer *observer, const ProgramLog *log, const IrValue *result) {
    const IrOp *op = result->definition;
    const int32_t *needed = shadows_read(&log->needed, result);
    bool needs_all = needed && op->code != IR_SPLIT;
    for (uint32_t i = 0; needs_all && i < ir_element_count(result); i++)
        needs_all = needed[i];
    for (uint32_t operand = 0; needed && operand < op->operands.count; operand++) {
        const IrValue *value = ir_operand(op, operand);
        if (needs_all)
            need(observer, log, (IrElements){{value, 0}, ir_element_count(value), 1});
        for (uint32_t i = 0; !needs_all && i < ir_element_count(result); i++)
            if (needed[i])
                need(observer, log, ir_sources((IrElement){result, i}, operand));
    }
}

/* All move at once: a loop may swap two of its variables. */
static void walk_pass(Observer *observer, const ProgramLog *log, const LoggedOp *logged) {
    const int32_t **passed = observer_scratch(observer, logged->to.count);
    for (uint32_t i = 0; i < logged->to.count; i++) {
        const int32_t *needed = shadows_read(&log->needed, logged->to.items[i]);
        const uint32_t count = ir_element_count(logged->to.items[i]);
        passed[i] = needed ? memcpy(observer_scratch(observer, count), needed, count * sizeof *needed) : NULL;
        shadows_clear(&log->needed, logged->to.items[i]);
    }
    for (uint32_t i = 0; i < MIN(logged->from.count, logged->to.count); i++) {
        int32_t *flags = passed[i] ? shadows_edit(observer, &log->needed, logged->from.items[i]) : NULL;
        for (uint32_t lane = 0; flags && lane < ir_element_count(logged->from.items[i]); lane++)
            flags[lane] |= passed[i][lane];
    }
}

static void walk_back(Observer *observer, const ProgramLog *log) {
    for (uint32_t place = log->ops.count; place-- > 0;) {
        const LoggedOp *logged = &log->ops.items[place];
        observer->scratch.used = 0;
        if (logged->to.count) {
            walk_pass(observer, log, logged);
            continue;
        }
        if (logged->site)
            walk_access(observer, log, logged);
        else if (logged->op->code == IR_SELECT)
            walk_select(observer, log, logged);
        else
            EACH (result, logged->op->results)
                walk_result(observer, log, *result);
        EACH (result, logged->op->results)
            shadows_clear(&log->needed, *result);
    }
}

static void hear(void *self) {
    Observer *observer = self;
    ProgramLog *log = observer->program;
    const Event *event = observer->event;
    LoggedOp logged = {event->op, .first_run = log->runs.count};
    if (event->kind == EVENT_FINISH) {
        if (log->wrote_wanted)
            walk_back(observer, log);
        log->ops.count = log->runs.count = 0;
        log->wrote_wanted = false;
        return;
    }
    if (event->kind == EVENT_ACCESS) {
        logged.site = event->site;
        event_each_run(event, log_run, observer);
    } else if (event->kind == EVENT_PASS) {
        logged.from = event->from;
        logged.to = event->to;
    } else if (event->kind != EVENT_AFTER_OP || ir_family(event->op) == IR_ACCESS) {
        return;
    } else if (event->op->code == IR_SELECT) {
        log_condition(observer, log, ir_operand(event->op, 0));
    }
    logged.end_run = log->runs.count;
    PUSH(&observer->arena, log->ops, logged);
}

static void *create_program(void *self) {
    Observer *observer = self;
    ProgramLog *log = NEW(&observer->arena, ProgramLog);
    log->needed = shadows_create(observer, sizeof(int32_t));
    return log;
}

/* One program of a persistent kernel may do all the work. */
static void prepare(void *self) { ((Observer *)self)->arena.limit = (size_t)1 << 31; }

static void conclude(void *self) {
    Replayer *replay = self;
    EACH (site, plan_sites(replay->base.plan)) {
        const IrOp *op = (*site)->op;
        const int argument = (*site)->provenance;
        json_object_update_new(
            replay_describe(replay, "sites", ir_name(op), op->location),
            json_pack("{sbss}", "writes", ir_has_trait(op, IR_WRITES), "argument",
                      argument < 0 ? "" : launch_name(replay->base.launch, (uint32_t)argument)));
    }
}

bool replay_sources(const Replayer *replay, Diagnostic *error) {
    static const ObserverKind kind = {prepare, create_program, hear};
    Replayer own = *replay;
    return replay_observe(&own, &kind, conclude, error);
}
