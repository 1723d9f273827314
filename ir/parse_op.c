/* One op, read by the syntax in its row of the op table. */
#include "ir/parser.h"
#include "ir/syntax.h"

void parse_operand(Parser *parser, IrOp *op) {
    const char *start = parser->at;
    TextSpan name = scan_name(parser, '%');
    int64_t index = scan_on_same_line(parser) && scan_accept(parser, "#") ? scan_integer(parser) : 0;
    const IrValueList *values = table_find(&parser->values, name.start, name.length);
    if (!values || index < 0 || index >= values->count)
        arena_throw(parser->arena, "invalid-ir", scan_location(parser, start), "`%.*s` is not defined here",
                    (int)MIN(parser->token_end - start, 80), start);
    PUSH(parser->arena, op->operands, values->items[index]);
}

void parse_operands(Parser *parser, IrOp *op) {
    if (*parser->at != '%')
        return;
    const char *end;
    do {
        parse_operand(parser, op);
        end = parser->token_end;
    } while (scan_accept(parser, ",") && *parser->at == '%');
    scan_skip_to(parser, end);
}

void parse_add_result(Parser *parser, IrOp *op, const IrType *type) {
    PUSH(parser->arena, op->results, ir_new_value(parser->module, type, parser->block, op));
}

void parse_add_results(Parser *parser, IrOp *op, IrTypeList types) {
    EACH (type, types)
        parse_add_result(parser, op, *type);
}

static const IrType *operand_type(Parser *parser, const IrOp *op, uint32_t index) {
    if (index >= op->operands.count)
        arena_throw(parser->arena, "invalid-ir", op->location, "`%s` has too few operands", ir_name(op));
    return ir_operand(op, index)->type;
}

static void match_type(Parser *parser, const IrOp *op, uint32_t index, const IrType *type) {
    const IrType *actual = operand_type(parser, op, index);
    if (actual != type)
        arena_throw(parser->arena, "invalid-ir", op->location, "`%%%s` is `%s`, but `%s` takes it for `%s`",
                    ir_operand(op, index)->spelling, actual->name, ir_name(op), type->name);
}

void parse_match_types(Parser *parser, const IrOp *op, uint32_t first, IrTypeList types) {
    if (first + types.count != op->operands.count)
        arena_throw(parser->arena, "invalid-ir", op->location, "`%s` lists %u types for %u operands",
                    ir_name(op), types.count, op->operands.count - first);
    for (uint32_t i = 0; i < types.count; i++)
        match_type(parser, op, first + i, types.items[i]);
}

void parse_function_type(Parser *parser, IrOp *op) {
    parse_match_types(parser, op, 0, parse_result_types(parser));
    scan_expect(parser, "->");
    parse_add_results(parser, op, parse_result_types(parser));
}

static void parse_factor_types(Parser *parser, IrOp *op) {
    uint32_t index = 0;
    do
        match_type(parser, op, index++, parse_type(parser));
    while (scan_accept(parser, ",") || scan_accept(parser, "*"));
}

static void parse_operand_types(Parser *parser, IrOp *op, const char *which) {
    if (same_text(which, "*") || same_text(which, "rest"))
        parse_match_types(parser, op, *which == 'r', parse_types(parser));
    else if (same_text(which, "factors"))
        parse_factor_types(parser, op);
    else if (same_text(which, "ptr"))
        match_type(parser, op, 0, parse_pointer_type(parser));
    else
        match_type(parser, op, *which == 'l' ? op->operands.count - 1 : (uint32_t)(*which - '0'),
                   parse_type(parser));
}

static void parse_result(Parser *parser, IrOp *op, const char *which) {
    if (same_text(which, "*")) {
        parse_add_results(parser, op, parse_types(parser));
    } else if (same_text(which, "select")) {
        IrTypeList types = parse_types(parser);
        parse_add_result(parser, op, LAST(types));
    } else {
        parse_add_result(parser, op,
                         same_text(which, "ptr")    ? parse_pointer_type(parser)
                         : same_text(which, "desc") ? parse_descriptor_type(parser)
                                                    : parse_type(parser));
    }
}

static const IrType *infer_result(Parser *parser, const IrOp *op, const char *rule) {
    if (same_text(rule, "again"))
        return ir_result(op)->type;
    const IrType *source = operand_type(parser, op, 0), *boolean = ir_scalar_type(parser->module, ELEMENT_I1);
    if (same_text(rule, "bool"))
        return ir_block_type(parser->module, source, boolean);
    if (same_text(rule, "element"))
        return ir_block_type(parser->module, boolean, source);
    return ir_block_type(parser->module, source,
                         source->kind == IR_BLOCK && source->pointee ? source->pointee : source);
}

/* What the directives of one op remember between them. */
typedef struct {
    uint32_t axis_list_length, scales_seen;
} Progress;

static void parse_axis_list(Parser *parser, IrOp *op, Progress *progress) {
    uint32_t before = op->operands.count;
    parse_operands(parser, op);
    uint32_t length = op->operands.count - before;
    if (!length || (progress->axis_list_length && length != progress->axis_list_length))
        scan_throw(parser, "the lists of `%s` need one entry for each axis", ir_name(op));
    progress->axis_list_length = length;
}

static void parse_directive(Parser *parser, IrOp *op, const char *directive, Progress *progress) {
    if (same_text(directive, "%")) {
        parse_operand(parser, op);
    } else if (same_text(directive, "%*")) {
        if (scan_on_same_line(parser))
            parse_operands(parser, op);
    } else if (same_text(directive, "%r")) {
        parse_axis_list(parser, op, progress);
    } else if (same_text(directive, "scale")) {
        op->scaled[progress->scales_seen] = scan_accept(parser, "scale");
        if (op->scaled[progress->scales_seen++])
            parse_operand(parser, op);
    } else if (*directive == '?') {
        if (scan_accept(parser, directive + 1))
            parse_operand(parser, op);
    } else if (same_text(directive, "{}")) {
        parse_attributes(parser, op);
    } else if (same_text(directive, "F")) {
        parse_function_type(parser, op);
    } else if (*directive == ':' && directive[1]) {
        if (scan_accept(parser, ":"))
            parse_directive(parser, op, directive + 1, progress);
    } else if (*directive == '$') {
        const char *name = arena_format(parser->arena, "%s", directive + 1);
        PUSH(parser->arena, op->attributes, (IrAttribute){.name = name, .text = scan_text(parser)});
    } else if (*directive == 'T') {
        parse_operand_types(parser, op, directive + 1);
    } else if (*directive == 'R') {
        parse_result(parser, op, directive + 1);
    } else if (*directive == '=') {
        parse_add_result(parser, op, infer_result(parser, op, directive + 1));
    } else {
        scan_expect(parser, directive);
    }
}

void parse_by_syntax(Parser *parser, IrOp *op, const char *syntax) {
    Progress progress = {0};
    for (Directive directive; next_directive(&syntax, directive);)
        parse_directive(parser, op, directive, &progress);
}

static void parse_generic_op(Parser *parser, IrOp *op) {
    scan_expect(parser, "(");
    parse_operands(parser, op);
    scan_expect(parser, ")");
    parse_attributes(parser, op);
    scan_expect(parser, "(");
    parse_region(parser, ir_add_region(parser->module, op), (ParameterList){0});
    scan_expect(parser, ")");
    parse_dictionary(parser, op);
    scan_expect(parser, ":");
    parse_function_type(parser, op);
}

static _Noreturn void refuse_unknown_op(Parser *parser, const char *name, const Location *location) {
    while (*parser->at && scan_on_same_line(parser) && !scan_looking_at(parser, "loc"))
        scan_skip_token(parser);
    arena_throw(parser->arena, "unsupported", parse_location(parser, location),
                "the op `%s` is not supported", name);
}

static IrOpcode parse_opcode(Parser *parser, const Location *location) {
    bool is_quoted = *parser->at == '"';
    if (!is_quoted && !scan_at_word(parser))
        scan_throw_expected(parser, "an op");
    const char *name = scan_text(parser);
    const IrOpInfo *info = table_find(&parser->opcodes, name, strlen(name));
    if (!info)
        refuse_unknown_op(parser, name, location);
    if (is_quoted != same_text(info->syntax, SYNTAX_GENERIC))
        arena_throw(parser->arena, "unsupported", location,
                    "`%s` must be written as Triton prints it, %s quotes", name,
                    is_quoted ? "without" : "in");
    return (IrOpcode)(info - IR_OPS);
}

static void parse_listed_op(Parser *parser, IrOp *op) {
    op->code = parse_opcode(parser, op->location);
    const char *syntax = IR_OPS[op->code].syntax;
    if (same_text(syntax, SYNTAX_CUSTOM))
        parse_custom_op(parser, op);
    else if (same_text(syntax, SYNTAX_GENERIC))
        parse_generic_op(parser, op);
    else
        parse_by_syntax(parser, op, syntax);
}

typedef struct {
    TextSpan name;
    int64_t count;
} ResultGroup;
typedef LIST(ResultGroup) ResultGroups;

static ResultGroups parse_result_names(Parser *parser) {
    ResultGroups groups = {0};
    if (*parser->at != '%')
        return groups;
    do {
        ResultGroup group = {scan_name(parser, '%'), 1};
        if (scan_accept(parser, ":"))
            group.count = scan_integer(parser);
        if (group.count < 1 || group.count > IR_MANY)
            scan_throw(parser, "a name must stand for 1 to %d results", IR_MANY);
        PUSH(parser->arena, groups, group);
    } while (scan_accept(parser, ","));
    scan_expect(parser, "=");
    return groups;
}

static void name_results(Parser *parser, IrOp *op, ResultGroups groups) {
    int64_t named = 0;
    EACH (group, groups)
        named += group->count;
    if (named && named != op->results.count)
        arena_throw(parser->arena, "invalid-ir", op->location, "`%s` has %u results, but %lld are named",
                    ir_name(op), op->results.count, (long long)named);
    IrValue **next = op->results.items;
    EACH (group, groups) {
        parse_define_values(parser, group->name, next, (uint32_t)group->count);
        next += group->count;
    }
}

IrOp *parse_op(Parser *parser) {
    IrOp *op = NEW(parser->arena, IrOp);
    op->location = scan_location(parser, parser->at);
    ResultGroups groups = parse_result_names(parser);
    if (!parse_derived_op(parser, op))
        parse_listed_op(parser, op);
    name_results(parser, op, groups);
    op->location = parse_location(parser, op->location);
    EACH (result, op->results)
        (*result)->location = op->location;
    return op;
}
