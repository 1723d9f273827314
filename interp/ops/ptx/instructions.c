/* What each PTX instruction computes. */
#include "interp/ops/ptx/ptx.h"

static const PtxType PREDICATE = {"pred", ELEMENT_I1, true, false};

/* An instruction's type and modifiers, and its operands once they are read. */
typedef struct {
    Ptx *ptx;
    Planner *p;
    PtxType type;
    unsigned bits;
    int rounding, part;
    bool flushes, keeps_nan, clamps, is_left;
    Term in[3];
} PtxWork;

enum { PART_LOW, PART_HIGH, PART_WIDE };

static Term number(const PtxWork *w, int64_t value) {
    return term_constant(w->p, lane_bytes(w->type.element), value);
}

/* An operand that is a 32-bit count, in a lane like the instruction's. */
static Term count_operand(const PtxWork *w, uint32_t operand, int64_t mask) {
    Term count = with_constant(w->p, LOOP_AND32, ptx_read(w->ptx, operand, ptx_bits(32)), mask);
    return w->bits == 64 ? term_apply1(w->p, LOOP_U32_TO_I64, count) : count;
}

static Term call(const PtxWork *w, const char *name32, const char *name64) {
    return term_call_libdevice(w->p, w->bits == 64 ? name64 : name32, w->in);
}

/* Integers */

static Term widen(const PtxWork *w, Term value) {
    return w->bits == 32 ? term_apply1(w->p, w->type.is_signed ? LOOP_I32_TO_I64 : LOOP_U32_TO_I64, value)
                         : value;
}

static Term multiply(PtxWork *w) {
    Planner *p = w->p;
    if (w->part == PART_WIDE && w->bits < 64) {
        Term product = binary(p, LOOP_MUL32, widen(w, w->in[0]), widen(w, w->in[1]));
        w->type.element++;
        return product;
    }
    if (w->part == PART_HIGH && w->bits >= 32)
        return w->type.is_signed ? call(w, "mulhi", "mul64hi") : binary(p, LOOP_MULHI32, w->in[0], w->in[1]);
    Term product = binary(p, LOOP_MUL32, w->in[0], w->in[1]);
    return w->part == PART_HIGH ? with_constant(p, LOOP_SHRU32, product, w->bits) : product;
}

static Term multiply_and_add(PtxWork *w) {
    Term product = multiply(w);
    return binary(w->p, LOOP_ADD32, product, ptx_read(w->ptx, 3, w->type));
}

static Term invert(const PtxWork *w, Term value) { return binary(w->p, LOOP_XOR32, value, number(w, -1)); }
static Term bitwise_not(PtxWork *w) { return invert(w, w->in[0]); }
static Term negate(PtxWork *w) { return binary(w->p, LOOP_SUB32, number(w, 0), w->in[0]); }
static Term shift_left(PtxWork *w) { return binary(w->p, LOOP_SHL32, w->in[0], count_operand(w, 2, -1)); }

static Term shift_right(PtxWork *w) {
    return binary(w->p, w->type.is_signed ? LOOP_SHRS32 : LOOP_SHRU32, w->in[0], count_operand(w, 2, -1));
}

static Term funnel_shift(PtxWork *w) {
    Planner *p = w->p;
    Term count = with_constant(p, w->clamps ? LOOP_MINU32 : LOOP_AND32, w->in[2], w->clamps ? 32 : 31);
    Term rest = binary(p, LOOP_SUB32, number(w, 32), count);
    return binary(p, LOOP_OR32, binary(p, LOOP_SHL32, w->in[1], w->is_left ? count : rest),
                  binary(p, LOOP_SHRU32, w->in[0], w->is_left ? rest : count));
}

static Term low_bits(const PtxWork *w, Term count) {
    return invert(w, binary(w->p, LOOP_SHL32, number(w, -1), count));
}

static Term extract_field(PtxWork *w) {
    Planner *p = w->p;
    Term length = count_operand(w, 3, 0xff), ones = low_bits(w, length);
    Term field =
        binary(p, w->type.is_signed ? LOOP_SHRS32 : LOOP_SHRU32, w->in[0], count_operand(w, 2, 0xff));
    field = binary(p, LOOP_AND32, field, ones);
    if (!w->type.is_signed)
        return field;
    Term sign = binary(p, LOOP_SHL32, number(w, 1), with_constant(p, LOOP_SUB32, length, 1));
    return binary(p, LOOP_SUB32, binary(p, LOOP_XOR32, field, sign), sign);
}

static Term insert_field(PtxWork *w) {
    Planner *p = w->p;
    Term start = count_operand(w, 3, 0xff),
         where = binary(p, LOOP_SHL32, low_bits(w, count_operand(w, 4, 0xff)), start);
    Term changes = binary(p, LOOP_XOR32, binary(p, LOOP_SHL32, w->in[0], start), w->in[1]);
    return binary(p, LOOP_XOR32, w->in[1], binary(p, LOOP_AND32, changes, where));
}

static Term look_up_bits(PtxWork *w) {
    Planner *p = w->p;
    Term table = ptx_read(w->ptx, 4, w->type), result = number(w, 0);
    for (unsigned row = 0; row < 8; row++) {
        Term matches = term_apply1(p, LOOP_WRAP_I1, with_constant(p, LOOP_SHRU32, table, row));
        for (unsigned i = 0; i < 3; i++)
            matches = binary(p, LOOP_AND32, matches, row >> (2 - i) & 1 ? w->in[i] : invert(w, w->in[i]));
        result = binary(p, LOOP_OR32, result, matches);
    }
    return result;
}

static Term permute(PtxWork *w) { return term_call_libdevice(w->p, "prmt", w->in); }
static Term reverse(PtxWork *w) { return call(w, "brev", "brevll"); }

static Term count_ones(PtxWork *w) {
    w->type = ptx_bits(32);
    return call(w, "popc", "popcll");
}

static Term count_leading_zeros(PtxWork *w) {
    w->type = ptx_bits(32);
    return call(w, "clz", "clzll");
}

static Term find_top_bit(PtxWork *w) {
    if (w->type.is_signed)
        w->in[0] = binary(w->p, LOOP_XOR32, w->in[0], with_constant(w->p, LOOP_SHRS32, w->in[0], 63));
    return binary(w->p, LOOP_SUB32, term_constant(w->p, 4, w->bits - 1), count_leading_zeros(w));
}

static Term dot_of_bytes(PtxWork *w) {
    Term total = w->in[2];
    for (uint32_t i = 0; i < 4; i++) {
        Term factors[2];
        for (uint32_t side = 0; side < 2; side++) {
            const bool is_signed = (side ? LAST(w->ptx->types) : w->ptx->types.items[0]).is_signed;
            factors[side] = ptx_unpack(w->p, w->in[side], i, ELEMENT_I8);
            factors[side] = is_signed ? factors[side] : term_as_unsigned(w->p, factors[side], ELEMENT_I8);
        }
        total = binary(w->p, LOOP_ADD32, total, binary(w->p, LOOP_MUL32, factors[0], factors[1]));
    }
    return total;
}

static Term choose(PtxWork *w) {
    return term_select_lanes(w->p, ptx_read(w->ptx, 3, PREDICATE), w->in[0], w->in[1]);
}

/* Floats */

static Term one_over(const PtxWork *w, Term value) {
    return binary(w->p, LOOP_FDIV32, term_float(w->p, w->type.element, 1), value);
}

static Term reciprocal(PtxWork *w) { return one_over(w, w->in[0]); }
static Term reciprocal_root(PtxWork *w) { return one_over(w, unary(w->p, LOOP_PRECISE_SQRT32, w->in[0])); }
static Term fused(PtxWork *w) {
    return term_multiply_add(w->p, w->in[0], w->in[1], w->in[2], w->type.element);
}
static Term minimum(PtxWork *w) {
    return binary(w->p, w->keeps_nan ? LOOP_MINIMUM32 : LOOP_MINNUM32, w->in[0], w->in[1]);
}
static Term maximum(PtxWork *w) {
    return binary(w->p, w->keeps_nan ? LOOP_MAXIMUM32 : LOOP_MAXNUM32, w->in[0], w->in[1]);
}

static Term copy_sign(PtxWork *w) {
    return term_call_libdevice(w->p, w->bits == 64 ? "copysign" : "copysignf", (Term[]){w->in[1], w->in[0]});
}

/* The table */

enum { UNSIGNED = 1, SIGNED = 2, FLOAT = 4, INTEGER = UNSIGNED | SIGNED, ONLY_32 = 8, ONLY_WIDE = 16 };

typedef struct {
    const char *name;
    unsigned types;
    uint8_t operands, inputs; /* so many of the sources have the instruction's type */
    LoopId loop32;
    Term (*lower)(PtxWork *); /* in place of the loop */
    const char *rounded[2];   /* libdevice's float32 and float64 forms with a rounding mode */
} Row;

static const Row ROWS[] = {
    {"add", INTEGER, 3, 2, .loop32 = LOOP_ADD32},
    {"sub", INTEGER, 3, 2, .loop32 = LOOP_SUB32},
    {"mul", INTEGER, 3, 2, .lower = multiply},
    {"mad", INTEGER, 4, 2, .lower = multiply_and_add},
    {"div", SIGNED, 3, 2, .loop32 = LOOP_DIVS32},
    {"div", UNSIGNED, 3, 2, .loop32 = LOOP_DIVU32},
    {"rem", SIGNED, 3, 2, .loop32 = LOOP_REMS32},
    {"rem", UNSIGNED, 3, 2, .loop32 = LOOP_REMU32},
    {"min", SIGNED, 3, 2, .loop32 = LOOP_MINS32},
    {"min", UNSIGNED, 3, 2, .loop32 = LOOP_MINU32},
    {"max", SIGNED, 3, 2, .loop32 = LOOP_MAXS32},
    {"max", UNSIGNED, 3, 2, .loop32 = LOOP_MAXU32},
    {"abs", SIGNED, 2, 1, .loop32 = LOOP_ABS32},
    {"neg", SIGNED, 2, 1, .lower = negate},
    {"and", INTEGER, 3, 2, .loop32 = LOOP_AND32},
    {"or", INTEGER, 3, 2, .loop32 = LOOP_OR32},
    {"xor", INTEGER, 3, 2, .loop32 = LOOP_XOR32},
    {"not", INTEGER, 2, 1, .lower = bitwise_not},
    {"shl", INTEGER, 3, 1, .lower = shift_left},
    {"shr", INTEGER, 3, 1, .lower = shift_right},
    {"shf", INTEGER | ONLY_32, 4, 3, .lower = funnel_shift},
    {"bfe", INTEGER | ONLY_WIDE, 4, 1, .lower = extract_field},
    {"bfi", INTEGER | ONLY_WIDE, 5, 2, .lower = insert_field},
    {"lop3", INTEGER | ONLY_32, 5, 3, .lower = look_up_bits},
    {"prmt", INTEGER | ONLY_32, 4, 3, .lower = permute},
    {"brev", INTEGER | ONLY_WIDE, 2, 1, .lower = reverse},
    {"popc", INTEGER | ONLY_WIDE, 2, 1, .lower = count_ones},
    {"clz", INTEGER | ONLY_WIDE, 2, 1, .lower = count_leading_zeros},
    {"bfind", INTEGER | ONLY_WIDE, 2, 1, .lower = find_top_bit},
    {"dp4a", INTEGER | ONLY_32, 4, 3, .lower = dot_of_bytes},
    {"selp", INTEGER | FLOAT, 4, 2, .lower = choose},
    {"add", FLOAT, 3, 2, .loop32 = LOOP_FADD32, .rounded = {"fadd", "dadd"}},
    {"sub", FLOAT, 3, 2, .loop32 = LOOP_FSUB32, .rounded = {"fsub", "dsub"}},
    {"mul", FLOAT, 3, 2, .loop32 = LOOP_FMUL32, .rounded = {"fmul", "dmul"}},
    {"div", FLOAT, 3, 2, .loop32 = LOOP_FDIV32, .rounded = {"fdiv", "ddiv"}},
    {"fma", FLOAT, 4, 3, .lower = fused, .rounded = {"fmaf", "fma"}},
    {"mad", FLOAT, 4, 3, .lower = fused, .rounded = {"fmaf", "fma"}},
    {"rcp", FLOAT, 2, 1, .lower = reciprocal, .rounded = {"frcp", "drcp"}},
    {"sqrt", FLOAT, 2, 1, .loop32 = LOOP_PRECISE_SQRT32, .rounded = {"fsqrt", "dsqrt"}},
    {"rsqrt", FLOAT, 2, 1, .lower = reciprocal_root},
    {"min", FLOAT, 3, 2, .lower = minimum},
    {"max", FLOAT, 3, 2, .lower = maximum},
    {"abs", FLOAT, 2, 1, .loop32 = LOOP_FABS32},
    {"neg", FLOAT, 2, 1, .loop32 = LOOP_FNEG32},
    {"copysign", FLOAT, 3, 2, .lower = copy_sign},
    {"ex2", FLOAT, 2, 1, .loop32 = LOOP_EXP2_32},
    {"lg2", FLOAT, 2, 1, .loop32 = LOOP_LOG2_32},
    {"sin", FLOAT, 2, 1, .loop32 = LOOP_SIN32},
    {"cos", FLOAT, 2, 1, .loop32 = LOOP_COS32},
    {"tanh", FLOAT, 2, 1, .loop32 = LOOP_TANH32},
};

static bool has_name(const Ptx *ptx, const char *name) {
    return strcspn(ptx->opcode, ".") == strlen(name) && starts_with(ptx->opcode, name);
}

static const Row *find_row(Ptx *ptx, PtxType type) {
    const unsigned kind = element_is_float(type.element) ? FLOAT : type.is_signed ? SIGNED : UNSIGNED;
    const unsigned bits = ELEMENTS[type.element].bits;
    for (const Row *row = ROWS; row < ROWS + COUNT_OF(ROWS); row++)
        if (has_name(ptx, row->name) && row->types & kind && !(row->types & ONLY_32 && bits != 32) &&
            !(row->types & ONLY_WIDE && bits < 32))
            return row;
    ptx_throw(ptx, "");
}

static Term compute(PtxWork *w, const Row *row) {
    Planner *p = w->p;
    for (uint32_t i = 0; i < row->inputs; i++) {
        w->in[i] = ptx_read(w->ptx, 1 + i, w->type);
        w->in[i] = w->flushes ? unary(p, LOOP_FLUSH32, w->in[i]) : w->in[i];
    }
    Term result;
    if (w->rounding > 0 && row->rounded[0] && w->bits >= 32)
        result = ptx_call_rounded(p, row->rounded[w->bits == 64], w->rounding, w->in);
    else if (w->rounding > 0)
        ptx_throw(w->ptx, "");
    else
        result = row->lower ? row->lower(w)
                            : term_apply(p, loop_for_width(row->loop32, lane_bytes(w->type.element)), w->in);
    return term_normalize(p, w->flushes ? unary(p, LOOP_FLUSH32, result) : result, w->type.element);
}

static void lower_by_row(Ptx *ptx, PtxType type) {
    static const char *const parts[] = {"lo", "hi", "wide", NULL};
    static const char *const no_difference[] = {"approx", "full", "wrap", "r", NULL};
    const Row *row = find_row(ptx, type);
    const bool is_float = element_is_float(type.element);
    PtxWork w = {ptx, ptx->p, type, .bits = ELEMENTS[type.element].bits};
    w.rounding = ptx_take_one_of(ptx, PTX_ROUNDINGS);
    w.part = type.is_pair ? PART_LOW : ptx_take_one_of(ptx, parts);
    w.flushes = is_float && type.element != ELEMENT_F16 && ptx_take(ptx, "ftz");
    w.keeps_nan = ptx_take(ptx, "NaN");
    w.clamps = ptx_take(ptx, "clamp");
    w.is_left = ptx_take(ptx, "l");
    while (ptx_take_one_of(ptx, no_difference) >= 0)
        continue;
    const bool rectifies = is_float && ptx_take(ptx, "relu"), saturates = is_float && ptx_take(ptx, "sat");
    ptx_need_operands(ptx, row->operands);
    Term halves[2];
    for (ptx->half = 0; ptx->half <= type.is_pair; ptx->half++)
        halves[ptx->half] = ptx_clamp(ptx->p, compute(&w, row), type.element, rectifies, saturates);
    const char *target = ptx->operands.items[0].parts[0];
    if (type.is_pair)
        ptx_write_part(ptx, target, ptx_pack(ptx->p, halves, 2, type.element), ptx_bits(2 * w.bits));
    else
        ptx_write_part(ptx, target, halves[0], w.type);
}

/* Instructions with several results */

static void lower_mov(Ptx *ptx, PtxType type) {
    ptx_need_operands(ptx, 2);
    const PtxOperand *to = &ptx->operands.items[0], *from = &ptx->operands.items[1];
    const uint32_t count = MAX(to->count, from->count), bits = ELEMENTS[type.element].bits / count;
    if (count == 3 || (count > 1 && (bits < 8 || to->count == from->count)))
        ptx_throw(ptx, "its operands do not fit it");
    const PtxType part = count > 1 ? ptx_bits(bits) : type;
    Term values[PTX_MAX_PARTS] = {0};
    for (uint32_t i = 0; i < from->count; i++)
        values[i] = ptx_read_part(ptx, from->parts[i], to->count > 1 ? ptx_bits(bits * count) : part);
    if (count == 1)
        ptx_write_part(ptx, to->parts[0], values[0], type);
    else if (to->count == 1)
        ptx_write_part(ptx, to->parts[0], ptx_pack(ptx->p, values, count, part.element),
                       ptx_bits(bits * count));
    for (uint32_t i = 0; to->count > 1 && i < count; i++)
        ptx_write_part(ptx, to->parts[i], ptx_unpack(ptx->p, values[0], i, part.element), part);
}

static void lower_setp(Ptx *ptx, PtxType type) {
    /* For floats, a test's position is the set of outcomes that make it true, less one. */
    static const char *const tests[] = {"eq",  "gt",  "ge",  "lt",  "le", "ne", "num", "nan", "equ", "gtu",
                                        "geu", "ltu", "leu", "neu", "hi", "hs", "lo",  "ls",  NULL};
    static const IrIntegerPredicate integer_tests[] = {IR_EQ, IR_SGT, IR_SGE, IR_SLT, IR_SLE, IR_NE};
    static const char *const joins[] = {"and", "or", "xor", NULL};
    enum { FLOAT_TESTS = 14 };
    Planner *p = ptx->p;
    const int named = ptx_take_one_of(ptx, tests), join = ptx_take_one_of(ptx, joins);
    const int test = named >= FLOAT_TESTS ? named - FLOAT_TESTS + 1 : named;
    if (test < 0 || (element_is_integer(type.element) && test >= (int)COUNT_OF(integer_tests)))
        ptx_throw(ptx, "");
    ptx_need_operands(ptx, join < 0 ? 3 : 4);
    const PtxOperand *targets = &ptx->operands.items[0];
    Term results[2];
    for (ptx->half = 0; ptx->half < MIN(targets->count, 2U); ptx->half++) {
        const Term a = ptx_read(ptx, 1, type), b = ptx_read(ptx, 2, type);
        Term result;
        if (element_is_float(type.element)) {
            result = term_compare_floats(p, (unsigned)test + 1, a, b);
        } else {
            const IrIntegerPredicate predicate = integer_tests[test];
            result = term_compare_integers(
                p, predicate + (type.is_signed || predicate <= IR_NE ? 0 : IR_ULT - IR_SLT), a, b);
        }
        if (ptx->half && !type.is_pair)
            result = with_constant(p, LOOP_XOR32, result, -1);
        if (join >= 0)
            result = binary(p,
                            join == 0   ? LOOP_AND32
                            : join == 1 ? LOOP_OR32
                                        : LOOP_XOR32,
                            result, ptx_read(ptx, 3, PREDICATE));
        results[ptx->half] = result;
    }
    for (uint32_t i = 0; i < MIN(targets->count, 2U); i++)
        ptx_write_part(ptx, targets->parts[i], results[i], PREDICATE);
}

void ptx_lower_instruction(Ptx *ptx) {
    /* Here a program's lanes move in step, and one launch ends before the next starts. */
    static const char *const no_effect[] = {"griddepcontrol", "membar",   "fence", "bar",
                                            "barrier",        "nanosleep"};
    for (size_t i = 0; i < COUNT_OF(no_effect); i++)
        if (has_name(ptx, no_effect[i]))
            return;
    ptx->half = 0;
    if (!ptx->types.count)
        ptx_throw(ptx, "");
    if (has_name(ptx, "cvt"))
        ptx_lower_cvt(ptx);
    else if (has_name(ptx, "mov"))
        lower_mov(ptx, LAST(ptx->types));
    else if (has_name(ptx, "setp"))
        lower_setp(ptx, LAST(ptx->types));
    else
        lower_by_row(ptx, LAST(ptx->types));
    if (ptx->modifiers.count)
        ptx_throw(ptx, arena_format(ptx->p->arena, "`.%s` is not understood", ptx->modifiers.items[0]));
}
