/* Which buffer a pointer came from, where only the run can tell: it was chosen by a branch, loaded from a
 * table or made of an integer. */
#include "tools/check/checker.h"

static Provenance *provenance_of(const Checker *checker, const IrValue *value) {
    return &checker->program->tags[value->id].provenance;
}

void checker_seed_provenance(Checker *checker) {
    const IrValueList arguments = ir_entry(&plan_function(checker->base.plan)->body)->arguments;
    for (uint32_t i = 0; i < arguments.count; i++)
        if (is_tensor_type(arguments.items[i]->type))
            *provenance_of(checker, arguments.items[i]) =
                (Provenance){checker->base.launch->arguments[i].buffer + 1, i + 1};
}

static Provenance provenance_by_address(const Checker *checker, const IrValue *value) {
    const Launch *launch = checker->base.launch;
    const Stored stored = event_value(checker->base.event, value);
    const uint64_t *addresses = stored.lanes;
    const uint32_t buffer = launch_buffer_of_address(launch, -1, addresses[0]);
    bool holds_all = buffer < launch->buffer_count;
    for (uint32_t i = 1; holds_all && i < varying_lanes(stored.varying); i++)
        holds_all = launch_buffer_of_address(launch, -1, addresses[i]) == buffer;
    return (Provenance){holds_all ? buffer + 1 : 0, 0};
}

static Provenance provenance_of_choice(const Checker *checker, const IrOp *op) {
    const Provenance first = *provenance_of(checker, ir_operand(op, 1)),
                     second = *provenance_of(checker, ir_operand(op, 2));
    if (!event_value(checker->base.event, ir_operand(op, 0)).varying)
        return event_lane(checker->base.event, ir_operand(op, 0), 0) ? first : second;
    return first.buffer == second.buffer ? (Provenance){first.buffer, 0} : (Provenance){0};
}

static Provenance provenance_of_result(const Checker *checker, const IrOp *op) {
    const IrType *type = ir_result(op)->type;
    const Provenance left = *provenance_of(checker, ir_operand(op, 0)),
                     right = *provenance_of(checker, LAST(op->operands));
    switch (op->code) {
    case IR_LOAD:
        return type->pointee || (type->element == ELEMENT_I64 && !type->rank)
                   ? provenance_by_address(checker, ir_result(op))
                   : (Provenance){0};
    case IR_INT_TO_PTR: return left.buffer ? left : provenance_by_address(checker, ir_result(op));
    case IR_SELECT: return provenance_of_choice(checker, op);
    case IR_ADDI: return !right.buffer ? left : !left.buffer ? right : (Provenance){0};
    case IR_SUBI:
    case IR_ADDPTR: return right.buffer ? (Provenance){0} : left;
    case IR_BITCAST:
    case IR_PTR_TO_INT:
    case IR_MAKE_BLOCK_PTR:
    case IR_MAKE_DESCRIPTOR:
    case IR_ADVANCE: return left;
    default: return ir_family(op) == IR_MOVE && op->operands.count == 1 ? left : (Provenance){0};
    }
}

void checker_follow_provenance(Checker *checker) {
    const IrOp *op = checker->base.event->op;
    if (op->results.count == 1 && op->operands.count)
        *provenance_of(checker, ir_result(op)) = provenance_of_result(checker, op);
}
