/* What ptxas does that changes bits: it sees through copies and constants, divides by multiplying, and fuses
 * multiplies into adds. docs/model.md has the rules. */
#include "ptx/numbers.h"

typedef struct {
    Arena *arena;
    PtxProgram *program;
    PtxUsage *usage;
    PtxValue *known; /* for each register: what it is a copy of, if anything */
} Contraction;

static PtxValue *value_at(const PtxInstruction *instruction, uint32_t operand) {
    return instruction->operands[operand].parts;
}

static bool is_plain_move(const PtxInstruction *instruction) {
    return instruction->opcode == PTX_MOV && instruction->operands[0].count == 1 &&
           instruction->operands[1].count == 1 && !value_at(instruction, 1)->is_negated;
}

/* It has one unguarded write, which is its first use. */
static bool is_written_once(const Contraction *c, const PtxInstruction *writer) {
    const PtxValue *result = value_at(writer, 0);
    return !writer->guard.kind && result->kind == PTX_REGISTER && c->usage[result->place].writes == 1 &&
           c->usage[result->place].first == (uint32_t)(writer - c->program->code.items);
}

static void see_through(void *context, PtxValue *value, bool is_written) {
    const Contraction *c = context;
    if (is_written || value->kind != PTX_REGISTER || !c->known[value->place].kind)
        return;
    const PtxValue source = c->known[value->place];
    *value =
        (PtxValue){source.bits, source.place, source.kind, value->type, source.is_wide, value->is_negated};
}

/* A copy of a register holds only as long as that is not written again. */
static bool is_lasting_copy(const Contraction *c, const PtxInstruction *move) {
    const PtxValue *to = value_at(move, 0), *from = value_at(move, 1);
    if (!is_written_once(c, move))
        return false;
    if (from->kind == PTX_CONSTANT)
        return to->is_wide || ptx_type_bits(to->type) <= 32;
    return c->usage[to->place].is_temporary && c->usage[from->place].writes == 1 &&
           c->usage[from->place].last_write < c->usage[to->place].first && to->is_wide == from->is_wide &&
           ptx_type_bits(to->type) == (to->is_wide ? 64U : 32U);
}

static void propagate(Contraction *c) {
    c->usage = ptx_find_usage(c->arena, c->program);
    c->known = NEW_ARRAY(c->arena, PtxValue, c->program->register_count);
    uint32_t kept = 0;
    EACH (instruction, c->program->code) {
        ptx_visit_values(instruction, see_through, c);
        PtxValue *guard = &instruction->guard;
        if (guard->kind == PTX_CONSTANT && (guard->bits & 1) == guard->is_negated)
            continue;
        if (guard->kind == PTX_CONSTANT)
            *guard = (PtxValue){0};
        if (is_plain_move(instruction) && is_lasting_copy(c, instruction)) {
            PtxValue source = *value_at(instruction, 1);
            source.bits = ptx_extend(source.bits, source.type);
            c->known[value_at(instruction, 0)->place] = source;
            continue;
        }
        c->program->code.items[kept++] = *instruction;
    }
    c->program->code.count = kept;
}

/* Division */

static bool divides_by_multiplying(const PtxInstruction *instruction) {
    if (instruction->types[0] != PTX_F32 || !(instruction->traits & PTX_IS_APPROXIMATE))
        return false;
    return instruction->opcode == PTX_DIV ||
           (instruction->opcode == PTX_RCP && !(instruction->flags & PTX_FTZ));
}

static void expand_division(Contraction *c, PtxCode *code, PtxInstruction division) {
    const bool is_reciprocal = division.opcode == PTX_RCP;
    PtxValue dividend = is_reciprocal ? ptx_constant(bits_of_float(1), PTX_F32) : *value_at(&division, 1);
    const PtxValue divisor = *value_at(&division, is_reciprocal ? 1 : 2);
    const float constant = divisor.kind == PTX_CONSTANT ? float_of_bits((uint32_t)divisor.bits) : 0;
    PtxValue inverse = ptx_constant(bits_of_float(1 / constant), PTX_F32);
    division.flags |= is_reciprocal ? PTX_FULL : 0;
    division.flags &= division.flags & PTX_FULL ? ~(unsigned)PTX_APPROX : ~0U;
    PtxInstruction factor = division;
    factor.guard = (PtxValue){0};
    if (!isnormal(constant) || !isnormal(1 / constant)) {
        const PtxValue scaled = ptx_new_register(c->program, PTX_F32);
        inverse = ptx_new_register(c->program, PTX_F32);
        PUSH(c->arena, *code,
             ptx_derive(c->arena, &factor, PTX_DIVIDEND, (PtxValue[]){scaled, dividend, divisor}, 3));
        PUSH(c->arena, *code, ptx_derive(c->arena, &factor, PTX_INVERSE, (PtxValue[]){inverse, divisor}, 2));
        dividend = scaled;
    }
    division.flags &= PTX_FTZ;
    PUSH(c->arena, *code,
         ptx_derive(c->arena, &division, PTX_MUL, (PtxValue[]){*value_at(&division, 0), dividend, inverse},
                    3));
    LAST(*code).traits |= PTX_MAY_FUSE;
}

static void expand_divisions(Contraction *c) {
    PtxCode code = {0};
    EACH (instruction, c->program->code) {
        if (divides_by_multiplying(instruction))
            expand_division(c, &code, *instruction);
        else
            PUSH(c->arena, code, *instruction);
    }
    c->program->code = code;
}

/* Fusion */

/* A product, or its negation, that adds may take over. */
typedef struct {
    PtxInstruction *multiply;
    bool is_negated;
    uint32_t stretch;      /* in which it was made */
    uint32_t unfused_uses; /* kept with the product itself */
} FusableProduct;

typedef struct {
    Contraction *c;
    FusableProduct *products;
    uint32_t *last_writes;
    uint32_t position, stretch;
} Fusion;

static void note_write(void *context, PtxValue *value, bool is_written) {
    const Fusion *f = context;
    if (is_written && value->kind == PTX_REGISTER)
        f->last_writes[value->place] = f->position;
}

static bool is_intact(const Fusion *f, const PtxInstruction *multiply, uint32_t operand) {
    const PtxValue *factor = value_at(multiply, operand);
    return factor->kind != PTX_REGISTER ||
           f->c->program->code.items + f->last_writes[factor->place] < multiply;
}

static const FusableProduct *product_in(const Fusion *f, const PtxInstruction *user, uint32_t operand) {
    const PtxValue *value = value_at(user, operand);
    const FusableProduct *product = value->kind == PTX_REGISTER ? &f->products[value->place] : NULL;
    const PtxInstruction *multiply = product ? product->multiply : NULL;
    if (!multiply || product->stretch != f->stretch || multiply->types[0] != user->types[0] ||
        user->guard.kind)
        return NULL;
    const bool flushes_alike =
        user->opcode == PTX_NEG || (multiply->flags & PTX_FTZ) == (user->flags & PTX_FTZ);
    return flushes_alike && is_intact(f, multiply, 1) && is_intact(f, multiply, 2) ? product : NULL;
}

static uint32_t *unfused_uses(const Fusion *f, const FusableProduct *product) {
    return &f->products[value_at(product->multiply, 0)->place].unfused_uses;
}

static bool may_absorb(const PtxInstruction *instruction) {
    if ((instruction->opcode != PTX_ADD && instruction->opcode != PTX_SUB) || instruction->rounding)
        return false;
    const PtxValue *left = value_at(instruction, 1), *right = value_at(instruction, 2);
    return left->kind != right->kind || left->place != right->place;
}

static void count_uses(Fusion *f, PtxInstruction *instruction) {
    const uint32_t result = instruction->operand_count ? value_at(instruction, 0)->place : 0;
    if (instruction->traits & PTX_MAY_FUSE && !(instruction->flags & PTX_SAT) &&
        is_written_once(f->c, instruction)) {
        f->products[result] = (FusableProduct){instruction, false, f->stretch, f->c->usage[result].reads};
    } else if (instruction->opcode == PTX_NEG && is_written_once(f->c, instruction) &&
               product_in(f, instruction, 1)) {
        f->products[result] = *product_in(f, instruction, 1);
        f->products[result].is_negated ^= true;
        *unfused_uses(f, &f->products[result]) += f->c->usage[result].reads - 1;
    }
    for (uint32_t operand = 1; operand <= 2 && may_absorb(instruction); operand++)
        if (product_in(f, instruction, operand))
            --*unfused_uses(f, product_in(f, instruction, operand));
}

static void fuse(Fusion *f, PtxInstruction *instruction) {
    for (uint32_t operand = 1; operand <= 2 && may_absorb(instruction); operand++) {
        const FusableProduct *product = product_in(f, instruction, operand);
        if (!product || *unfused_uses(f, product))
            continue;
        PtxValue values[] = {*value_at(instruction, 0), *value_at(product->multiply, 1),
                             *value_at(product->multiply, 2), *value_at(instruction, 3 - operand)};
        values[1].is_negated = product->is_negated;
        values[operand == 2 ? 1 : 3].is_negated ^= instruction->opcode == PTX_SUB;
        *instruction = ptx_derive(f->c->arena, instruction, PTX_FMA, values, COUNT_OF(values));
    }
}

/* ptxas treats a guarded instruction as a branch around it, and fuses only between branches. */
static void walk(Fusion *f, void (*visit)(Fusion *, PtxInstruction *)) {
    const PtxProgram *program = f->c->program;
    f->position = f->stretch = 0;
    memset(f->last_writes, 0, program->register_count * sizeof *f->last_writes);
    EACH (instruction, program->code) {
        const bool is_barrier = instruction->traits & PTX_HAS_BARRIER;
        f->stretch += instruction->guard.kind || (instruction->traits & PTX_IS_CONTROL && !is_barrier);
        visit(f, instruction);
        ptx_visit_values(instruction, note_write, f);
        f->position++;
    }
}

/* Only labels that something branches to divide the code. */
static void mark_label(void *context, PtxValue *value, bool is_written) {
    (void)is_written;
    if (value->kind == PTX_TARGET)
        ((bool *)context)[value->place] = true;
}

static void drop_unused_labels(Contraction *c) {
    bool *is_used = NEW_ARRAY(c->arena, bool, c->program->label_count);
    is_used[c->program->entry] = true;
    EACH (instruction, c->program->code)
        if (instruction->opcode != PTX_LABEL)
            ptx_visit_values(instruction, mark_label, is_used);
    uint32_t kept = 0;
    EACH (instruction, c->program->code)
        if (instruction->opcode != PTX_LABEL || is_used[value_at(instruction, 0)->place])
            c->program->code.items[kept++] = *instruction;
    c->program->code.count = kept;
}

void ptx_contract(Arena *arena, PtxProgram *program) {
    Contraction c = {arena, program};
    drop_unused_labels(&c);
    propagate(&c);
    expand_divisions(&c);
    if (!program->settings.fuses)
        return;
    c.usage = ptx_find_usage(arena, program);
    Fusion fusion = {&c, NEW_ARRAY(arena, FusableProduct, program->register_count),
                     NEW_ARRAY(arena, uint32_t, program->register_count)};
    walk(&fusion, count_uses);
    walk(&fusion, fuse);
}
