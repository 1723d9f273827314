/* Updates in place, in a pack. A pack that fails runs again, so it may overwrite what it has loaded only once
 * nothing can fail any more, and only if no program's addresses are another's. */
#include "interp/memory/access.h"

static bool loads_through(IrOp *const *first, IrOp *const *end, const IrValue *pointer) {
    for (IrOp *const *op = first; op < end; op++)
        if ((*op)->code == IR_LOAD && ir_operand(*op, 0) == pointer)
            return true;
    return false;
}

static bool is_update(const IrBlock *block, IrOp *const *op) {
    return (*op)->code == IR_STORE && loads_through(block->ops.items, op, ir_operand(*op, 0));
}

/* Whether a load that comes after one update goes through the pointer of any, and so might miss what that
 * wrote. Of other loads, packer_suits makes sure that they are from other tensors. */
static bool rereads(const IrBlock *block) {
    IrOp *const *first = NULL, *const *end = block->ops.items + block->ops.count;
    EACH (op, block->ops) {
        if (!is_update(block, op))
            continue;
        first = first ? first : op;
        if (loads_through(first, end, ir_operand(*op, 0)))
            return true;
    }
    return false;
}

void plan_sink_updates(Arena *arena, IrFunction *packed) {
    IrBlock *entry = ir_entry(&packed->body);
    if (packed->body.blocks.count > 1 || plan_last_atomic(packed) || rereads(entry))
        return;
    IrOpList ops = {0};
    for (unsigned wants_updates = 0; wants_updates < 2; wants_updates++)
        EACH (op, entry->ops)
            if (*op != ir_terminator(entry) && is_update(entry, op) == wants_updates)
                PUSH(arena, ops, *op);
    PUSH(arena, ops, ir_terminator(entry));
    entry->ops = ops;
}

typedef struct {
    SlotId pointer;
    int provenance;
    unsigned element_bytes;
} UpdateTarget;

typedef LIST(UpdateTarget) UpdateTargets;

/* Each program's addresses, through both pointers, lie in a range of their own. */
static bool are_apart(const Affine *a, const Affine *b, uint32_t programs, unsigned element_bytes) {
    const int64_t span = MAX(a->high, b->high) - MIN(a->low, b->low) + element_bytes,
                  step = a->parts[0].stride;
    return a->high + element_bytes <= b->low || b->high + element_bytes <= a->low ||
           (step == b->parts[0].stride && span <= step * programs);
}

/* Whatever its mask. */
static bool cannot_fault(const Frame *frame, const UpdateTarget *target) {
    const LaunchParams *params = frame->run->params;
    const Buffer *buffer = &params->buffers[params->arguments[target->provenance].buffer];
    const Structure *pointer = structure_in(frame, target->pointer);
    return pointer->form == FORM_AFFINE && !buffer->is_read_only &&
           buffer_holds(buffer, (AddressRange){(uint64_t)pointer->affine.low, (uint64_t)pointer->affine.high},
                        target->element_bytes);
}

static bool run_separation(Frame *frame, const Instruction *instruction) {
    const UpdateTargets *targets = instruction->detail;
    EACH (target, *targets) {
        if (!cannot_fault(frame, target))
            return frame_halt(frame, PROGRAM_STOPPED);
        for (const UpdateTarget *other = targets->items; other <= target; other++)
            if (!are_apart(&structure_in(frame, target->pointer)->affine,
                           &structure_in(frame, other->pointer)->affine, frame->run->plan->programs_per_frame,
                           MAX(target->element_bytes, other->element_bytes)))
                return frame_halt(frame, PROGRAM_STOPPED);
    }
    return true;
}

/* Whether the pointer may be affine, with the programs as its first dim. */
static bool has_program_stride(const Planner *p, const IrValue *pointer) {
    const Term term = term_of(p, pointer);
    const Dims *dims = &slot_of(p, term)->dims;
    return dims->rank && varying_of_dim(dims, term.varying, 0) == plan_program_bits(p, pointer->type);
}

void plan_allow_updates(Planner *p) {
    const IrBlock *entry = ir_entry(&p->plan->kernel->body);
    if (p->plan->programs_per_frame == 1 || p->plan->kernel->body.blocks.count > 1)
        return;
    IrOp **const end = &LAST(entry->ops), **first = end;
    while (first > entry->ops.items && is_update(entry, first - 1))
        first--;
    if (*first != p->op)
        return;
    for (IrOp **op = first; op < end; op++)
        if (!has_program_stride(p, ir_operand(*op, 0)))
            return;
    UpdateTargets *targets = NEW(p->arena, UpdateTargets);
    for (IrOp **op = first; op < end; op++) {
        const IrValue *pointer = ir_operand(*op, 0);
        PUSH(p->arena, *targets,
             (UpdateTarget){plan_input(p, term_of(p, pointer)), p->bindings[pointer->id].provenance,
                            ELEMENTS[pointer->type->pointee->element].bytes});
        PUSH(p->arena, p->plan->updates, *op);
    }
    emit_instruction(p, run_separation, targets);
}
