/* Constants, and the ops that work on each element. The functions that they call are in device/numbers.cuh.
 */
#include "gpu/generator.h"
#include "support/file.h"
#include "support/number.h"

#include <inttypes.h>
#include <math.h>

/* Narrow operands are widened first, and the result is narrowed. `#` is an operand read as signed. */
static const char *const PATTERNS[IR_OPCODE_COUNT] = {
    [IR_ADDI] = "$0 + $1",
    [IR_SUBI] = "$0 - $1",
    [IR_MULI] = "$0 * $1",
    [IR_DIVSI] = "quotient(#0, #1)",
    [IR_DIVUI] = "quotient($0, $1)",
    [IR_REMSI] = "modulo(#0, #1)",
    [IR_REMUI] = "modulo($0, $1)",
    [IR_ANDI] = "$0 & $1",
    [IR_ORI] = "$0 | $1",
    [IR_XORI] = "$0 ^ $1",
    [IR_SHLI] = "shift_left($0, $1)",
    [IR_SHRSI] = "shift_right(#0, $1)",
    [IR_SHRUI] = "shift_right($0, $1)",
    [IR_MINSI] = "min(#0, #1)",
    [IR_MAXSI] = "max(#0, #1)",
    [IR_MINUI] = "min($0, $1)",
    [IR_MAXUI] = "max($0, $1)",
    [IR_ABSI] = "#0 < 0 ? 0 - $0 : $0",
    [IR_ADDF] = "$0 + $1",
    [IR_SUBF] = "$0 - $1",
    [IR_MULF] = "$0 * $1",
    [IR_DIVF] = "fast_divide($0, $1)",
    [IR_PRECISE_DIVF] = "$0 / $1",
    [IR_REMF] = "float_remainder($0, $1)",
    [IR_MINNUMF] = "fmin($0, $1)",
    [IR_MAXNUMF] = "fmax($0, $1)",
    [IR_MINIMUMF] = "minimum($0, $1)",
    [IR_MAXIMUMF] = "maximum($0, $1)",
    [IR_PRECISE_SQRT] = "sqrt($0)",
    [IR_FLOOR] = "floor($0)",
    [IR_CEIL] = "ceil($0)",
    [IR_SQRT] = "sqrt($0)",
    [IR_RSQRT] = "rsqrt($0)",
    [IR_EXP] = "fast_exp($0)",
    [IR_EXP2] = "fast_exp2($0)",
    [IR_LOG] = "log($0)",
    [IR_LOG2] = "log2($0)",
    [IR_SIN] = "sin($0)",
    [IR_COS] = "cos($0)",
    [IR_TANH] = "tanh($0)",
    [IR_ERF] = "erf($0)",
};
/* Their twins for where ir_flushes. */
static const char *const FLUSHING_PATTERNS[IR_OPCODE_COUNT] = {
    [IR_FLOOR] = "floor(flush($0))", [IR_CEIL] = "ceil(flush($0))", [IR_SQRT] = "fast_sqrt($0)",
    [IR_RSQRT] = "fast_rsqrt($0)",   [IR_SIN] = "sin(flush($0))",   [IR_ERF] = "erf(flush($0))",
};
static const char *const INTEGER_COMPARISONS[] = {"$0 == $1", "$0 != $1", "#0 < #1",  "#0 <= #1", "#0 > #1",
                                                  "#0 >= #1", "$0 < $1",  "$0 <= $1", "$0 > $1",  "$0 >= $1"};
static const char *const ORDERED_COMPARISONS[] = {"false",
                                                  "$0 == $1",
                                                  "$0 > $1",
                                                  "$0 >= $1",
                                                  "$0 < $1",
                                                  "$0 <= $1",
                                                  "$0 < $1 || $0 > $1",
                                                  "$0 == $0 && $1 == $1"};

static bool is_narrow(Element element) { return ELEMENTS[element].bits < 32; }

static const char *widened(Generator *g, const char *pattern, Element element) {
    const size_t length = strcspn(pattern, "$#");
    if (!pattern[length])
        return pattern;
    const char *format = pattern[length] == '#' ? "%.*ssx($%c)%s"
                         : is_narrow(element)   ? "%.*swide($%c)%s"
                                                : "%.*s$%c%s";
    return FORMAT(g, format, (int)length, pattern, pattern[length + 1],
                  widened(g, pattern + length + 2, element));
}

static const char *narrowed(Generator *g, const char *pattern, Element element) {
    if (!is_narrow(element))
        return pattern;
    if (element == ELEMENT_I1)
        return FORMAT(g, "(%s) & 1", pattern);
    return FORMAT(g, element_is_float(element) ? "narrow<%s>(%s)" : "%s(%s)", gen_type_name(element),
                  pattern);
}

const char *gen_float_conversion(Generator *g, Element from, Element to, const char *operand) {
    if (from == to)
        return operand;
    const char *wide = is_narrow(from) ? FORMAT(g, "wide(%s)", operand) : operand;
    return is_narrow(to) ? narrowed(g, wide, to) : FORMAT(g, "%s(%s)", gen_type_name(to), wide);
}

static const char *integer_conversion(Generator *g, Element from, Element to) {
    return narrowed(g, widened(g, g->op->code == IR_EXTSI ? "#0" : "$0", from), to);
}

static const char *float_to_float(Generator *g, Element from, Element to) {
    if (same_text(ir_text(g->op, "rounding"), "rtz") && ELEMENTS[to].bits < ELEMENTS[from].bits)
        return FORMAT(g, "toward_zero<%s>(%s)", gen_type_name(to), widened(g, "$0", from));
    return gen_float_conversion(g, from, to, "$0");
}

static const char *integer_to_float(Generator *g, Element from, Element to) {
    const char *number = widened(g, g->op->code == IR_SITOFP ? "#0" : "$0", from);
    const Element exact = to == ELEMENT_F32 || is_narrow(from) ? ELEMENT_F32 : ELEMENT_F64;
    return gen_float_conversion(g, exact, to, FORMAT(g, "%s(%s)", gen_type_name(exact), number));
}

static const char *float_to_integer(Generator *g, Element from, Element to) {
    const char sign = g->op->code == IR_FPTOSI ? 'i' : 'u';
    return narrowed(g, FORMAT(g, "to_%c%u(%s)", sign, MAX(ELEMENTS[to].bits, 16U), widened(g, "$0", from)),
                    to);
}

static const char *bitcast(Generator *g, Element from, Element to) {
    (void)from;
    return FORMAT(g, "bitcast<%s>($0)", gen_type_name(to));
}

static const char *flushed(Generator *g, const char *number, Element element, unsigned where) {
    return element == ELEMENT_F32 && ir_flushes(g->module, g->op) & where ? FORMAT(g, "flush(%s)", number)
                                                                          : number;
}

/* libdevice is linked into every NVRTC program, so a declaration is all that it takes. */
static const char *external_call(Generator *g, Element from, Element result) {
    (void)from;
    const char *symbol = ir_text(g->op, "symbol"), *parameters = "", *arguments = "";
    bool is_usable = starts_with(symbol, "__nv_") && *text_plain_name(symbol, "") && !is_narrow(result);
    for (uint32_t i = 0; i < g->op->operands.count; i++) {
        const Element element = operand(g, i).element;
        is_usable &= element != ELEMENT_POINTER && !is_narrow(element);
        parameters = gen_join(g, parameters, ", ", gen_type_name(element));
        arguments =
            gen_join(g, arguments, ", ", flushed(g, FORMAT(g, "$%u", i), element, IR_FLUSHES_OPERANDS));
    }
    if (!is_usable)
        gen_throw_unsupported(g, FORMAT(g, "`%.80s` is not one of libdevice's functions of numbers", symbol));
    const char *space = gen_new_name(g, "libdevice");
    gen_add_text(g, &g->declarations,
                 FORMAT(g, "namespace %s { extern \"C\" __device__ %s %s(%s); }\n", space,
                        gen_type_name(result), symbol, parameters));
    PUSH(g->arena, g->program.externals, (IrOp *)g->op);
    const char *call =
        flushed(g, FORMAT(g, "%s::%s(%s)", space, symbol, arguments), result, IR_FLUSHES_RESULT);
    const bool steps = same_text(symbol, "__nv_nextafterf") && g->op->operands.count == 2;
    return steps ? FORMAT(g, "step_over_subnormals(%s, %s)", arguments, call) : call;
}

static const char *integer_comparison(Generator *g, Element from, Element to) {
    (void)to;
    return widened(g, INTEGER_COMPARISONS[ir_choice(g->op, "predicate", IR_INTEGER_PREDICATES)], from);
}

static const char *float_comparison(Generator *g, Element from, Element to) {
    (void)to;
    const int outcomes = ir_choice(g->op, "predicate", IR_FLOAT_PREDICATES);
    return widened(g,
                   outcomes & IR_IF_UNORDERED ? FORMAT(g, "!(%s)", ORDERED_COMPARISONS[15 - outcomes])
                                              : ORDERED_COMPARISONS[outcomes],
                   from);
}

static const char *multiply_high(Generator *g, Element from, Element to) {
    return is_narrow(from) ? narrowed(g, FORMAT(g, "wide($0) * wide($1) >> %u", ELEMENTS[to].bits), to)
                           : "multiply_high($0, $1)";
}

/* Float32 would round a narrow result twice. */
static const char *multiply_add(Generator *g, Element from, Element to) {
    return narrowed(g, widened(g, is_narrow(to) ? "fma(f64($0), f64($1), f64($2))" : "fma($0, $1, $2)", from),
                    to);
}

static const char *clamp(Generator *g, Element from, Element to) {
    static const char *const patterns[] = {[IR_NAN_STAYS] = "minimum(maximum($0, $1), $2)",
                                           [IR_NAN_TO_LOWER] = "fmin(fmax($0, $1), $2)",
                                           [IR_NAN_TO_UPPER] = "fmax(fmin($0, $2), $1)",
                                           [IR_NAN_BY_SIGN] = "copysign(fmax(fmin($0, $2), $1), $0)"};
    return narrowed(g, widened(g, patterns[ir_clamped_nan(g->op, g->target.gpu->clamps_by_magnitude)], from),
                    to);
}

static const char *add_to_pointer(Generator *g, Element from, Element to) {
    (void)from, (void)to;
    return FORMAT(g, "$0 + %uULL * sx($1)", ELEMENTS[ir_result(g->op)->type->pointee->element].bytes);
}

/* These take any type as it is. */
static const char *const GENERIC_PATTERNS[IR_OPCODE_COUNT] = {
    [IR_NEGF] = "negated($0)", [IR_ABSF] = "magnitude($0)", [IR_SELECT] = "choose($0, $1, $2)"};

static const char *(*const PATTERN_MAKERS[IR_OPCODE_COUNT])(Generator *, Element from, Element to) = {
    [IR_CMPI] = integer_comparison,   [IR_CMPF] = float_comparison,    [IR_EXTERN] = external_call,
    [IR_MULHIUI] = multiply_high,     [IR_FMA] = multiply_add,         [IR_CLAMPF] = clamp,
    [IR_ADDPTR] = add_to_pointer,     [IR_EXTSI] = integer_conversion, [IR_EXTUI] = integer_conversion,
    [IR_TRUNCI] = integer_conversion, [IR_EXTF] = float_to_float,      [IR_TRUNCF] = float_to_float,
    [IR_FP_TO_FP] = float_to_float,   [IR_SITOFP] = integer_to_float,  [IR_UITOFP] = integer_to_float,
    [IR_FPTOSI] = float_to_integer,   [IR_FPTOUI] = float_to_integer,  [IR_ARITH_BITCAST] = bitcast,
    [IR_BITCAST] = bitcast,           [IR_INT_TO_PTR] = bitcast,       [IR_PTR_TO_INT] = bitcast,
};

bool gen_has_pattern(IrOpcode code) {
    return PATTERNS[code] || GENERIC_PATTERNS[code] || PATTERN_MAKERS[code];
}

static const char *pattern_of(Generator *g, Element from, Element to) {
    const IrOpcode code = g->op->code;
    const bool is_logic = to == ELEMENT_I1 && ir_has_trait(g->op, IR_BITWISE);
    if (FLUSHING_PATTERNS[code] && ir_flushes(g->module, g->op))
        return narrowed(g, widened(g, FLUSHING_PATTERNS[code], from), to);
    if (PATTERNS[code])
        return is_logic ? PATTERNS[code] : narrowed(g, widened(g, PATTERNS[code], from), to);
    return GENERIC_PATTERNS[code] ? GENERIC_PATTERNS[code] : PATTERN_MAKERS[code](g, from, to);
}

void generate_elementwise(Generator *g) {
    const IrValue *result = ir_result(g->op);
    Value operands[4] = {0};
    for (uint32_t i = 0; i < g->op->operands.count; i++)
        operands[i] = operand(g, i);
    if (result->type->kind != IR_BLOCK) {
        const char *name = gen_new_name(g, result->variable);
        gen_line(g, "const auto %s = %s;", name,
                 gen_fill_in(g, "choose($0, $1, $2)", operands, (GpuLayout){0}));
        define(g, result, scalar(result->type->element, name));
        return;
    }
    const Element to = result->type->element;
    const char *pattern = pattern_of(g, operands[0].element, to);
    define(g, result, gen_compute(g, result->variable, to, pattern, operands, g->op->operands.count));
}

static const char *literal_text(Generator *g, Element element, IrLiteral literal) {
    const unsigned bits = ELEMENTS[element].bits;
    const uint64_t pattern = zero_extend((uint64_t)literal.bits, bits);
    if (literal.is_decimal) {
        char digits[40];
        number_write_double(digits, sizeof digits, literal.decimal);
        const char *number =
            isinf(literal.decimal) ? (literal.decimal > 0 ? "infinity()" : "-infinity()") : digits;
        return gen_float_conversion(g, ELEMENT_F64, element,
                                    FORMAT(g, element == ELEMENT_F64 ? "f64(%s)" : "%s", number));
    }
    if (element_is_float(element))
        return FORMAT(g, "bitcast<%s>(u%u(0x%" PRIx64 "))", gen_type_name(element), bits, pattern);
    if (element == ELEMENT_I1)
        return pattern ? "true" : "false";
    if (bits < 32)
        return FORMAT(g, "u%u(%" PRIu64 ")", bits, pattern);
    return FORMAT(g, "%" PRIu64 "%s", pattern, bits == 64 ? "ULL" : "U");
}

/* A table holds numbers of a type that needs no code to make; the formula converts them. */
static Value table_of_literals(Generator *g, const IrType *type) {
    const char *table = gen_new_name(g, "table"), *name = gen_new_name(g, "constant");
    gen_add_text(g, &g->declarations, FORMAT(g, "__device__ const u64 %s[][2] = {", table));
    EACH (literal, g->op->literals)
        gen_add_text(g, &g->declarations,
                     FORMAT(g, "{%d, 0x%" PRIx64 "}, ", literal->is_decimal, (uint64_t)literal->bits));
    gen_add_text(g, &g->declarations, "};\n");
    const char *entry = FORMAT(g, "%s[i][1]", table),
               *number = narrowed(g, entry, MIN(type->element, ELEMENT_I64));
    if (element_is_float(type->element))
        number =
            FORMAT(g, "%s[i][0] ? %s : bitcast<%s>(u%u(%s))", table,
                   gen_float_conversion(g, ELEMENT_F64, type->element, FORMAT(g, "bitcast<f64>(%s)", entry)),
                   gen_type_name(type->element), ELEMENTS[type->element].bits, entry);
    gen_line(g, "FORMULA(%s, %s, %s);", gen_type_name(type->element), name, number);
    return (Value){FORMULA, type->element, name, layout_in_registers(all_bits(type))};
}

void generate_constant(Generator *g) {
    const IrOp *op = g->op;
    const IrValue *result = ir_result(op);
    const IrType *type = result->type;
    const int axis = ir_choice(op, "axis", IR_GRID_AXES);
    const uint32_t start = (uint32_t)ir_integer(op, "start", 0);
    Value value;
    if (op->code == IR_POISON && type->kind != IR_BLOCK)
        value = scalar(type->element, FORMAT(g, "Window<%u>()", type->rank));
    else if (op->code == IR_POISON)
        value = gen_zero(g, type->element);
    else if (op->code == IR_PROGRAM_ID || op->code == IR_NUM_PROGRAMS)
        value = scalar(ELEMENT_I32,
                       FORMAT(g, "%s.%c", op->code == IR_PROGRAM_ID ? "program" : "launch.grid", 'x' + axis));
    else if (op->code == IR_MAKE_RANGE)
        value = COMPUTE(g, result->variable, ELEMENT_I32, start ? FORMAT(g, "$0 + %uU", start) : "$0",
                        gen_index_formula(all_bits(type)));
    else if (op->literals.count == 1)
        value = scalar(type->element, literal_text(g, type->element, op->literals.items[0]));
    else
        value = table_of_literals(g, type);
    define(g, result, value);
}
