/* Ops that are defined by other ops. Each becomes a call of a function written for its types, so that no back
 * end needs to know it. */
#include "ir/parser.h"

typedef struct {
    const char *name, *syntax;
    uint32_t least_operands, most_operands, results;
    const char *(*body)(Parser *parser, const IrOp *op); /* it calls the operands %0, %1 and %2 */
} DerivedOp;

static const char *type_of(const IrOp *op, uint32_t operand) { return ir_operand(op, operand)->type->name; }

static const char *ordering(Parser *parser, const IrOp *op) {
    static const char *const orders[] = {"relaxed", "acquire", "release", "acq_rel", NULL};
    static const char *const scopes[] = {"cta", "gpu", "sys", NULL};
    const int order = ir_choice(op, "sem", orders), scope = ir_choice(op, "scope", scopes);
    if (order < 0 || scope < 0)
        arena_throw(parser->arena, "invalid-ir", op->location,
                    "this atomic has an unknown ordering or scope");
    return arena_format(parser->arena, "%s, %s", orders[order], scopes[scope]);
}

static const char *constant(Parser *parser, const char *literal, const IrType *type) {
    return arena_format(parser->arena, "arith.constant %s%s%s : %s", type->rank ? "dense<" : "", literal,
                        type->rank ? ">" : "", type->name);
}

static const char *nothing(Parser *parser, const IrOp *op) {
    (void)parser, (void)op;
    return "tt.return";
}

static const char *divide(Parser *parser, const IrOp *op) {
    const char *type = ir_result(op)->type->name;
    return arena_format(parser->arena, "%%q = arith.divf %%0, %%1 : %s\ntt.return %%q : %s", type, type);
}

static const IrType *integers_like(Parser *parser, const IrType *type) {
    Element element = ELEMENT_I8;
    while (element < ELEMENT_I64 && ELEMENTS[element].bits < ELEMENTS[type->element].bits)
        element++;
    return ir_block_type(parser->module, type, ir_scalar_type(parser->module, element));
}

/* Defines %read. An atomic `or` with zero changes nothing. `mask` may be NULL. */
static const char *read_atomically(Parser *parser, const IrOp *op, const IrType *type, const IrValue *mask) {
    const IrType *bits = integers_like(parser, type);
    const IrType pointer = {.element = ELEMENT_POINTER,
                            .pointee = ir_scalar_type(parser->module, bits->element)};
    const char *pointers = ir_block_type(parser->module, type, ir_type(parser->module, pointer))->name;
    return arena_format(parser->arena,
                        "%%p = tt.bitcast %%0 : %s -> %s\n"
                        "%%zero = %s\n"
                        "%%bits = tt.atomic_rmw or, %s, %%p, %%zero%s : (%s, %s%s%s) -> %s\n"
                        "%%read = tt.bitcast %%bits : %s -> %s\n",
                        type_of(op, 0), pointers, constant(parser, "0", bits), ordering(parser, op),
                        mask ? ", %1" : "", pointers, bits->name, mask ? ", " : "",
                        mask ? mask->type->name : "", bits->name, bits->name, type->name);
}

static const char *load_atomically(Parser *parser, const IrOp *op) {
    const IrType *type = ir_result(op)->type;
    const IrValue *mask = op->operands.count > 1 ? ir_operand(op, 1) : NULL;
    return arena_format(parser->arena, "%stt.return %%read : %s", read_atomically(parser, op, type, mask),
                        type->name);
}

static const char *store_atomically(Parser *parser, const IrOp *op) {
    const bool is_masked = op->operands.count > 2;
    return arena_format(parser->arena,
                        "%%old = tt.atomic_rmw exch, %s, %%0, %%1%s : (%s, %s%s%s) -> %s\ntt.return",
                        ordering(parser, op), is_masked ? ", %2" : "", type_of(op, 0), type_of(op, 1),
                        is_masked ? ", " : "", is_masked ? type_of(op, 2) : "", type_of(op, 1));
}

/* Defines %all: whether every element of %seen is true. */
static const char *all_seen(Parser *parser, const IrType *mask) {
    if (!mask->rank)
        return "%all = arith.andi %seen, %seen : i1\n";
    return arena_format(parser->arena,
                        "%%flat = tt.reshape %%seen : %s -> tensor<%uxi1>\n"
                        "%%all = \"tt.reduce\"(%%flat) <{axis = 0 : i32}> ({\n^bb0(%%a: i1, %%b: i1):\n"
                        "%%both = arith.andi %%a, %%b : i1\ntt.reduce.return %%both : i1\n"
                        "}) : (tensor<%uxi1>) -> i1\n",
                        mask->name, mask->count, mask->count);
}

/* Against a timeout, each look counts as a microsecond. */
static const char *poll(Parser *parser, const IrOp *op) {
    const IrType *mask = ir_result(op)->type;
    const char *m = mask->name, *budget = op->operands.count > 2 ? "%2" : "%endless";
    return arena_format(
        parser->arena,
        "%%none = %s\n%%endless = arith.constant 1 : i64\n%%look = arith.constant %d : i64\n"
        "%%true = arith.constant true\n"
        "%%end:2 = scf.while (%%before = %%none, %%left = %s) : (%s, i64) -> (%s, i64) {\n"
        "%s%%equal = arith.cmpi eq, %%read, %%1 : %s\n%%seen = arith.ori %%before, %%equal : %s\n"
        "%s%%waits = arith.xori %%all, %%true : i1\n%%has_time = arith.cmpi ugt, %%left, %%look : i64\n"
        "%%again = arith.andi %%waits, %%has_time : i1\n%%later = arith.subi %%left, %%look : i64\n"
        "scf.condition(%%again) %%seen, %%later : %s, i64\n"
        "} do {\n^bb0(%%s: %s, %%t: i64):\nscf.yield %%s, %%t : %s, i64\n}\ntt.return %%end#0 : %s",
        constant(parser, "false", mask), op->operands.count > 2 ? 1000 : 0, budget, m, m,
        read_atomically(parser, op, ir_operand(op, 1)->type, NULL), type_of(op, 1), m, all_seen(parser, mask),
        m, m, m, m);
}

static const DerivedOp DERIVED_OPS[] = {
    {"tt.approx_divf", "% , % {} : R", 2, 2, 1, divide},
    {"tt.atomic_load", "$sem , $scope , %* {} : F", 1, 2, 1, load_atomically},
    {"tt.atomic_store", "$sem , $scope , %* {} : T0", 2, 3, 0, store_atomically},
    {"tt.atomic_poll", "$sem , $scope , % , % ?timeout {} : T0 , T1 -> R", 2, 3, 1, poll},
    /* A launch ends before the next one starts. */
    {"tt.grid_dependency_wait", "{}", 0, 0, 0, nothing},
    {"tt.grid_dependency_launch_dependents", "{}", 0, 0, 0, nothing},
};

static const char *define_function(Parser *parser, const DerivedOp *derived, const IrOp *op) {
    const char *name = arena_format(parser->arena, "%s.%u", derived->name, parser->module->functions.count);
    const char *parameters = "";
    for (uint32_t i = 0; i < op->operands.count; i++)
        parameters =
            arena_format(parser->arena, "%s%s%%%u: %s", parameters, i ? ", " : "", i, type_of(op, i));
    const char *text =
        arena_format(parser->arena, "tt.func private @%s(%s) -> (%s) {\n%s\n}", name, parameters,
                     op->results.count ? ir_result(op)->type->name : "", derived->body(parser, op));
    Parser inner = {
        .module = parser->module, .arena = parser->arena, .text = text, .opcodes = parser->opcodes};
    scan_skip_to(&inner, text);
    parse_function(&inner);
    return name;
}

bool parse_derived_op(Parser *parser, IrOp *op) {
    const DerivedOp *derived = DERIVED_OPS, *end = DERIVED_OPS + sizeof DERIVED_OPS / sizeof *DERIVED_OPS;
    while (derived < end && !scan_accept(parser, derived->name))
        derived++;
    if (derived == end)
        return false;
    op->code = IR_CALL;
    parse_by_syntax(parser, op, derived->syntax);
    if (op->operands.count < derived->least_operands || op->operands.count > derived->most_operands ||
        op->results.count != derived->results)
        arena_throw(parser->arena, "invalid-ir", op->location,
                    "`%s` has the wrong number of operands or results", derived->name);
    const IrAttribute callee = {.name = "callee", .text = define_function(parser, derived, op)};
    *op = (IrOp){.code = IR_CALL, .operands = op->operands, .results = op->results, .location = op->location};
    PUSH(parser->arena, op->attributes, callee);
    return true;
}
