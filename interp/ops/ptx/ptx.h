/* Inline PTX. Its registers are blocks of raw bits, so each instruction becomes a few elementwise steps. */
#pragma once

#include "interp/plan/lower.h"

enum { PTX_MAX_PARTS = 4 };

/* One register or number, or several: `{a, b}` or `p|q`. */
typedef struct {
    uint32_t count;
    const char *parts[PTX_MAX_PARTS];
} PtxOperand;

typedef struct {
    const char *name;
    Element element;
    bool is_signed;
    bool is_pair; /* two elements, the first in the low bits */
} PtxType;

typedef struct {
    Planner *p;
    Table registers; /* of Term, by name */
    const char *at;

    /* The current instruction */
    const char *opcode;           /* with its modifiers, such as "cvt.rn.f16.f32" */
    const char *predicate;        /* or NULL */
    LIST(const char *) modifiers; /* those that nothing has taken yet */
    LIST(PtxType) types;
    LIST(PtxOperand) operands;
    unsigned half; /* of a pair: the one being worked on */
} Ptx;

/* parse.c. Reads the next instruction; returns false at the end of the text. */
bool ptx_next(Ptx *ptx);

/* registers.c */
_Noreturn void ptx_throw(Ptx *ptx, const char *reason);
/* Whether the instruction has this modifier, which then counts as understood. */
bool ptx_take(Ptx *ptx, const char *modifier);
/* The position in `choices`, which ends in NULL, of the modifier that it took; or -1. */
int ptx_take_one_of(Ptx *ptx, const char *const *choices);
void ptx_need_operands(Ptx *ptx, uint32_t count);
PtxType ptx_bits(unsigned bits);
/* Unsigned values are zero-extended in their lanes. For a pair, this is the current half. */
Term ptx_read(Ptx *ptx, uint32_t operand, PtxType type);
Term ptx_read_part(Ptx *ptx, const char *part, PtxType type);
void ptx_write_part(Ptx *ptx, const char *part, Term value, PtxType type);
/* `count` values side by side, the first in the low bits. */
Term ptx_pack(Planner *p, const Term *values, uint32_t count, Element element);
Term ptx_unpack(Planner *p, Term bits, uint32_t index, Element element);

/* instructions.c */
void ptx_lower_instruction(Ptx *ptx);
/* conversions.c */
void ptx_lower_cvt(Ptx *ptx);
/* Applies .relu and .sat to a float result, and gives a NaN the GPU's bits. */
Term ptx_clamp(Planner *p, Term value, Element element, bool rectifies, bool saturates);
extern const char *const PTX_ROUNDINGS[];
/* Calls `stem`_rz or its like, for an index into PTX_ROUNDINGS. */
Term ptx_call_rounded(Planner *p, const char *stem, int rounding, const Term *operands);
