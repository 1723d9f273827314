/* The top of a TTIR file: aliases, the module and its functions. */
#include "ir/parser.h"

static void skip_alias_definitions(Parser *parser) {
    while (*parser->at == '#')
        scan_skip_to(parser, parser->at + strcspn(parser->at, "\n"));
}

/* After `low = count`, Triton calls the argument `low`. */
static void restore_names(Parser *parser, ParameterList parameters) {
    EACH (parameter, parameters) {
        if (!parameter->location || !parameter->location->first_name)
            continue;
        Location *declared = arena_copy(parser->arena, parameter->location, sizeof *declared);
        declared->name = declared->first_name;
        parameter->location = declared;
    }
}

void parse_function(Parser *parser) {
    IrFunction *function = NEW(parser->arena, IrFunction);
    const Location *start = scan_location(parser, parser->at);
    scan_expect(parser, "tt.func");
    function->is_public = !scan_accept(parser, "private");
    scan_accept(parser, "public");
    function->name = scan_text(parser);
    ParameterList parameters = parse_parameters(parser);
    restore_names(parser, parameters);
    if (scan_accept(parser, "->"))
        function->results = parse_result_types(parser);
    IrOp *holder = NEW(parser->arena, IrOp);
    if (scan_accept(parser, "attributes"))
        parse_dictionary(parser, holder);
    function->holder = holder;
    parse_region(parser, &function->body, parameters);
    function->location = parse_location(parser, start);
    ir_find_variables(&function->body);

    IrModule *module = parser->module;
    void **place =
        table_place(parser->arena, &module->functions_by_name, function->name, strlen(function->name));
    if (*place)
        arena_throw(parser->arena, "invalid-ir", start, "two functions are called `%s`", function->name);
    *place = function;
    PUSH(parser->arena, module->functions, function);
}

static void parse_module(Parser *parser) {
    if (*parser->at == '@')
        scan_text(parser);
    IrOp holder = {0};
    if (scan_accept(parser, "attributes"))
        parse_dictionary(parser, &holder);
    parser->module->keeps_subnormals = ir_integer(&holder, "tilesim.keeps_subnormals", false);
    scan_expect(parser, "{");
    while (!scan_accept(parser, "}"))
        parse_function(parser);
    parse_location(parser, NULL);
}

IrModule *ir_parse(Arena *arena, const char *text, const char *file) {
    IrModule *module = NEW(arena, IrModule);
    module->arena = arena;
    if (starts_with(text, "\xEF\xBB\xBF"))
        text += 3;
    Parser parser = {.module = module, .arena = arena, .file = file, .text = text};
    for (const IrOpInfo *info = IR_OPS; info < IR_OPS + IR_OPCODE_COUNT; info++)
        *table_place(arena, &parser.opcodes, info->name, strlen(info->name)) = (void *)info;
    parse_find_aliases(&parser);

    scan_skip_to(&parser, text);
    skip_alias_definitions(&parser);
    if (scan_looking_at(&parser, ".version"))
        arena_throw(arena, "unsupported", NULL, "%s is PTX: pass the .ttir file that lies beside it", file);
    do {
        if (scan_accept(&parser, "module"))
            parse_module(&parser);
        else if (scan_looking_at(&parser, "tt.func"))
            parse_function(&parser);
        else
            scan_throw_expected(&parser, "Triton IR, which starts with `module` or `tt.func`");
        skip_alias_definitions(&parser);
    } while (*parser.at);
    return module;
}
