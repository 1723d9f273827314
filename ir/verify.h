/* What verify.c, which checks structure, shares with verify_rules.c, which checks types. */
#pragma once

#include "ir/ir.h"

typedef struct {
    IrModule *module;
    const IrFunction *function;
    const IrBlock *block;
    const IrOp *op;
} Verifier;

/* Refuses the current op. The message continues a sentence that starts with the op's name. */
_Noreturn void verify_throw(const Verifier *verifier, const char *format, ...) PRINTF_LIKE(2);
void verify_types(const Verifier *verifier);
