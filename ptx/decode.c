/* From the words of an instruction to its row of the table. */
#include "ptx/numbers.h"

#include <stdlib.h>

const PtxTypeInfo PTX_TYPES[PTX_TYPE_COUNT] = {
    {"", PTX_BITS, 64, 1},
#define TYPE(name, text, kind, ...) {text, PTX_##kind, __VA_ARGS__},
#include "ptx/types.def"
};

enum {
    INTEGERS = PTX_BITS | PTX_UNSIGNED | PTX_SIGNED,
    FLOATS = PTX_FLOAT,
    FORMATS = PTX_STORAGE,
    PREDICATES = PTX_PREDICATE
};

const PtxOpcodeInfo PTX_OPCODES[PTX_OPCODE_COUNT] = {
#define INSTRUCTION(name, text, handler, ...) {text, __VA_ARGS__},
#include "ptx/instructions.def"
};

PtxType ptx_type_named(const char *text, size_t length) {
    for (PtxType type = PTX_PRED; type < PTX_TYPE_COUNT; type++)
        if (strlen(PTX_TYPES[type].text) == length && memcmp(PTX_TYPES[type].text, text, length) == 0)
            return type;
    return PTX_NO_TYPE;
}

/* The position of `word` in a list with spaces, or -1. */
static int position_in(const char *list, const char *word) {
    for (int position = 0; *list; position++) {
        const size_t length = strcspn(list, " ");
        if (length == strlen(word) && memcmp(list, word, length) == 0)
            return position;
        list += length + (list[length] == ' ');
    }
    return -1;
}

static void take_modifier(PtxInstruction *instruction, const char *word) {
#define FLAG(name, text) text " "
    static const char flags[] =
#include "ptx/modifiers.def"
        ;
#define MODE(name, text) text " "
    static const char modes[] =
#include "ptx/modifiers.def"
        ;
    const int flag = position_in(flags, word), mode = position_in(modes, word);
    const int rounding = position_in("rn rz rm rp rna rs", word),
              whole = position_in("rni rzi rmi rpi", word);
    if (flag >= 0)
        instruction->flags |= 1U << flag;
    if (mode >= 0)
        *(instruction->mode ? &instruction->second_mode : &instruction->mode) = (uint8_t)(mode + 1);
    if (rounding >= 0 || whole >= 0)
        instruction->rounding = (uint8_t)(PTX_RN + MAX(rounding, whole));
    if (whole >= 0)
        instruction->flags |= PTX_WHOLE;
    PtxSpace space = PTX_GENERIC;
    if (starts_with(word, "shared"))
        space = PTX_SHARED;
    else if (same_text(word, "local"))
        space = PTX_LOCAL;
    else if (same_text(word, "const") || starts_with(word, "param"))
        space = PTX_STATIC;
    else if (same_text(word, "global"))
        space = PTX_GLOBAL;
    if (space && instruction->space_count < COUNT_OF(instruction->spaces))
        instruction->spaces[instruction->space_count++] = space;
}

static bool take_shape(PtxInstruction *instruction, const char *word) {
    uint16_t *sides[] = {&instruction->m, &instruction->n, &instruction->k};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        char *end = NULL;
        const unsigned long side = *word == "mnk"[i] ? strtoul(word + 1, &end, 10) : 0;
        if (!side || side > 256)
            return false;
        *sides[i] = (uint16_t)side;
        word = end;
    }
    return !*word;
}

/* The row with the longest name that starts `text`. */
static const PtxOpcodeInfo *find_row(const char *text) {
    const PtxOpcodeInfo *found = NULL;
    for (const PtxOpcodeInfo *row = PTX_OPCODES; row < PTX_OPCODES + PTX_OPCODE_COUNT; row++) {
        const size_t length = strlen(row->text);
        if (starts_with(text, row->text) && (!text[length] || text[length] == '.') &&
            (!found || length > strlen(found->text)))
            found = row;
    }
    return found;
}

/* `barrier.cta.red` is `bar.red`, and so on. */
static const char *usual_spelling(Arena *arena, const char *text) {
    static const char *const spellings[] = {"barrier.cta.", "barrier.", "bar.cta."};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (starts_with(text, spellings[i]))
            return arena_format(arena, "bar.%s", text + strlen(spellings[i]));
    return text;
}

static bool takes_types(const PtxInstruction *instruction) {
    const unsigned kinds = PTX_OPCODES[instruction->opcode].kinds;
    const PtxType type = instruction->types[0];
    if (!kinds || !instruction->type_count)
        return !kinds && !instruction->type_count;
    const bool has_two = position_in("cvt set slct dp4a dp2a", PTX_OPCODES[instruction->opcode].text) >= 0;
    if (!(PTX_TYPES[type].kind & kinds) || (has_two && instruction->type_count != 2))
        return false;
    switch (instruction->opcode) {
    case PTX_CVT: return PTX_TYPES[instruction->types[1]].kind & kinds;
    case PTX_CVT_PACK: return PTX_TYPES[type].bits <= 16;
    case PTX_MMA:
    case PTX_WGMMA: return instruction->type_count >= 3;
    default: return has_two || instruction->type_count == 1;
    }
}

const char *ptx_decode_opcode(Arena *arena, PtxInstruction *instruction, const char *text) {
    const char *usual = usual_spelling(arena, text);
    const PtxOpcodeInfo *row = find_row(usual);
    instruction->text = text;
    if (!row)
        return starts_with(text, "tcgen05") ? "the model has no tensor memory" : "";
    instruction->opcode = (uint8_t)(row - PTX_OPCODES);
    instruction->traits = row->traits;
    for (const char *dot = usual + strlen(row->text); *dot; dot += 1 + strcspn(dot + 1, ".")) {
        const char *word = arena_text(arena, dot + 1, strcspn(dot + 1, "."));
        const PtxType type = ptx_type_named(word, strlen(word));
        if (type && instruction->type_count < PTX_MAX_TYPES)
            instruction->types[instruction->type_count++] = type;
        else if (position_in(row->modifiers, word) >= 0)
            take_modifier(instruction, word);
        else if (position_in(row->modifiers, "SHAPE") < 0 || !take_shape(instruction, word))
            return arena_format(arena, "`.%.40s` is not understood", word);
    }
    if (instruction->flags & (PTX_APPROX | PTX_FULL))
        instruction->traits |= PTX_IS_APPROXIMATE;
    if (instruction->opcode == PTX_MUL && ptx_is_float(instruction->types[0]) && !instruction->rounding)
        instruction->traits |= PTX_MAY_FUSE;
    return takes_types(instruction) ? NULL : "it does not take those types";
}

/* Operands */

static PtxType bits_type(unsigned bits) {
    return bits <= 64 && bits >= 8 ? PTX_B8 + log2_of(bits / 8) : PTX_NO_TYPE;
}

static PtxType type_of_letter(const PtxInstruction *instruction, char letter, const PtxValue *value) {
    const PtxType first = instruction->types[0];
    const bool widens = instruction->mode == PTX_MODE_WIDE && !ptx_is_float(first) &&
                        ptx_type_bits(first) < 64 && PTX_TYPES[first].count == 1;
    switch (letter) {
    case 't': return first;
    case 's': return ptx_last_type(instruction);
    case 'w': return first + widens;
    case 'u': return PTX_U32;
    case 'p': return PTX_PRED;
    default: return value->kind == PTX_REGISTER ? value->type : PTX_B64;
    }
}

static uint64_t constant_bits(const PtxValue *value, PtxType type) {
    if (type == PTX_PRED)
        return value->bits != 0;
    if (!ptx_is_float(type) || PTX_TYPES[type].count > 1)
        return value->literal == PTX_DOUBLE && ptx_type_bits(type) == 32
                   ? bits_of_float((float)double_of_bits(value->bits))
                   : value->bits;
    switch (value->literal) {
    case PTX_DECIMAL: return ptx_encode(type, (double)(int64_t)value->bits, PTX_RN);
    case PTX_SINGLE:
        return type == PTX_F32 ? value->bits : ptx_encode(type, ptx_decode(PTX_F32, value->bits), PTX_RN);
    case PTX_DOUBLE:
        return type == PTX_F64 ? value->bits : ptx_encode(type, double_of_bits(value->bits), PTX_RN);
    default: return value->bits;
    }
}

static bool fits_letter(const PtxOperand *operand, char letter, bool is_written) {
    const bool is_capital = letter < 'a';
    if (letter != 'x' && operand->is_address != (letter == 'a'))
        return false;
    if (!operand->is_address && operand->count != 1 && !is_capital && letter != 'l')
        return false;
    for (const PtxValue *part = operand->parts; part < operand->parts + operand->count; part++)
        if ((part->kind == PTX_TARGET) != (letter == 'l') || (is_written && part->kind == PTX_CONSTANT) ||
            (!is_written && part->kind == PTX_ABSENT))
            return false;
    return true;
}

static void give_types(const PtxInstruction *instruction, PtxOperand *operand, char letter) {
    for (PtxValue *part = operand->parts; part < operand->parts + operand->count; part++) {
        PtxType type = type_of_letter(instruction, (char)(letter | ' '), part);
        if (instruction->opcode == PTX_MOV && operand->count > 1)
            type = bits_type(ptx_type_bits(type) / operand->count);
        if (part->kind == PTX_CONSTANT)
            part->bits = constant_bits(part, type);
        part->type = type;
        part->literal = PTX_RAW;
    }
}

/* A load has an mbarrier, and then an operand for each of `.im2col` and `.multicast`. */
static bool has_bulk_operands(const PtxInstruction *instruction) {
    const int extras = __builtin_popcount(instruction->flags & (PTX_IM2COL | PTX_MULTICAST));
    return instruction->spaces[0] == PTX_SHARED ? instruction->operand_count > 2 + extras : !extras;
}

static bool has_fitting_vectors(const PtxInstruction *instruction) {
    const PtxOperand *operands = instruction->operands;
    const unsigned bits = ptx_type_bits(instruction->types[0]);
    switch (instruction->opcode) {
    case PTX_MOV: {
        const uint32_t count = operands[0].count * operands[1].count;
        return count == 1 || (MIN(operands[0].count, operands[1].count) == 1 && (count == 2 || count == 4) &&
                              bits >= 8 * count);
    }
    case PTX_CVT: {
        const unsigned from = PTX_TYPES[instruction->types[1]].count,
                       to = PTX_TYPES[instruction->types[0]].count;
        return from <= to && instruction->operand_count == 1 + to / from + (instruction->rounding == PTX_RS);
    }
    case PTX_LD:
    case PTX_LDU: return is_power_of_two(operands[0].count) && operands[0].count <= 8;
    case PTX_ST:
    case PTX_RED: return is_power_of_two(operands[1].count) && operands[1].count <= 8;
    case PTX_ATOM:
        return is_power_of_two(operands[0].count) && operands[0].count <= 8 &&
               operands[0].count == operands[2].count &&
               (instruction->mode != PTX_MODE_CAS || instruction->operand_count > 3);
    case PTX_LDMATRIX: return operands[0].count <= 4;
    case PTX_STMATRIX: return operands[1].count <= 4;
    case PTX_SETP:
    case PTX_SET:
        return operands[0].count <= 2 && instruction->mode &&
               (instruction->operand_count == 4) == (instruction->second_mode != PTX_NO_MODE);
    case PTX_SHFL: return operands[0].count <= 2;
    case PTX_ELECT: return operands[0].count == 2;
    case PTX_ST_ASYNC:
        return is_power_of_two(operands[1].count) && bits >= 32 && bits * operands[1].count <= 128;
    case PTX_BULK_COPY:
    case PTX_BULK_REDUCE: return has_bulk_operands(instruction);
    case PTX_MMA:
    case PTX_WGMMA: return ptx_fits_tensor_cores(instruction);
    default: return true;
    }
}

const char *ptx_decode_operands(PtxInstruction *instruction) {
    const char *letter = PTX_OPCODES[instruction->opcode].operands + ptx_writes(instruction);
    bool may_end = false;
    for (uint32_t i = 0; i < instruction->operand_count; i++, letter++) {
        may_end |= *letter == '?';
        letter += *letter == '?';
        if (!*letter)
            return "it has too many operands";
        if (!fits_letter(&instruction->operands[i], *letter, i == 0 && ptx_writes(instruction)))
            return "its operands do not fit it";
        give_types(instruction, &instruction->operands[i], *letter);
    }
    if (*letter && *letter != '?' && !may_end)
        return "it has too few operands";
    return has_fitting_vectors(instruction) ? NULL : "its operands do not fit it";
}

PtxInstruction ptx_derive(Arena *arena, const PtxInstruction *model, PtxOpcode opcode, const PtxValue *values,
                          uint32_t count) {
    PtxInstruction derived = *model;
    PtxValue *parts = arena_copy(arena, values, count * sizeof *values);
    derived.opcode = opcode;
    derived.traits = PTX_OPCODES[opcode].traits;
    derived.operands = NEW_ARRAY(arena, PtxOperand, count);
    derived.operand_count = (uint8_t)count;
    for (uint32_t i = 0; i < count; i++)
        derived.operands[i] = (PtxOperand){parts + i, 1};
    return derived;
}

void ptx_visit_values(PtxInstruction *instruction, PtxVisitor *visit, void *context) {
    const bool writes = ptx_writes(instruction);
    visit(context, &instruction->guard, false);
    for (uint32_t i = instruction->operand_count; i--;) {
        for (uint32_t part = 0; part < instruction->operands[i].count; part++) {
            if (i == 0 && instruction->opcode == PTX_WGMMA) /* it adds to its result */
                visit(context, &(PtxValue[]){instruction->operands[0].parts[part]}[0], false);
            visit(context, &instruction->operands[i].parts[part], writes && i == 0);
        }
    }
}
