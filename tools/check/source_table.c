/* The sources that taints number. */
#include "tools/check/checker.h"

const CauseInfo TAINT_CAUSES[CAUSE_COUNT] = {
    [CAUSE_MASKED_OFF] = {TAINT_UNDEFINED, "uninitialized"},
    [CAUSE_NEVER_WRITTEN] = {TAINT_UNDEFINED, "uninitialized"},
    [CAUSE_PAST_SHAPE] = {TAINT_UNDEFINED, "out-of-bounds"},
    [CAUSE_PADDING] = {TAINT_UNDEFINED, "padding"},
    [CAUSE_SIGNED_WRAP] = {TAINT_WRAPPED, "overflow"},
    [CAUSE_UNSIGNED_WRAP] = {TAINT_WRAPPED, "overflow"},
    [CAUSE_BELOW_ZERO] = {TAINT_WRAPPED, "overflow"},
    [CAUSE_NAN] = {TAINT_NAN, "nan"},
    [CAUSE_BAD_DIVISION] = {TAINT_SUSPECT, "division-by-zero"},
    [CAUSE_LONG_SHIFT] = {TAINT_SUSPECT, "division-by-zero"},
    [CAUSE_INFINITY] = {TAINT_SUSPECT, "infinity"},
    [CAUSE_NEGATIVE_QUOTIENT] = {TAINT_SUSPECT, "floor-division"},
    [CAUSE_ADDRESS] = {TAINT_SUSPECT, "address-as-data"},
    [CAUSE_SUMMED_PADDING] = {TAINT_SUSPECT, "padding"},
};

static Source new_source(Checker *checker, Cause cause, uint32_t place, void *evidence) {
    const IrOp *op = checker->base.event->op;
    const Launch *launch = checker->base.launch;
    Source source = {
        op, cause,
        finding_is_ignored_at(launch->session, launch->kernel, TAINT_CAUSES[cause].finding, op->location),
        .is_garbage = cause == CAUSE_NEVER_WRITTEN,
        .harm = cause == CAUSE_MASKED_OFF || cause == CAUSE_PADDING ? HARM_PENDING : HARM_DONE};
    source.members[place / 64] = (uint64_t)1 << place % 64;
    source.evidence =
        evidence || (checker->screen && cause == CAUSE_MASKED_OFF)
            ? evidence
            : arena_allocate(&checker->base.arena, ir_result(op)->type->count, sizeof *source.evidence);
    checker->has_padding |= TAINT_CAUSES[cause].kind == TAINT_UNDEFINED && !source.is_garbage;
    return source;
}

/* Its evidence is used again, as this may happen at every op. */
static void replace_last(Checker *checker, Cause cause, uint32_t place) {
    Source *last = &checker->sources[TAINT_CAUSES[cause].kind].items[place];
    *last = new_source(checker, cause, place,
                       ir_result(last->op)->type->count >= ir_result(checker->base.event->op)->type->count
                           ? last->evidence
                           : NULL);
}

Taint taint_new(Checker *checker, Cause cause, Source **source) {
    const TaintKind kind = TAINT_CAUSES[cause].kind;
    __typeof__(checker->sources[0]) *sources = &checker->sources[kind];
    uint32_t place = 0;
    while (place < sources->count &&
           (sources->items[place].op != checker->base.event->op || sources->items[place].cause != cause))
        place++;
    if (place == sources->count && place < MAX_SOURCES)
        PUSH(&checker->base.arena, *sources, new_source(checker, cause, place, NULL));
    else if (place == MAX_SOURCES) /* the last takes the blame for those that do not fit */
        replace_last(checker, cause, --place);
    *source = &sources->items[place];
    checker->program->is_tainted = true;
    if (checker->screen) { /* it follows only masked-off lanes, and does not ask whose they are */
        checker->base.is_done |= cause != CAUSE_MASKED_OFF;
        place = 0;
    }
    return (*source)->is_ignored ? 0 : (place + 1) << 8 * kind;
}

/* The number of an equal source, which is added if there are fewer than `limit`; otherwise 0. */
static uint32_t intern(Checker *checker, TaintKind kind, Source wanted, uint32_t limit) {
    __typeof__(checker->sources[0]) *sources = &checker->sources[kind];
    for (uint32_t place = 0; place < sources->count; place++)
        if (sources->items[place].harm == wanted.harm &&
            memcmp(sources->items[place].members, wanted.members, sizeof wanted.members) == 0)
            return place + 1;
    if (sources->count >= limit)
        return 0;
    memset(wanted.twins, 0, sizeof wanted.twins);
    PUSH(&checker->base.arena, *sources, wanted);
    return sources->count;
}

/* Where two meet, the heavier hides the other. */
typedef enum { WEIGHT_SUSPECT, WEIGHT_HARMLESS, WEIGHT_DEFINED_PADDING, WEIGHT_FINDING } Weight;

static Weight weight_of(const Source *source) {
    if (source->harm == HARM_NONE)
        return WEIGHT_HARMLESS;
    if (source->cause == CAUSE_PADDING)
        return WEIGHT_DEFINED_PADDING;
    return TAINT_CAUSES[source->cause].kind == TAINT_SUSPECT && source->cause != CAUSE_BAD_DIVISION
               ? WEIGHT_SUSPECT
               : WEIGHT_FINDING;
}

/* The number of a source that stands for both. Room is kept for single ones, so one may have to do. */
static uint32_t join_sources(Checker *checker, TaintKind kind, uint32_t a, uint32_t b) {
    const Source *first = &checker->sources[kind].items[MIN(a, b) - 1],
                 *second = &checker->sources[kind].items[MAX(a, b) - 1];
    if (weight_of(first) != weight_of(second))
        return weight_of(first) > weight_of(second) ? MIN(a, b) : MAX(a, b);
    const uint32_t worse =
        first->harm < second->harm || first->is_garbage > second->is_garbage ? MIN(a, b) : MAX(a, b);
    Source both = *second;
    for (size_t i = 0; i < COUNT_OF(both.members); i++)
        both.members[i] |= first->members[i];
    both.harm = MIN(first->harm, second->harm);
    both.is_garbage |= first->is_garbage;
    const uint32_t number = intern(checker, kind, both, MAX_SOURCES / 2);
    return number ? number : worse;
}

Taint taint_meet(Checker *checker, Taint a, Taint b) {
    Taint result = 0;
    for (TaintKind kind = 0; kind < TAINT_KINDS; kind++) {
        const uint32_t left = a >> 8 * kind & 0xff, right = b >> 8 * kind & 0xff;
        result |= (left && right && left != right ? join_sources(checker, kind, left, right) : left | right)
                  << 8 * kind;
    }
    checker->last_meeting.a = a;
    checker->last_meeting.b = b;
    return checker->last_meeting.result = result;
}

Taint taint_with_harm(Checker *checker, Taint taint, Harm harm) {
    const Taint own = taint_of_kind(TAINT_UNDEFINED);
    const Source *source = taint & own ? source_of(checker, TAINT_UNDEFINED, taint) : NULL;
    if (!source || source->is_garbage || source->harm == harm)
        return taint;
    if (source->cause == CAUSE_PADDING) /* it is defined, and has been judged */
        return taint & ~own;
    uint32_t twin = source->twins[harm];
    if (!twin) {
        Source changed = *source;
        changed.harm = harm;
        twin = intern(checker, TAINT_UNDEFINED, changed, MAX_SOURCES * 3 / 4);
        checker->sources[TAINT_UNDEFINED].items[(taint & own) - 1].twins[harm] = (uint8_t)twin;
    }
    /* With no room, a harmless one is forgotten. */
    return twin || harm == HARM_NONE ? (taint & ~own) | twin : taint;
}

const Source *taint_first_member(const Checker *checker, TaintKind kind, Taint taint) {
    uint32_t member = 0;
    while (!source_has_member(source_of(checker, kind, taint), member))
        member++;
    return &checker->sources[kind].items[member];
}

bool taint_explains_all(const Checker *checker, Taint taint) {
    for (TaintKind kind = 0; !checker->screen && kind < TAINT_KINDS; kind++)
        if (taint & taint_of_kind(kind) && weight_of(source_of(checker, kind, taint)) == WEIGHT_FINDING)
            return true;
    return false;
}
