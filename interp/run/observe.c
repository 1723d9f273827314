/* Events for an observer. */
#include "interp/events.h"
#include "interp/memory/access.h"
#include "ir/dependence.h"

bool frame_tell(Frame *frame, Event *event) {
    const LaunchParams *params = frame->run->params;
    event->number = frame->number;
    event->program = frame->program;
    event->state = &frame->observer_state;
    event->frame = frame;
    if (!params->observe || params->observe(frame->observer, event))
        return true;
    frame->run->end_program = 0;
    return frame_halt(frame, PROGRAM_STOPPED);
}

bool frame_survive(Frame *frame, const IrOp *op, Diagnostic *fault, uint32_t index) {
    if (frame->run->params->observe) {
        frame_name_program(frame, fault);
        return frame_tell(frame, &(Event){EVENT_FAULT, op, .fault = fault, .fault_index = index});
    }
    if (fault->severity == SEVERITY_FAULT)
        return frame_fault(frame, fault);
    frame_warn(frame, fault);
    return true;
}

/* Planning */

static bool run_event(Frame *frame, const Instruction *instruction) {
    Event event = *(const Event *)instruction->detail;
    return frame_tell(frame, &event);
}

static void keep_values(Planner *p, IrValueList values) {
    EACH (value, values)
        plan_input(p, term_of(p, *value));
}

void plan_keep_for_observer(Planner *p) {
    IrElement named[IR_MAX_NAMED_INPUTS];
    if (!is_observed(p))
        return;
    keep_values(p, p->op->operands);
    for (uint32_t i = 0, count = p->is_heard ? 0 : ir_named_inputs(p->op, 0, named); i < count; i++)
        plan_input(p, term_of(p, named[i].value));
}

static bool is_any_heard(const Planner *p, IrValueList values) {
    bool is_heard = !p->is_heard || !values.count;
    EACH (value, values)
        is_heard = is_heard || p->is_heard[(*value)->id];
    return is_heard;
}

void emit_op_event(Planner *p, bool has_run) {
    const bool is_heard = has_run ? is_any_heard(p, p->op->results) : !p->is_heard || event_op_decides(p->op);
    if (!is_observed(p) || !is_heard)
        return;
    plan_keep_for_observer(p);
    if (has_run)
        keep_values(p, p->op->results);
    emit_instruction(p, run_event, DETAIL(p, Event, has_run ? EVENT_AFTER_OP : EVENT_BEFORE_OP, p->op));
}

void emit_pass_event(Planner *p, IrValueList from, IrValueList to, bool has_arrived) {
    if (!is_observed(p) || !to.count || !is_any_heard(p, to))
        return;
    if (has_arrived)
        keep_values(p, to);
    emit_instruction(p, run_event,
                     DETAIL(p, Event, EVENT_PASS, p->op, .from = from, .to = to, .has_arrived = has_arrived));
}

/* Reading values */

static Term term_in(const Event *event, const IrValue *value) {
    return event->frame->run->plan->bindings[value->id].term;
}

Stored event_value(const Event *event, const IrValue *value) {
    const Term term = term_in(event, value);
    return (Stored){dense_lanes(event->frame, term.slot), term.varying, event->frame->slots[term.slot].bytes};
}

int64_t event_lane(const Event *event, const IrValue *value, uint32_t index) {
    return term_lane(event->frame, term_in(event, value), index);
}

const void *event_lanes(const Event *event, const IrValue *value, void *scratch) {
    const Stored stored = event_value(event, value);
    if (stored.varying == varying_all(value->type))
        return stored.lanes;
    Remap expansion;
    plan_prepare_expansion(&expansion, stored.varying, varying_all(value->type), stored.bytes);
    event->frame->cpu->remap(scratch, stored.lanes, &expansion, 0, value->type->count);
    return scratch;
}

void event_overwrite(const Event *event, const IrValue *result, const void *lanes) {
    const Term term = term_in(event, result);
    const uint32_t count = varying_lanes(term.varying), bytes = event->frame->slots[term.slot].bytes;
    dense_lanes(event->frame, term.slot);
    void *own = event->frame->lanes[term.slot]; /* just computed, so nothing shares them */
    if (count == result->type->count)
        memcpy(own, lanes, (size_t)count * bytes);
    else
        for (uint32_t lane = 0, i = 0; lane < count; lane++, i = (i - term.varying) & term.varying)
            write_lane(own, lane, bytes, read_lane(lanes, i, bytes));
    pad_lanes(own, count, bytes);
}

bool event_is_exact(const Event *event, const IrValue *value) {
    const SlotId slot = term_in(event, value).slot;
    return is_in_pieces(event->frame, slot) ||
           (event->frame->slots[slot].dims.rank && structure_in(event->frame, slot)->form == FORM_AFFINE);
}

Bounds event_bounds(const Event *event, const IrValue *value) {
    if (event_is_exact(event, value)) {
        const Structure *structure = structure_in(event->frame, term_in(event, value).slot);
        return structure->form == FORM_AFFINE ? (Bounds){structure->affine.low, structure->affine.high}
                                              : (Bounds){structure->pieces.low, structure->pieces.high};
    }
    const Stored stored = event_value(event, value);
    const int64_t first = read_lane(stored.lanes, 0, stored.bytes);
    return stored.varying
               ? event->frame->cpu->find_bounds(stored.lanes, varying_lanes(stored.varying), stored.bytes)
               : (Bounds){first, first};
}

const Plan *event_plan(const Event *event) { return event->frame->run->plan; }

const Window *event_window(const Event *event, const IrValue *value) {
    return event_value(event, value).lanes;
}

/* Accesses. An observed one has a lane for every element. */

void event_each_run(const Event *event, RunVisitor *visit, void *context) {
    access_each_run(event->access, event->reach, true, visit, context);
}

bool event_each_stretch(const Event *event, StretchVisitor *visit, void *context) {
    return access_each_stretch(event->access, event->reach, visit, context);
}

bool event_is_unmasked(const Event *event) {
    const Reach *reach = event->reach;
    return reach->form == REACH_BOX ? box_is_full(&reach->box, &event->access->dims)
                                    : reach->form != REACH_NOTHING && !reach->mask;
}

const int32_t *event_mask(const Event *event, int32_t *scratch) {
    const Access *access = event->access;
    const Reach *reach = event->reach;
    if (reach->form == REACH_NOTHING)
        return memset(scratch, 0, access->lanes * sizeof *scratch);
    if (event_is_unmasked(event))
        return NULL;
    if (reach->form != REACH_BOX)
        return reach->mask;
    box_to_lanes(&reach->box, &access->dims, scratch);
    return scratch;
}

const uint64_t *event_addresses(const Event *event, uint64_t *scratch) {
    const Access *access = event->access;
    if (!access->window)
        return view_lanes(event->frame, &access->pointer, access->lanes, scratch);
    window_spell_out(event->frame, access->window, scratch,
                     access_scratch(event->frame, access, SCRATCH_STAGING));
    return scratch;
}
