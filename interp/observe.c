/* Events for an observer. A plan without one has no trace of them. */
#include "interp/planner.h"

#include <assert.h>

typedef struct {
    const IrValue *value;
    Term term;
} Shown;

typedef LIST(Shown) ShownList;

struct Event {
    Frame *frame;
    const Instruction *instruction;
};

static bool run_observation(Frame *frame, const Instruction *instruction) {
    const Observer *observer = frame->run->plan->settings.observer;
    observer->after_op(observer->context, &(Event){frame, instruction});
    return true;
}

static void show(Planner *p, ShownList *shown, IrValueList values) {
    EACH (value, values) {
        PUSH(p->arena, *shown, (Shown){*value, term_of(p, *value)});
        input(p, term_of(p, *value));
    }
}

void emit_observation(Planner *p) {
    ShownList *shown = NEW(p->arena, ShownList);
    show(p, shown, p->op->operands);
    show(p, shown, p->op->results);
    emit(p, run_observation, shown);
}

const IrOp *event_op(const Event *event) { return event->instruction->op; }
const uint32_t *event_program(const Event *event) { return event->frame->program; }

int64_t event_lane(const Event *event, const IrValue *value, uint32_t index) {
    const ShownList *shown = event->instruction->detail;
    EACH (item, *shown)
        if (item->value == value)
            return term_lane(event->frame, item->term, index);
    assert(!"the value belongs to another op");
    return 0;
}
