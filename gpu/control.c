/* Branches and loops. Every thread of a program has the same scalars, so they all go the same way. */
#include "gpu/generator.h"

/* The layout of a value that control flow passes on: the one that it was last given in, if that is known. */
static Value declare_passed(Generator *g, const IrValue *value, const Value *first) {
    const IrType *type = value->type;
    if (type->kind != IR_BLOCK) {
        const char *name = gen_new_name(g, value->variable);
        gen_line(g, "Window<%u> %s;", type->rank, name);
        return scalar(type->element, name);
    }
    GpuLayout layout = gen_default_layout(g, all_bits(type));
    layout.priority = GUESSED;
    if (first && is_held(*first) && layout_placed_bits(first->layout) == all_bits(type))
        layout = layout_of(first->layout, ~0U);
    Value variable = gen_declare(g, value->variable, type->element, gen_preferred(g, value, layout));
    variable.passed = value;
    return variable;
}

static Value *declare_all(Generator *g, IrValueList values) {
    Value *variables = NEW_ARRAY(g->arena, Value, values.count + 1);
    for (uint32_t i = 0; i < values.count; i++)
        define(g, values.items[i], variables[i] = declare_passed(g, values.items[i], NULL));
    return variables;
}

/* All at once, since the sources may be made of the targets. A target with no name is skipped. */
static void pass_values(Generator *g, const Value *targets, IrValue *const *sources, uint32_t count) {
    Value *copies = NEW_ARRAY(g->arena, Value, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        const Value source = value_of(g, sources[i]);
        if (!targets[i].name)
            continue;
        if (targets[i].passed && is_held(source) &&
            layout_placed_bits(source.layout) == layout_placed_bits(targets[i].layout))
            gen_prefer(g, targets[i].passed, source.layout);
        if (sources[i]->type->kind == IR_BLOCK && sources[i]->type->count > 1) {
            copies[i] = gen_copy_of(g, "next", source, targets[i].layout);
        } else {
            copies[i] = scalar(source.element, gen_new_name(g, "next"));
            gen_line(g, "const auto %s = %s;", copies[i].name, gen_at(g, source, (GpuLayout){0}));
        }
    }
    for (uint32_t i = 0; i < count; i++)
        if (targets[i].name)
            gen_copy_into(g, targets[i], copies[i]);
}

static void generate_ops(Generator *g, const IrBlock *block) {
    for (uint32_t i = 0; i + 1 < block->ops.count; i++)
        generate_op(g, block->ops.items[i]);
    g->op = ir_terminator(block);
}

/* Regions of several blocks, as `goto`s. Each block is nested in its dominator, whose values it may use. */

typedef struct {
    const IrRegion *region;
    const Value *results;
    const char *label; /* of the end; with a block's number, of that block */
    Value **arguments; /* by block */
} Jumps;

static void jump(Generator *g, const Jumps *jumps, const IrOp *op, IrSuccessor to) {
    const IrValueList passed = ir_values_from(op->operands, to.first_operand, to.operand_count);
    pass_values(g, jumps->arguments[to.block->index], passed.items, passed.count);
    gen_line(g, "goto %s_%u;", jumps->label, to.block->index);
}

static void leave_region(Generator *g, const IrOp *op, const Value *results) {
    if (op->code == IR_RETURN)
        return;
    const uint32_t first = op->code == IR_CONDITION;
    const IrValueList passed = ir_values_from(op->operands, first, op->operands.count - first);
    pass_values(g, results, passed.items, passed.count);
    if (op->code == IR_CONDITION)
        gen_line(g, "%s = %s;", results[op->operands.count - 1].name, value_of(g, ir_operand(op, 0)).name);
}

static void generate_jumping_block(Generator *g, const Jumps *jumps, const IrBlock *block) {
    if (g->indent > 2 * IR_MAX_NESTING)
        gen_throw_unsupported(g, "its branches are nested too deeply");
    const IrOp *last = ir_terminator(block);
    g->pending = (Accesses){UINT64_MAX, UINT64_MAX};
    generate_ops(g, block);
    EACH (child, jumps->region->blocks)
        if ((*child)->dominator == block && *child != block)
            jumps->arguments[(*child)->index] = declare_all(g, (*child)->arguments);
    gen_line(g, last->code == IR_COND_BR ? "if (%s) {" : "{",
             last->code == IR_COND_BR ? operand(g, 0).name : "");
    EACH (successor, last->successors) {
        if (successor != last->successors.items)
            gen_line(g, "} else {");
        jump(g, jumps, last, *successor);
    }
    if (!last->successors.count) {
        leave_region(g, last, jumps->results);
        gen_line(g, "goto %s;", jumps->label);
    }
    gen_line(g, "}");
    EACH (child, jumps->region->blocks) {
        if ((*child)->dominator == block && *child != block) {
            gen_line(g, "%s_%u: {", jumps->label, (*child)->index);
            generate_jumping_block(g, jumps, *child);
            gen_line(g, "}");
        }
    }
}

void generate_region(Generator *g, const IrRegion *region, const Value *results) {
    if (region->blocks.count == 1) {
        generate_ops(g, ir_entry(region));
        leave_region(g, ir_terminator(ir_entry(region)), results);
        return;
    }
    const Jumps jumps = {region, results, gen_new_name(g, "block"),
                         NEW_ARRAY(g->arena, Value *, region->blocks.count)};
    g->depth++; /* a jump may go back */
    gen_line(g, "{");
    generate_jumping_block(g, &jumps, ir_entry(region));
    gen_line(g, "}");
    gen_line(g, "%s:;", jumps.label);
    g->depth--;
    g->pending = (Accesses){UINT64_MAX, UINT64_MAX};
}

static void generate_branches(Generator *g, const IrOp *op) {
    const Value *results = declare_all(g, op->results);
    const Accesses before = g->pending;
    Accesses after = before;
    gen_line(g, op->code == IR_IF ? "if (%s) {" : "{", op->code == IR_IF ? operand(g, 0).name : "");
    EACH (region, op->regions) {
        if (region != op->regions.items)
            gen_line(g, "} else {");
        g->pending = before;
        generate_region(g, *region, results);
        after = either(after, g->pending);
    }
    gen_line(g, "}");
    g->pending = after;
}

/* Loops */

static Value declare_carried(Generator *g, const IrValue *argument, const IrValue *initial) {
    const Value first = value_of(g, initial), variable = declare_passed(g, argument, &first);
    gen_copy_into(g, variable, first);
    define(g, argument, variable);
    return variable;
}

static void generate_while(Generator *g, const IrOp *op) {
    Value *carried = NEW_ARRAY(g->arena, Value, op->operands.count + 1);
    for (uint32_t i = 0; i < op->operands.count; i++)
        carried[i] = declare_carried(g, ir_body(op, 0)->arguments.items[i], ir_operand(op, i));
    Value *results = declare_all(g, op->results);
    for (uint32_t i = 0; i < op->results.count; i++)
        define(g, ir_body(op, 1)->arguments.items[i], results[i]);
    results[op->results.count] = gen_declare(g, "goes_on", ELEMENT_I1, (GpuLayout){0});
    const bool was_waiting = g->is_waiting;
    g->pending = either(g->pending, gen_accesses_of(g, op));
    g->depth++;
    g->is_waiting = true;
    gen_line(g, "for (;;) {");
    generate_region(g, op->regions.items[0], results);
    gen_line(g, "if (!%s) break;", results[op->results.count].name);
    const Accesses at_exit = g->pending;
    generate_region(g, op->regions.items[1], carried);
    g->is_waiting = was_waiting;
    gen_line(g, "}");
    g->depth--;
    g->pending = at_exit;
}

static bool is_outside(const IrValue *value, const IrOp *loop) {
    return value->block->region != loop->regions.items[0];
}

const IrOp *gen_induction_step(const Generator *g, const IrOp *loop, uint32_t index) {
    const IrBlock *body = ir_body(loop, 0);
    if (g->target.is_plain || loop->regions.items[0]->blocks.count > 1)
        return NULL;
    const IrOp *op = ir_operand(ir_terminator(body), index)->definition;
    if (!op || (op->code != IR_ADDPTR && op->code != IR_ADVANCE && op->code != IR_ADDI) ||
        ir_operand(op, 0) != body->arguments.items[index + 1] ||
        ELEMENTS[ir_result(op)->type->element].bits < (op->code == IR_ADDI ? 32 : 0))
        return NULL;
    for (uint32_t i = 1; i < op->operands.count; i++)
        if (!is_outside(ir_operand(op, i), loop))
            return NULL;
    return op;
}

static Value after_sliding(Generator *g, const IrOp *slide, const IrValue *initial, const char *iterations) {
    const IrValue *result = ir_result(slide);
    if (slide->code == IR_ADVANCE)
        return gen_advanced_window(g, value_of(g, initial), slide, iterations);
    const char *pattern = slide->code == IR_ADDI
                              ? FORMAT(g, "$0 + $1 * %s", iterations)
                              : FORMAT(g, "$0 + %uULL * sx($1) * %s",
                                       ELEMENTS[result->type->pointee->element].bytes, iterations);
    return COMPUTE(g, ir_operand(slide, 0)->variable, result->type->element, pattern, value_of(g, initial),
                   value_of(g, ir_operand(slide, 1)));
}

void gen_define_iteration(Generator *g, const IrOp *loop, const char *iteration) {
    const IrValueList arguments = ir_body(loop, 0)->arguments;
    g->op = loop;
    define(g, arguments.items[0],
           COMPUTE(g, arguments.items[0]->variable, arguments.items[0]->type->element,
                   FORMAT(g, "$0 + $1 * %s", iteration), operand(g, 0), operand(g, 2)));
    for (uint32_t i = 0; i < loop->results.count; i++)
        if (gen_induction_step(g, loop, i))
            define(g, arguments.items[i + 1],
                   after_sliding(g, gen_induction_step(g, loop, i), ir_operand(loop, 3 + i), iteration));
}

static ForLoop count_turns(Generator *g, const IrOp *op) {
    const ForLoop loop = {op, gen_new_name(g, "turn"), gen_new_name(g, "turns")};
    const char *read = ir_attribute(op, "unsigned") ? "wide" : "sx";
    const char *start = FORMAT(g, "%s(%s)", read, operand(g, 0).name),
               *end = FORMAT(g, "%s(%s)", read, operand(g, 1).name),
               *step = FORMAT(g, "%s(%s)", read, operand(g, 2).name);
    const IrOp *maker = ir_operand(op, 2)->definition;
    if (!maker || maker->code != IR_CONSTANT || maker->literals.items[0].bits <= 0)
        gen_require(g, scalar(ELEMENT_I1, FORMAT(g, "(%s >= %s || %s > 0)", start, end, step)), 0);
    gen_line(g, "const auto %s = count_turns(%s, %s, %s);", loop.iterations, start, end, step);
    return loop;
}

static void generate_for(Generator *g, const IrOp *op) {
    ForLoop loop = count_turns(g, op);
    Value *carried = NEW_ARRAY(g->arena, Value, op->results.count + 1);
    for (uint32_t i = 0; i < op->results.count; i++)
        if (!gen_induction_step(g, op, i))
            carried[i] = declare_carried(g, ir_body(op, 0)->arguments.items[i + 1], ir_operand(op, 3 + i));
    gen_start_prefetching(g, &loop);
    const Accesses before = g->pending = either(g->pending, gen_accesses_of(g, op));
    g->depth++;
    gen_line(g, "for (auto %s = 0 * %s; %s < %s; %s++) {", loop.iteration, loop.iterations, loop.iteration,
             loop.iterations, loop.iteration);
    gen_take_prefetched(g, &loop);
    gen_define_iteration(g, op, loop.iteration);
    generate_region(g, op->regions.items[0], carried);
    gen_line(g, "}");
    gen_stop_prefetching(g, &loop);
    g->depth--;
    g->pending = before;
    g->op = op;
    for (uint32_t i = 0; i < op->results.count; i++) {
        const IrValue *result = op->results.items[i];
        if (g->analysis.uses[result->id])
            define(g, result,
                   carried[i].name ? carried[i]
                                   : after_sliding(g, gen_induction_step(g, op, i), ir_operand(op, 3 + i),
                                                   loop.iterations));
    }
}

void generate_control(Generator *g) {
    if (g->op->code == IR_FOR)
        generate_for(g, g->op);
    else if (g->op->code == IR_WHILE)
        generate_while(g, g->op);
    else
        generate_branches(g, g->op);
}
