/* Regions, blocks, and the ops that have them or jump between them. */
#include "ir/parser.h"

enum { MAX_BLOCKS = 4096 }; /* in a region, as each use of a value may be checked against them all */

void parse_define_values(Parser *parser, TextSpan name, IrValue **values, uint32_t count) {
    IrValueList *list = NEW(parser->arena, IrValueList);
    *list = (IrValueList){values, count, count};
    const char *spelling = arena_text(parser->arena, name.start, name.length);
    for (uint32_t i = 0; i < count; i++)
        values[i]->spelling = spelling;
    void **place = table_place(parser->arena, &parser->values, name.start, name.length);
    if (*place)
        arena_throw(parser->arena, "invalid-ir", scan_location(parser, name.start - 1),
                    "`%%%s` is defined twice", spelling);
    *place = list;
    PUSH(parser->arena, parser->scope->value_names, name);
}

ParameterList parse_parameters(Parser *parser) {
    ParameterList parameters = {0};
    if (!scan_accept(parser, "(") || scan_accept(parser, ")"))
        return parameters;
    do {
        Parameter parameter = {.name = scan_name(parser, '%')};
        scan_expect(parser, ":");
        parameter.type = parse_type(parser);
        parse_dictionary(parser, NULL);
        parameter.location = parse_location(parser, NULL);
        PUSH(parser->arena, parameters, parameter);
    } while (scan_accept(parser, ","));
    scan_expect(parser, ")");
    return parameters;
}

/* A branch may name a block before its label is reached: the block joins its region only then. */
static IrBlock *parse_label(Parser *parser) {
    TextSpan name = scan_name(parser, '^');
    void **place = table_place(parser->arena, &parser->scope->labels, name.start, name.length);
    if (!*place)
        *place = NEW(parser->arena, IrBlock);
    return *place;
}

static void start_block(Parser *parser, IrBlock *block, ParameterList parameters) {
    IrRegion *region = parser->scope->region;
    if (block->region)
        scan_throw(parser, "two blocks have this label");
    if (region->blocks.count == MAX_BLOCKS)
        arena_throw(parser->arena, "limit", scan_location(parser, parser->at),
                    "a region has more than %d blocks", MAX_BLOCKS);
    *block = (IrBlock){.region = region, .index = region->blocks.count};
    PUSH(parser->arena, region->blocks, block);
    parser->block = block;
    EACH (parameter, parameters) {
        IrValue *value = ir_new_value(parser->module, parameter->type, block, NULL);
        value->location = parameter->location;
        PUSH(parser->arena, block->arguments, value);
        parse_define_values(parser, parameter->name, arena_copy(parser->arena, &value, sizeof(IrValue *)), 1);
    }
}

void parse_region(Parser *parser, IrRegion *region, ParameterList parameters) {
    NameScope scope = {.region = region}, *outer_scope = parser->scope;
    IrBlock *outer_block = parser->block;
    parser->scope = &scope;
    scan_nest(parser);
    scan_expect(parser, "{");
    if (parameters.count || *parser->at != '^')
        start_block(parser, NEW(parser->arena, IrBlock), parameters);
    while (!scan_accept(parser, "}")) {
        if (*parser->at == '^') {
            IrBlock *block = parse_label(parser);
            start_block(parser, block, parse_parameters(parser));
            scan_expect(parser, ":");
        } else {
            IrOp *op = parse_op(parser);
            PUSH(parser->arena, parser->block->ops, op);
        }
    }
    EACH (name, scope.value_names)
        *table_place(parser->arena, &parser->values, name->start, name->length) = NULL;
    unnest(parser);
    parser->scope = outer_scope;
    parser->block = outer_block;
}

/* A `scf.yield` of nothing may be left out of the text. */
static void complete_with_yield(Parser *parser, IrOp *op, IrBlock *block) {
    if (block->ops.count && ir_has_trait(ir_terminator(block), IR_TERMINATOR))
        return;
    IrOp *yield = NEW(parser->arena, IrOp);
    *yield = (IrOp){.code = IR_YIELD, .location = op->location};
    PUSH(parser->arena, block->ops, yield);
}

static void parse_body(Parser *parser, IrOp *op, ParameterList parameters) {
    IrRegion *region = ir_add_region(parser->module, op);
    parse_region(parser, region, parameters);
    complete_with_yield(parser, op, LAST(region->blocks));
}

/* `(%inner = %initial, ...)` */
static void parse_carried(Parser *parser, IrOp *op, ParameterList *parameters) {
    if (!scan_accept(parser, "(") || scan_accept(parser, ")"))
        return;
    do {
        TextSpan name = scan_name(parser, '%');
        scan_expect(parser, "=");
        parse_operand(parser, op);
        PUSH(parser->arena, *parameters, (Parameter){.name = name, .type = LAST(op->operands)->type});
    } while (scan_accept(parser, ","));
    scan_expect(parser, ")");
}

static void parse_arrow_results(Parser *parser, IrOp *op) {
    if (scan_accept(parser, "->"))
        parse_add_results(parser, op, parse_result_types(parser));
}

static void parse_for(Parser *parser, IrOp *op) {
    if (scan_accept(parser, "unsigned"))
        PUSH(parser->arena, op->attributes, (IrAttribute){.name = "unsigned", .text = ""});
    TextSpan counter = scan_name(parser, '%');
    for (const char *const *word = (const char *const[]){"=", "to", "step", NULL}; *word; word++) {
        scan_expect(parser, *word);
        parse_operand(parser, op);
    }
    ParameterList parameters = {0};
    PUSH(parser->arena, parameters, (Parameter){.name = counter, .type = ir_operand(op, 0)->type});
    if (scan_accept(parser, "iter_args"))
        parse_carried(parser, op, &parameters);
    parse_arrow_results(parser, op);
    if (scan_accept(parser, ":"))
        parameters.items[0].type = parse_type(parser);
    parse_body(parser, op, parameters);
    parse_attributes(parser, op);
}

static void parse_while(Parser *parser, IrOp *op) {
    ParameterList parameters = {0};
    parse_carried(parser, op, &parameters);
    scan_expect(parser, ":");
    parse_function_type(parser, op);
    parse_body(parser, op, parameters);
    scan_expect(parser, "do");
    parse_body(parser, op, (ParameterList){0});
    if (scan_accept(parser, "attributes"))
        parse_dictionary(parser, op);
}

static void parse_if(Parser *parser, IrOp *op) {
    parse_operand(parser, op);
    parse_arrow_results(parser, op);
    parse_body(parser, op, (ParameterList){0});
    if (scan_accept(parser, "else"))
        parse_body(parser, op, (ParameterList){0});
    else
        complete_with_yield(parser, op, ir_add_block(parser->module, ir_add_region(parser->module, op)));
    parse_attributes(parser, op);
}

static void parse_successor(Parser *parser, IrOp *op) {
    IrSuccessor successor = {.block = parse_label(parser), .first_operand = op->operands.count};
    if (scan_accept(parser, "(")) {
        parse_operands(parser, op);
        scan_expect(parser, ":");
        parse_match_types(parser, op, successor.first_operand, parse_types(parser));
        scan_expect(parser, ")");
    }
    successor.operand_count = op->operands.count - successor.first_operand;
    PUSH(parser->arena, op->successors, successor);
}

void parse_custom_op(Parser *parser, IrOp *op) {
    switch (op->code) {
    case IR_CONSTANT: parse_constant(parser, op); break;
    case IR_FOR: parse_for(parser, op); break;
    case IR_WHILE: parse_while(parser, op); break;
    case IR_IF: parse_if(parser, op); break;
    case IR_EXECUTE_REGION:
        parse_arrow_results(parser, op);
        parse_body(parser, op, (ParameterList){0});
        break;
    case IR_COND_BR:
        parse_operand(parser, op);
        scan_expect(parser, ",");
        parse_successor(parser, op);
        scan_expect(parser, ",");
        parse_successor(parser, op);
        break;
    default: parse_successor(parser, op);
    }
}
