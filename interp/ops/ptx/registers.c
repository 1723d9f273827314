/* Registers, and how the op's blocks get into and out of them. */
#include "interp/ops/ptx/ptx.h"
#include "support/number.h"

#include <ctype.h>
#include <stdlib.h>
#include <time.h>

void ptx_throw(Ptx *ptx, const char *reason) {
    plan_throw_unsupported(ptx->p, "the PTX instruction `%s` is not supported%s%s", ptx->opcode,
                           *reason ? ": " : "", reason);
}

bool ptx_take(Ptx *ptx, const char *modifier) {
    EACH (own, ptx->modifiers) {
        if (same_text(*own, modifier)) {
            *own = ptx->modifiers.items[--ptx->modifiers.count];
            return true;
        }
    }
    return false;
}

int ptx_take_one_of(Ptx *ptx, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (ptx_take(ptx, choices[i]))
            return i;
    return -1;
}

void ptx_need_operands(Ptx *ptx, uint32_t count) {
    if (ptx->operands.count != count)
        ptx_throw(ptx, arena_format(ptx->p->arena, "it should have %u operands", count));
}

PtxType ptx_bits(unsigned bits) {
    return (PtxType){"",
                     bits <= 8    ? ELEMENT_I8
                     : bits == 16 ? ELEMENT_I16
                     : bits == 32 ? ELEMENT_I32
                                  : ELEMENT_I64,
                     false, false};
}

static Element integer_like(Element element) {
    return element == ELEMENT_I1 ? element : ptx_bits(ELEMENTS[element].bits).element;
}

static Term with_lane_bytes(Planner *p, Term bits, unsigned bytes) {
    return bytes_of(p, bits) == bytes ? bits
                                      : term_apply1(p, bytes == 8 ? LOOP_U32_TO_I64 : LOOP_I64_TO_I32, bits);
}

Term ptx_pack(Planner *p, const Term *values, uint32_t count, Element element) {
    const Element integer = integer_like(element);
    const unsigned bits = ELEMENTS[element].bits;
    Term packed = {0};
    for (uint32_t i = 0; i < count; i++) {
        Term part = term_as_unsigned(p, term_reinterpret(p, values[i], element, integer), integer);
        part = with_lane_bytes(p, part, bits * count > 32 ? 8 : 4);
        packed =
            i ? binary(p, LOOP_OR32, packed, with_constant(p, LOOP_SHL32, part, (int64_t)i * bits)) : part;
    }
    return packed;
}

Term ptx_unpack(Planner *p, Term bits, uint32_t index, Element element) {
    const Element integer = integer_like(element);
    if (index)
        bits = with_constant(p, LOOP_SHRU32, bits, (int64_t)index * ELEMENTS[element].bits);
    return term_reinterpret(p, term_normalize(p, with_lane_bytes(p, bits, lane_bytes(element)), integer),
                            integer, element);
}

static void read_clock(void *out, const Lanes *in, size_t count) {
    (void)in;
    (void)count;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    splat_lanes(out, 8, (int64_t)now.tv_sec * 1000000000 + now.tv_nsec);
}

static Term read_special_register(Ptx *ptx, const char *name) {
    static const LoopInfo clock = {.name = "clock", .result_bytes = 8};
    if (same_text(name, "%smid"))
        return term_constant(ptx->p, 4, 0);
    if (!same_text(name, "%globaltimer") && !same_text(name, "%clock64") && !same_text(name, "%clock"))
        ptx_throw(ptx, arena_format(ptx->p->arena, "`%s` has no value here", name));
    chain_flush_all(ptx->p);
    Term now = term_apply_loop(ptx->p, read_clock, &clock, NULL);
    chain_flush_all(ptx->p);
    return now;
}

static Term read_number(Ptx *ptx, const char *text, Element element) {
    const int kind = text[0] == '0' ? tolower((unsigned char)text[1]) : 0;
    const char *end = NULL;
    char *integer_end = NULL;
    uint64_t bits;
    if (kind == 'f' || kind == 'd' || kind == 'b') {
        bits = strtoull(text + 2, &integer_end, kind == 'b' ? 2 : 16);
        if (kind != 'b' && element_is_float(element) && element != (kind == 'f' ? ELEMENT_F32 : ELEMENT_F64))
            bits = lane_to_bits(
                element, lane_from_double(element, lane_to_double(kind == 'f' ? ELEMENT_F32 : ELEMENT_F64,
                                                                  (int64_t)bits)));
    } else if (element_is_float(element) && kind != 'x') {
        bits = lane_to_bits(element, lane_from_double(element, number_read_double(text, &end)));
    } else {
        bits = strtoull(text, &integer_end, 0);
    }
    end = end ? end : integer_end;
    if (!end || (*end && !same_text(end, "U")))
        ptx_throw(ptx, arena_format(ptx->p->arena, "`%s` is not a number", text));
    return term_constant(ptx->p, lane_bytes(element), (int64_t)bits);
}

Term ptx_read_part(Ptx *ptx, const char *part, PtxType type) {
    Planner *p = ptx->p;
    if (*part == '!')
        return with_constant(p, LOOP_XOR32, ptx_read_part(ptx, part + strspn(part, "!"), type), -1);
    const Term *known = table_find(&ptx->registers, part, strlen(part));
    const bool is_number = isdigit((unsigned char)*part) || *part == '-';
    Term bits = known       ? *known
                : is_number ? read_number(ptx, part, type.element)
                            : read_special_register(ptx, part);
    Term value = ptx_unpack(p, bits, type.is_pair ? ptx->half : 0, type.element);
    return type.is_signed ? value : term_as_unsigned(p, value, type.element);
}

Term ptx_read(Ptx *ptx, uint32_t operand, PtxType type) {
    if (operand >= ptx->operands.count || ptx->operands.items[operand].count != 1)
        ptx_throw(ptx, "its operands do not fit it");
    return ptx_read_part(ptx, ptx->operands.items[operand].parts[0], type);
}

static void set_register(Ptx *ptx, const char *name, Term bits) {
    Term *kept = arena_copy(ptx->p->arena, &bits, sizeof bits);
    *table_place(ptx->p->arena, &ptx->registers, name, strlen(name)) = kept;
}

void ptx_write_part(Ptx *ptx, const char *part, Term value, PtxType type) {
    Planner *p = ptx->p;
    /* A register may be wider than the type, and then holds the value extended. */
    const bool keeps_sign = type.is_signed && element_is_integer(type.element);
    Term bits = keeps_sign ? term_normalize(p, value, type.element) : ptx_pack(p, &value, 1, type.element);
    const Term *old = table_find(&ptx->registers, part, strlen(part));
    if (ptx->predicate && old) {
        Term condition = ptx_read_part(ptx, ptx->predicate, (PtxType){"", ELEMENT_I1, true, false});
        bits = term_select_lanes(p, condition, bits, with_lane_bytes(p, *old, bytes_of(p, bits)));
    }
    set_register(ptx, part, bits);
}

/* Elements narrower than 32 bits share a register, as far as the op packs them. */
static uint32_t elements_per_register(Element element, uint32_t pack) {
    return MIN(MAX(32U / ELEMENTS[element].bits, 1U), pack);
}

/* The name of the next register in the constraints. An input may be tied to an output by its number. */
static const char *next_register(Ptx *ptx, const char **constraints, uint32_t *number) {
    const char *constraint = *constraints + strspn(*constraints, " ,\t\n");
    if (!*constraint || *constraint == '~')
        plan_throw_unsupported(ptx->p,
                               "this inline PTX has too few constraints for its operands and results");
    *constraints = constraint + strcspn(constraint, ",");
    const uint32_t own = (*number)++;
    return arena_format(ptx->p->arena, "$%lu",
                        isdigit((unsigned char)*constraint) ? strtoul(constraint, NULL, 10) : own);
}

void lower_inline_asm(Planner *p) {
    const IrOp *op = p->op;
    const uint32_t pack = (uint32_t)ir_integer(op, "packed_element", 1);
    const char *constraints = ir_text(op, "constraints");
    Ptx ptx = {.p = p, .at = ir_text(op, "asm"), .opcode = ""};
    uint32_t number = 0;
    EACH (result, op->results)
        for (uint32_t i = 0; i < pack; i += elements_per_register((*result)->type->element, pack))
            set_register(&ptx, next_register(&ptx, &constraints, &number), term_constant(p, 4, 0));
    const Term *inputs = plan_unpack_terms(p, pack);
    for (uint32_t i = 0, count; i < op->operands.count * pack; i += count) {
        const Element element = operand_element(p, i / pack);
        count = elements_per_register(element, pack);
        const Term bits = ptx_pack(p, inputs + i, count, element);
        set_register(&ptx, next_register(&ptx, &constraints, &number), bits);
        set_register(&ptx, arena_format(p->arena, "$%u", number - 1), bits);
    }

    while (ptx_next(&ptx))
        ptx_lower_instruction(&ptx);

    Term *outputs = NEW_ARRAY(p->arena, Term, (size_t)op->results.count * pack);
    number = 0;
    for (uint32_t i = 0; i < op->results.count * pack; i++) {
        const Element element = op->results.items[i / pack]->type->element;
        const uint32_t place = i % elements_per_register(element, pack);
        number += place == 0;
        const char *name = arena_format(p->arena, "$%u", number - 1);
        const Term *bits = table_find(&ptx.registers, name, strlen(name));
        outputs[i] = ptx_unpack(p, bits ? *bits : term_constant(p, 4, 0), place, element);
    }
    plan_bind_packed_results(p, outputs, pack);
}
