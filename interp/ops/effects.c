/* Assertions and printing. */
#include "interp/plan/lower.h"
#include "interp/structure/structure.h"

#include <inttypes.h>

static bool run_assert(Frame *frame, const Instruction *instruction) {
    const Term *condition = instruction->detail;
    if (is_full_box(frame, condition->slot))
        return true;
    const int32_t *lanes = dense_lanes(frame, condition->slot);
    const uint32_t count = varying_lanes(condition->varying);
    int32_t all = -1;
    for (uint32_t lane = 0; lane < count; lane++)
        all &= lanes[lane];
    if (all)
        return true;
    uint32_t lane = 0;
    while (lanes[lane])
        lane++;
    const IrOp *op = instruction->op;
    const char *message = ir_text(op, "message");
    Diagnostic fault;
    diagnostic_set(&fault, SEVERITY_FAULT, "assert", op->location, "assertion failed%s%s",
                   *message ? ": " : "", message);
    if (ir_operand(op, 0)->type->rank)
        diagnostic_add_detail(&fault, "lane %u of %u is the first that fails",
                              varying_index_of_lane(condition->varying, lane),
                              ir_operand(op, 0)->type->count);
    return frame_survive(frame, op, &fault, varying_index_of_lane(condition->varying, lane));
}

void lower_assert(Planner *p) {
    Term condition = operand_term(p, 0);
    plan_input(p, condition);
    plan_keep_for_observer(p);
    emit_instruction(p, run_assert, arena_copy(p->arena, &condition, sizeof condition));
}

enum { LINE_BYTES = 2048 };

static void append_index(char *line, const IrType *type, uint32_t index) {
    text_append(line, LINE_BYTES, " idx (");
    for (uint32_t axis = 0; axis < type->rank; axis++) {
        int width = snprintf(NULL, 0, "%u", type->shape[axis] - 1);
        text_append(line, LINE_BYTES, "%s%*u", axis ? ", " : "", width,
                    varying_lane_of_index(varying_of_axis(type, axis), index));
    }
    text_append(line, LINE_BYTES, ")");
}

static void append_value(char *line, const IrOp *op, uint32_t operand, int64_t lane) {
    const Element element = ir_operand(op, operand)->type->element;
    const IrAttribute *signs = ir_attribute(op, "isSigned");
    const uint64_t bits = lane_to_bits(element, lane);
    if (element == ELEMENT_POINTER)
        text_append(line, LINE_BYTES, "0x%" PRIx64, bits);
    else if (ir_integer(op, "hex", false))
        text_append(line, LINE_BYTES, "0x%0*" PRIx64, ELEMENTS[element].bits / 4, bits);
    else if (element_is_float(element))
        text_append(line, LINE_BYTES, "%f", lane_to_double(element, lane));
    else if (element != ELEMENT_I1 && signs && operand < signs->integers.count &&
             signs->integers.items[operand])
        text_append(line, LINE_BYTES, "%" PRId64, lane);
    else
        text_append(line, LINE_BYTES, "%" PRIu64, bits);
}

static void print_line(const Frame *frame, char *line) {
    const LaunchParams *params = frame->run->params;
    size_t length = MIN(strlen(line), (size_t)LINE_BYTES - 2);
    memcpy(line + length, "\n", 2);
    if (params->print)
        params->print(params->context, line);
}

/* The lines are those that a GPU prints, but once each and in order. */
static bool run_print(Frame *frame, const Instruction *instruction) {
    const IrOp *op = instruction->op;
    const Term *terms = instruction->detail;
    char line[LINE_BYTES];
    const int start = snprintf(line, sizeof line, "pid (%u, %u, %u)", frame->program[0], frame->program[1],
                               frame->program[2]);
    if (!op->operands.count) {
        text_append(line, sizeof line, "%s", ir_text(op, "prefix"));
        print_line(frame, line);
    }
    for (uint32_t i = 0; i < op->operands.count; i++) {
        const IrType *type = ir_operand(op, i)->type;
        for (uint32_t index = 0; index < type->count; index++) {
            line[start] = '\0';
            append_index(line, type, index);
            text_append(line, sizeof line, "%s", ir_text(op, "prefix"));
            if (op->operands.count > 1)
                text_append(line, sizeof line, "(operand %u) ", i);
            append_value(line, op, i, term_lane(frame, terms[i], index));
            print_line(frame, line);
            if (frame_should_stop(frame))
                return frame_halt(frame, PROGRAM_STOPPED);
        }
    }
    return true;
}

void lower_print(Planner *p) {
    Term *terms = NEW_ARRAY(p->arena, Term, p->op->operands.count);
    for (uint32_t i = 0; i < p->op->operands.count; i++)
        plan_input(p, terms[i] = operand_term(p, i));
    emit_instruction(
        p, starts_with(ir_text(p->op, "prefix"), PRINT_AS_ARRAY) ? frame_print_as_array : run_print, terms);
    p->plan->prints = true;
}
