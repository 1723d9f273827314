/* Splits PTX text into instructions. Declarations and scopes are skipped: a register exists once it is
 * written. */
#include "interp/ops/ptx/ptx.h"

#include <ctype.h>

static const PtxType TYPES[] = {
    {"pred", ELEMENT_I1, true, false},    {"b8", ELEMENT_I8, false, false},
    {"u8", ELEMENT_I8, false, false},     {"s8", ELEMENT_I8, true, false},
    {"b16", ELEMENT_I16, false, false},   {"u16", ELEMENT_I16, false, false},
    {"s16", ELEMENT_I16, true, false},    {"b32", ELEMENT_I32, false, false},
    {"u32", ELEMENT_I32, false, false},   {"s32", ELEMENT_I32, true, false},
    {"b64", ELEMENT_I64, false, false},   {"u64", ELEMENT_I64, false, false},
    {"s64", ELEMENT_I64, true, false},    {"u16x2", ELEMENT_I16, false, true},
    {"s16x2", ELEMENT_I16, true, true},   {"f16", ELEMENT_F16, true, false},
    {"f16x2", ELEMENT_F16, true, true},   {"bf16", ELEMENT_BF16, true, false},
    {"bf16x2", ELEMENT_BF16, true, true}, {"f32", ELEMENT_F32, true, false},
    {"tf32", ELEMENT_F32, true, false},   {"f64", ELEMENT_F64, true, false},
    {"e4m3x2", ELEMENT_E4M3, true, true}, {"e5m2x2", ELEMENT_E5M2, true, true},
};

static void skip_blanks(Ptx *ptx) {
    for (;;) {
        ptx->at += strspn(ptx->at, " \t\r\n\\");
        if (starts_with(ptx->at, "//")) {
            ptx->at += strcspn(ptx->at, "\n");
        } else if (starts_with(ptx->at, "/*")) {
            const char *end = strstr(ptx->at + 2, "*/");
            ptx->at = end ? end + 2 : strchr(ptx->at, '\0');
        } else {
            return;
        }
    }
}

static bool accept(Ptx *ptx, char wanted) {
    skip_blanks(ptx);
    bool is_there = *ptx->at == wanted;
    ptx->at += is_there;
    return is_there;
}

static const char *scan_word(Ptx *ptx) {
    skip_blanks(ptx);
    const char *start = ptx->at;
    if (starts_with(start, "${") && strchr(start, '}')) {
        ptx->at = strchr(start, '}') + 1;
        return arena_format(ptx->p->arena, "$%.*s", (int)strspn(start + 2, "0123456789"), start + 2);
    }
    while (*ptx->at && (isalnum((unsigned char)*ptx->at) || strchr("_$%.:!+-", *ptx->at)))
        ptx->at++;
    if (ptx->at == start)
        plan_throw_unsupported(ptx->p, "cannot read this inline PTX at `%.20s`", start);
    return arena_text(ptx->p->arena, start, (size_t)(ptx->at - start));
}

static PtxOperand parse_operand(Ptx *ptx) {
    if (accept(ptx, '['))
        ptx_throw(ptx, "inline PTX cannot reach memory here; use `tl.load` and `tl.store`");
    PtxOperand operand = {0};
    const bool is_vector = accept(ptx, '{');
    do {
        if (operand.count == PTX_MAX_PARTS)
            ptx_throw(ptx, "its vector is too long");
        operand.parts[operand.count++] = scan_word(ptx);
    } while (accept(ptx, is_vector ? ',' : '|'));
    if (is_vector && !accept(ptx, '}'))
        ptx_throw(ptx, "its vector lacks a `}`");
    return operand;
}

static void split_opcode(Ptx *ptx) {
    Arena *arena = ptx->p->arena;
    for (const char *dot = strchr(ptx->opcode, '.'); dot; dot = strchr(dot + 1, '.')) {
        const char *word = arena_text(arena, dot + 1, strcspn(dot + 1, "."));
        const PtxType *type = TYPES;
        while (type < TYPES + COUNT_OF(TYPES) && !same_text(type->name, word))
            type++;
        if (type < TYPES + COUNT_OF(TYPES))
            PUSH(arena, ptx->types, *type);
        else
            PUSH(arena, ptx->modifiers, word);
    }
}

bool ptx_next(Ptx *ptx) {
    for (;;) {
        if (accept(ptx, '.'))
            ptx->at += strcspn(ptx->at, ";");
        else if (!accept(ptx, '{') && !accept(ptx, '}') && !accept(ptx, ';'))
            break;
    }
    if (!*ptx->at)
        return false;
    ptx->modifiers.count = ptx->types.count = ptx->operands.count = 0;
    ptx->predicate = accept(ptx, '@') ? scan_word(ptx) : NULL;
    ptx->opcode = scan_word(ptx);
    if (ends_with(ptx->opcode, ":"))
        plan_throw_unsupported(ptx->p, "inline PTX with labels and branches is not supported");
    split_opcode(ptx);
    if (accept(ptx, ';'))
        return true;
    do
        PUSH(ptx->p->arena, ptx->operands, parse_operand(ptx));
    while (accept(ptx, ','));
    if (!accept(ptx, ';') && *ptx->at)
        ptx_throw(ptx, "its operands cannot be read");
    return true;
}
