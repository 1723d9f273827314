/* Inline PTX. Its operands are packed into registers, and `ptx` runs each lane as a thread. */
#include "interp/plan/lower.h"
#include "ptx/ptx.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_REGISTERS = 1024 };

typedef struct {
    const PtxProgram *program;
    const SlotId *slots; /* of each register, the outputs first */
    uint32_t outputs, count, lanes;
} InlinePtx;

static bool should_stop(void *frame) { return frame_should_stop_now(frame); }

static bool run_inline_ptx(Frame *frame, const Instruction *instruction) {
    const InlinePtx *ptx = instruction->detail;
    void *lanes[MAX_REGISTERS];
    for (uint32_t i = 0; i < ptx->count; i++)
        lanes[i] = i < ptx->outputs ? frame->lanes[ptx->slots[i]] : (void *)dense_lanes(frame, ptx->slots[i]);
    Diagnostic fault;
    fault.severity = SEVERITY_NONE;
    if (!ptx_run_inline(ptx->program,
                        &(PtxInlineRun){lanes, ptx->outputs, ptx->lanes, frame->scratch, should_stop, frame},
                        &fault))
        return fault.severity ? frame_fault(frame, &fault) : frame_halt(frame, PROGRAM_STOPPED);
    for (uint32_t i = 0; i < ptx->outputs; i++)
        pad_slot(frame, ptx->slots[i]);
    return true;
}

static Element integer_like(Element element) {
    return element == ELEMENT_I1 ? element : ELEMENT_I8 + log2_of(ELEMENTS[element].bytes);
}

static Term with_lane_bytes(Planner *p, Term bits, unsigned bytes) {
    return bytes_of(p, bits) == bytes ? bits
                                      : term_apply1(p, bytes == 8 ? LOOP_U32_TO_I64 : LOOP_I64_TO_I32, bits);
}

/* Side by side, the first in the low bits. */
static Term pack_register(Planner *p, const Term *values, uint32_t count, Element element) {
    const Element integer = integer_like(element);
    Term packed = {0};
    for (uint32_t i = 0; i < count; i++) {
        const Term part = term_as_unsigned(p, term_reinterpret(p, values[i], element, integer), integer);
        packed = i ? binary(p, LOOP_OR32, packed,
                            with_constant(p, LOOP_SHL32, part, (int64_t)i * ELEMENTS[element].bits))
                   : part;
    }
    return packed;
}

static Term unpack_register(Planner *p, Term bits, uint32_t index, Element element) {
    const Element integer = integer_like(element);
    if (index)
        bits = with_constant(p, LOOP_SHRU32, bits, (int64_t)index * ELEMENTS[element].bits);
    return term_reinterpret(p, term_normalize(p, with_lane_bytes(p, bits, lane_bytes(element)), integer),
                            integer, element);
}

/* Elements narrower than 32 bits share a register, as far as the op packs them. */
static uint32_t elements_per_register(Element element, uint32_t pack) {
    return MIN(MAX(32U / ELEMENTS[element].bits, 1U), pack);
}

typedef struct {
    const char *constraints; /* those that are left */
    uint32_t count, outputs;
    uint8_t bytes[MAX_REGISTERS];
    uint32_t tied_to[MAX_REGISTERS];
    Term terms[MAX_REGISTERS];
} AsmRegisters;

/* An input may be tied to an output by its number. */
static uint32_t add_register(Planner *p, AsmRegisters *r, Element element) {
    const char *constraint = r->constraints + strspn(r->constraints, " ,\t\n=&+");
    if (!*constraint || *constraint == '~')
        plan_throw_unsupported(p, "this inline PTX has too few constraints for its operands and results");
    if (r->count == MAX_REGISTERS)
        plan_throw_unsupported(p, "this inline PTX has more than %d registers of operands and results",
                               MAX_REGISTERS);
    r->constraints = constraint + strcspn(constraint, ",");
    const unsigned long tie = isdigit((unsigned char)*constraint) ? strtoul(constraint, NULL, 10) : r->count;
    r->tied_to[r->count] = tie < r->outputs ? (uint32_t)tie : r->count;
    r->bytes[r->count] = *constraint == 'l' || *constraint == 'd' ? 8 : (uint8_t)lane_bytes(element);
    r->bytes[r->count] = r->bytes[r->tied_to[r->count]];
    return r->count++;
}

/* Returns the bits of the index on which the inputs depend. */
static VaryingBits add_registers(Planner *p, AsmRegisters *r, uint32_t pack) {
    EACH (result, p->op->results)
        for (uint32_t i = 0; i < pack; i += elements_per_register((*result)->type->element, pack))
            add_register(p, r, (*result)->type->element);
    r->outputs = r->count;
    VaryingBits varying = 0;
    const Term *inputs = plan_unpack_terms(p, pack);
    for (uint32_t i = 0, count; i < p->op->operands.count * pack; i += count) {
        const Element element = operand_element(p, i / pack);
        const uint32_t number = add_register(p, r, element);
        count = elements_per_register(element, pack);
        r->terms[number] = with_lane_bytes(p, pack_register(p, inputs + i, count, element), r->bytes[number]);
        varying |= r->terms[number].varying;
    }
    return varying;
}

static void bind_results(Planner *p, const AsmRegisters *r, uint32_t pack) {
    const IrValueList results = p->op->results;
    Term *outputs = NEW_ARRAY(p->arena, Term, (size_t)results.count * pack);
    for (uint32_t i = 0, number = 0; i < results.count * pack; i++) {
        const Element element = results.items[i / pack]->type->element;
        const uint32_t place = i % elements_per_register(element, pack);
        number += place == 0;
        outputs[i] = unpack_register(p, r->terms[number - 1], place, element);
    }
    plan_bind_packed_results(p, outputs, pack);
}

void lower_inline_asm(Planner *p) {
    const PlanSettings *settings = &p->plan->settings;
    const uint32_t pack = (uint32_t)ir_integer(p->op, "packed_element", 1);
    AsmRegisters *r = NEW(p->arena, AsmRegisters);
    r->constraints = ir_text(p->op, "constraints");
    const VaryingBits varying = add_registers(p, r, pack);
    const PtxProgram *program =
        ptx_parse_inline(p->arena, ir_text(p->op, "asm"), r->bytes, r->tied_to, r->count,
                         (PtxSettings){settings->tier, settings->disabled & FAST_FUSION,
                                       settings->disabled & FAST_REUSE, .fallback = p->op->location});
    for (uint32_t i = 0; i < r->count; i++)
        r->terms[i] =
            i < r->outputs ? term_new(p, varying, r->bytes[i]) : term_expand(p, r->terms[i], varying);
    chain_flush_all(p);
    SlotId *slots = NEW_ARRAY(p->arena, SlotId, r->count + 1);
    for (uint32_t i = r->count; i--;)
        slots[i] = i < r->outputs ? plan_output(p, r->terms[i]) : plan_input(p, r->terms[i]);
    plan_need_scratch(p, ptx_inline_scratch_bytes(program));
    emit_instruction(p, run_inline_ptx,
                     DETAIL(p, InlinePtx, program, slots, r->outputs, r->count, varying_lanes(varying)));
    bind_results(p, r, pack);
}
