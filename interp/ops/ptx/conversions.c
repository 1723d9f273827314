/* The instruction `cvt`. */
#include "interp/ops/ptx/ptx.h"

#include <math.h>

const char *const PTX_ROUNDINGS[] = {"rn", "rz", "rm", "rp", NULL};
enum { TO_NEAREST, TOWARD_ZERO };

Term ptx_call_rounded(Planner *p, const char *stem, int rounding, const Term *operands) {
    static const char *const suffixes[] = {"rn", "rz", "rd", "ru"};
    return term_call_libdevice(p, arena_format(p->arena, "%s_%s", stem, suffixes[MAX(rounding, 0)]),
                               operands);
}

Term ptx_clamp(Planner *p, Term value, Element element, bool rectifies, bool saturates) {
    if (rectifies || saturates)
        value = binary(p, saturates ? LOOP_MAXNUM32 : LOOP_MAXIMUM32, value, term_float(p, element, 0));
    if (saturates)
        return binary(p, LOOP_MINNUM32, value, term_float(p, element, 1));
    /* Narrow results often leave as integers, where the bits of a NaN show. */
    const bool is_narrow = element_is_float(element) && element < ELEMENT_F32;
    return is_narrow ? term_select_lanes(p, binary(p, LOOP_FEQ32, value, value), value,
                                         term_constant(p, 4, INT32_MAX))
                     : value;
}

typedef struct {
    PtxType to, from;
    int rounding, whole_rounding;
    bool flushes, saturates, rectifies, stays_finite, ties_away;
} Conversion;

static Term round_to_whole(Planner *p, Term value, const Conversion *c) {
    static const LoopId loops[] = {LOOP_RINT32, LOOP_TRUNC32, LOOP_FLOOR32, LOOP_CEIL32};
    if (c->whole_rounding <= TOWARD_ZERO || c->from.element == ELEMENT_F64)
        return unary(p, loops[c->whole_rounding], value);
    /* The float32 loops would flush subnormals. */
    return term_apply1(p, LOOP_F64_TO_F32,
                       unary(p, loops[c->whole_rounding], term_apply1(p, LOOP_F32_TO_F64, value)));
}

/* `value` is in a lane that can hold both types. */
static Term saturate_integer(Planner *p, Term value, bool is_signed, PtxType to) {
    const unsigned bits = ELEMENTS[to.element].bits;
    const uint64_t most = zero_extend(UINT64_MAX, bits - to.is_signed);
    if (is_signed)
        value = with_constant(p, LOOP_MAXS32, value, to.is_signed ? (int64_t)~most : 0);
    return with_constant(p, is_signed && to.is_signed ? LOOP_MINS32 : LOOP_MINU32, value, (int64_t)most);
}

static Term between_integers(Planner *p, Term value, const Conversion *c) {
    value = term_convert_integer(p, value, c->from.element, ELEMENT_I64, c->from.is_signed);
    if (c->saturates)
        value = saturate_integer(p, value, c->from.is_signed, c->to);
    return term_convert_integer(p, value, ELEMENT_I64, c->to.element, false);
}

static Term from_integer(Ptx *ptx, Term value, const Conversion *c) {
    Planner *p = ptx->p;
    if (c->rounding <= TO_NEAREST)
        return term_integer_to_float(p, value, c->from.element, c->to.element, c->from.is_signed);
    if (c->to.element < ELEMENT_F32)
        ptx_throw(ptx, "");
    value = term_convert_integer(p, value, c->from.element, ELEMENT_I64, c->from.is_signed);
    const char *stem = arena_format(p->arena, "%sll2%s", c->from.is_signed ? "" : "u",
                                    c->to.element == ELEMENT_F32 ? "float" : "double");
    return ptx_call_rounded(p, stem, c->rounding, &value);
}

static Term to_tf32(Planner *p, Term value, const Conversion *c) {
    if (c->ties_away)
        return term_round_to_tf32(p, value);
    Term rounded = value;
    if (c->rounding == TO_NEAREST) {
        Term is_odd = with_constant(p, LOOP_AND32, with_constant(p, LOOP_SHRU32, value, 13), 1);
        rounded = binary(p, LOOP_ADD32, with_constant(p, LOOP_ADD32, value, 0xfff), is_odd);
    }
    return term_select_lanes(p, binary(p, LOOP_FEQ32, value, value),
                             with_constant(p, LOOP_AND32, rounded, ~0x1fff), term_constant(p, 4, 0x7fffe000));
}

static Term between_floats(Ptx *ptx, Term value, const Conversion *c) {
    Planner *p = ptx->p;
    if (same_text(c->to.name, "tf32") && c->from.element == ELEMENT_F32)
        return to_tf32(p, value, c);
    if (c->from.element == ELEMENT_F64 && c->to.element == ELEMENT_F32)
        return ptx_call_rounded(p, "double2float", c->rounding, &value);
    if (c->rounding > TOWARD_ZERO)
        ptx_throw(ptx, "");
    if (ELEMENTS[c->to.element].bits == 8 && c->from.element != ELEMENT_F64)
        return term_normalize(p, value, c->to.element);
    value = term_convert_float(p, value, c->from.element, c->to.element, c->rounding == TOWARD_ZERO);
    if (!c->stays_finite)
        return value;
    const double largest = c->to.element == ELEMENT_F16 ? 65504 : 0x1.fep127;
    value = binary(p, LOOP_MINIMUM32, value, term_float(p, c->to.element, largest));
    return binary(p, LOOP_MAXIMUM32, value, term_float(p, c->to.element, -largest));
}

static Term convert(Ptx *ptx, uint32_t operand, const Conversion *c) {
    Planner *p = ptx->p;
    Term value = ptx_read(ptx, operand, c->from);
    if (c->flushes && c->from.element == ELEMENT_F32)
        value = unary(p, LOOP_FLUSH32, value);
    if (element_is_float(c->from.element) && c->whole_rounding >= 0)
        value = round_to_whole(p, value, c);
    if (element_is_float(c->to.element)) {
        value =
            element_is_float(c->from.element) ? between_floats(ptx, value, c) : from_integer(ptx, value, c);
        if (c->flushes && c->to.element == ELEMENT_F32)
            value = unary(p, LOOP_FLUSH32, value);
        return ptx_clamp(p, value, c->to.element, c->rectifies, c->saturates);
    }
    if (!element_is_float(c->from.element))
        return between_integers(p, value, c);
    value = term_float_to_integer(p, value, MAX(c->to.element, ELEMENT_I32), c->to.is_signed);
    return c->to.element < ELEMENT_I32 ? saturate_integer(p, value, c->to.is_signed, c->to) : value;
}

void ptx_lower_cvt(Ptx *ptx) {
    static const char *const whole_roundings[] = {"rni", "rzi", "rmi", "rpi", NULL};
    if (ptx->types.count != 2 || ptx->types.items[0].element == ELEMENT_I1 ||
        ptx->types.items[1].element == ELEMENT_I1)
        ptx_throw(ptx, "");
    Conversion c = {.to = ptx->types.items[0], .from = ptx->types.items[1]};
    c.rounding = ptx_take_one_of(ptx, PTX_ROUNDINGS);
    c.whole_rounding = ptx_take_one_of(ptx, whole_roundings);
    c.flushes = ptx_take(ptx, "ftz");
    c.saturates = ptx_take(ptx, "sat");
    c.rectifies = ptx_take(ptx, "relu");
    c.stays_finite = ptx_take(ptx, "satfinite");
    c.ties_away = ptx_take(ptx, "rna");
    const bool has_two_sources = c.to.is_pair && !c.from.is_pair;
    ptx_need_operands(ptx, 2 + has_two_sources);
    const char *target = ptx->operands.items[0].parts[0];
    Term halves[2];
    for (ptx->half = 0; ptx->half <= c.to.is_pair; ptx->half++)
        halves[ptx->half] = convert(ptx, has_two_sources ? 2 - ptx->half : 1, &c);
    if (c.to.is_pair)
        ptx_write_part(ptx, target, ptx_pack(ptx->p, halves, 2, c.to.element),
                       ptx_bits(2 * ELEMENTS[c.to.element].bits));
    else
        ptx_write_part(ptx, target, halves[0], c.to);
}
